package nn

import (
	"slices"

	"github.com/gocompile/gocompile/tensor"
)

// ConvTranspose1d is [tensor.ConvTranspose1d] with its weights.
type ConvTranspose1d struct {
	Weight  *tensor.Tensor // [in, out/groups, size]
	Bias    *tensor.Tensor // [out], or nil for none
	Options tensor.ConvTransposeOptions
}

// NewConvTranspose1d is like [NewConv1d].
func NewConvTranspose1d(in, out, size int, o tensor.ConvTransposeOptions) *ConvTranspose1d {
	weight, bias := newTransposedFilters("NewConvTranspose1d", in, out, o, size)
	return &ConvTranspose1d{weight, bias, o}
}

// Forward maps x [batch, in, L] to [batch, out, L'], in the dtype that [Linear] would.
func (c *ConvTranspose1d) Forward(x *tensor.Tensor) *tensor.Tensor {
	return inPrecisionOf(x, func() *tensor.Tensor { return tensor.ConvTranspose1d(x, c.Weight, c.Bias, c.Options) })
}

// Members has "weight" and "bias".
func (c *ConvTranspose1d) Members() Group { return weightAndBias(c.Weight, c.Bias) }

// ConvTranspose2d is [tensor.ConvTranspose2d] with its weights.
type ConvTranspose2d struct {
	Weight  *tensor.Tensor // [in, out/groups, height, width]
	Bias    *tensor.Tensor // [out], or nil for none
	Options tensor.ConvTransposeOptions
}

// NewConvTranspose2d is like [NewConv2d].
func NewConvTranspose2d(in, out, height, width int, o tensor.ConvTransposeOptions) *ConvTranspose2d {
	weight, bias := newTransposedFilters("NewConvTranspose2d", in, out, o, height, width)
	return &ConvTranspose2d{weight, bias, o}
}

// Forward maps x [batch, in, H, W] to [batch, out, H', W'], in the dtype that [Linear] would.
func (c *ConvTranspose2d) Forward(x *tensor.Tensor) *tensor.Tensor {
	return inPrecisionOf(x, func() *tensor.Tensor { return tensor.ConvTranspose2d(x, c.Weight, c.Bias, c.Options) })
}

// Members has "weight" and "bias".
func (c *ConvTranspose2d) Members() Group { return weightAndBias(c.Weight, c.Bias) }

// ConvTranspose3d is [tensor.ConvTranspose3d] with its weights.
type ConvTranspose3d struct {
	Weight  *tensor.Tensor // [in, out/groups, depth, height, width]
	Bias    *tensor.Tensor // [out], or nil for none
	Options tensor.ConvTransposeOptions
}

// NewConvTranspose3d is like [NewConv3d].
func NewConvTranspose3d(in, out, depth, height, width int, o tensor.ConvTransposeOptions) *ConvTranspose3d {
	weight, bias := newTransposedFilters("NewConvTranspose3d", in, out, o, depth, height, width)
	return &ConvTranspose3d{weight, bias, o}
}

// Forward maps x [batch, in, D, H, W] to [batch, out, D', H', W'], in the dtype that [Linear] would.
func (c *ConvTranspose3d) Forward(x *tensor.Tensor) *tensor.Tensor {
	return inPrecisionOf(x, func() *tensor.Tensor { return tensor.ConvTranspose3d(x, c.Weight, c.Bias, c.Options) })
}

// Members has "weight" and "bias".
func (c *ConvTranspose3d) Members() Group { return weightAndBias(c.Weight, c.Bias) }

func newTransposedFilters(op string, in, out int, o tensor.ConvTransposeOptions, kernel ...int) (weight, bias *tensor.Tensor) {
	return filtersOf(slices.Concat([]int{in, out / groupsOf(op, in, out, o.Groups)}, kernel), out)
}
