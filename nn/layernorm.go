package nn

import "github.com/gocompile/gocompile/tensor"

// LayerNorm gives each vector a mean of 0 and a variance of 1, then scales it by Weight
// and adds Bias. If Weight has several dimensions, a vector spans as many.
type LayerNorm struct {
	Weight *tensor.Tensor // [width]
	Bias   *tensor.Tensor // of Weight's shape, or nil for none
	Eps    float64        // added to the variance
}

// NewLayerNorm returns a layer whose weight is all ones, and whose bias is all zeros.
// PyTorch's default for eps is 1e-5.
func NewLayerNorm(width int, eps float64) *LayerNorm {
	return &LayerNorm{
		Weight: tensor.Ones(tensor.F32, width).RequireGrad(),
		Bias:   tensor.Zeros(tensor.F32, width).RequireGrad(),
		Eps:    eps,
	}
}

// Forward normalizes x [..., width], and keeps its dtype.
func (n *LayerNorm) Forward(x *tensor.Tensor) *tensor.Tensor {
	return tensor.LayerNorm(x, n.Weight.Rank(), n.Weight, n.Bias, n.Eps).To(x.DType())
}

// Members has "weight" and "bias".
func (n *LayerNorm) Members() Group { return weightAndBias(n.Weight, n.Bias) }
