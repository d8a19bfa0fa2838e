package nn

import "github.com/gocompile/gocompile/tensor"

// RMSNorm divides each vector by its root mean square, then scales it by Weight.
type RMSNorm struct {
	Weight *tensor.Tensor // [width]
	Eps    float64        // added to the mean square
}

// NewRMSNorm returns a layer whose weight is all ones.
func NewRMSNorm(width int, eps float64) *RMSNorm {
	return &RMSNorm{Weight: tensor.Ones(tensor.F32, width).RequireGrad(), Eps: eps}
}

// Forward normalizes x [..., width] along its last dimension, and keeps its dtype.
func (n *RMSNorm) Forward(x *tensor.Tensor) *tensor.Tensor {
	return x.RMSNorm(n.Eps).Mul(n.Weight).To(x.DType())
}

// Members has "weight".
func (n *RMSNorm) Members() Group { return Group{"weight": Parameter(n.Weight)} }
