package nn

import (
	"cmp"
	"slices"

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

// Conv3d is [tensor.Conv3d] with its weights.
type Conv3d struct {
	Weight  *tensor.Tensor // [out, in/groups, depth, height, width]
	Bias    *tensor.Tensor // [out], or nil for none
	Options tensor.ConvOptions
}

// NewConv3d is [NewConv1d] for a kernel of depth by height by width.
func NewConv3d(in, out, depth, height, width int, o tensor.ConvOptions) *Conv3d {
	weight, bias := newFilters("NewConv3d", in, out, o, depth, height, width)
	return &Conv3d{weight, bias, o}
}

// Forward maps x [batch, in, D, H, W] to [batch, out, D', H', W'], in the dtype that [Linear] would.
func (c *Conv3d) Forward(x *tensor.Tensor) *tensor.Tensor {
	return inPrecisionOf(x, func() *tensor.Tensor { return tensor.Conv3d(x, c.Weight, c.Bias, c.Options) })
}

// Members has "weight" and "bias".
func (c *Conv3d) Members() Group { return weightAndBias(c.Weight, c.Bias) }

func newFilters(op string, in, out int, o tensor.ConvOptions, kernel ...int) (weight, bias *tensor.Tensor) {
	return filtersOf(slices.Concat([]int{out, in / groupsOf(op, in, out, o.Groups)}, kernel), out)
}

func filtersOf(shape []int, out int) (weight, bias *tensor.Tensor) {
	fanIn := graph.Len(shape[1:])
	return uniformWeight(fanIn, shape...), uniformWeight(fanIn, out)
}

func groupsOf(op string, in, out, groups int) int {
	if groups = cmp.Or(groups, 1); groups < 1 || in%groups != 0 || out%groups != 0 {
		trace.Failf("%s: %d input and %d output channels do not form %d groups", op, in, out, groups)
	}
	return groups
}
