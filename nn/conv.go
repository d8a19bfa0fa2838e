package nn

import (
	"cmp"

	"github.com/gocompile/gocompile/graph"
	"github.com/gocompile/gocompile/tensor"
	"github.com/gocompile/gocompile/trace"
)

// Conv1d is [tensor.Conv1d] with its weights.
type Conv1d struct {
	Weight  *tensor.Tensor // [out, in/groups, size]
	Bias    *tensor.Tensor // [out], or nil for none
	Options tensor.ConvOptions
}

// NewConv1d returns a layer from in channels to out, with a bias. It is initialized as PyTorch
// does it: uniformly within ±1/√n, where each output sees n inputs. It panics unless the
// groups divide both in and out.
func NewConv1d(in, out, size int, o tensor.ConvOptions) *Conv1d {
	weight, bias := newFilters("NewConv1d", in, out, o, size)
	return &Conv1d{weight, bias, o}
}

// Forward maps x [batch, in, length] to [batch, out, length'], in the dtype that [Linear] would.
func (c *Conv1d) Forward(x *tensor.Tensor) *tensor.Tensor {
	return inPrecisionOf(x, func() *tensor.Tensor { return tensor.Conv1d(x, c.Weight, c.Bias, c.Options) })
}

// Members has "weight" and "bias".
func (c *Conv1d) Members() Group { return weightAndBias(c.Weight, c.Bias) }

// Conv2d is [tensor.Conv2d] with its weights.
type Conv2d struct {
	Weight  *tensor.Tensor // [out, in/groups, height, width]
	Bias    *tensor.Tensor // [out], or nil for none
	Options tensor.ConvOptions
}

// NewConv2d is [NewConv1d] for a kernel of height by width.
func NewConv2d(in, out, height, width int, o tensor.ConvOptions) *Conv2d {
	weight, bias := newFilters("NewConv2d", in, out, o, height, width)
	return &Conv2d{weight, bias, o}
}

// Forward maps x [batch, in, H, W] to [batch, out, H', W'], in the dtype that [Linear] would.
func (c *Conv2d) Forward(x *tensor.Tensor) *tensor.Tensor {
	return inPrecisionOf(x, func() *tensor.Tensor { return tensor.Conv2d(x, c.Weight, c.Bias, c.Options) })
}

// Members has "weight" and "bias".
func (c *Conv2d) Members() Group { return weightAndBias(c.Weight, c.Bias) }

func newFilters(op string, in, out int, o tensor.ConvOptions, kernel ...int) (weight, bias *tensor.Tensor) {
	groups := cmp.Or(o.Groups, 1)
	if groups < 1 || in%groups != 0 || out%groups != 0 {
		trace.Failf("%s: %d input and %d output channels do not form %d groups", op, in, out, groups)
	}
	shape := append([]int{out, in / groups}, kernel...)
	fanIn := graph.Len(shape[1:])
	return uniformWeight(fanIn, shape...), uniformWeight(fanIn, out)
}
