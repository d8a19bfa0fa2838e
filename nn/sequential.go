package nn

import (
	"strconv"

	"github.com/gocompile/gocompile/tensor"
)

// A List names its modules by their index, as PyTorch's ModuleList does.
type List[M Module] []M

// Members has "0", "1" and so on.
func (l List[M]) Members() Group {
	members := make(Group, len(l))
	for i, m := range l {
		members[strconv.Itoa(i)] = m
	}
	return members
}

// A Layer is a module that maps one tensor to another.
type Layer interface {
	Module
	Forward(x *tensor.Tensor) *tensor.Tensor
}

// Sequential is layers that each take the result of the one before.
type Sequential []Layer

// Forward applies the layers in order.
func (s Sequential) Forward(x *tensor.Tensor) *tensor.Tensor {
	for _, layer := range s {
		x = layer.Forward(x)
	}
	return x
}

// Members names the layers as a [List] does, so those with no weights count too.
func (s Sequential) Members() Group { return List[Layer](s).Members() }

// Func is a function as a [Layer] with no weights, such as Func((*tensor.Tensor).ReLU).
type Func func(x *tensor.Tensor) *tensor.Tensor

// Forward calls f.
func (f Func) Forward(x *tensor.Tensor) *tensor.Tensor { return f(x) }

// Members is empty.
func (Func) Members() Group { return nil }
