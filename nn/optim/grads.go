// Package optim updates parameters from their gradients: optimizers, gradient
// scaling and clipping, and learning-rate schedules.
//
// Each is a plain loop over the parameters, which a compiled function turns into
// a foreach kernel. A parameter with no gradient is skipped, and one that is
// listed twice counts once. All state that a step changes is held in tensors, so
// a compiled step that fails leaves its optimizer as it was.
package optim

import (
	"math"

	"github.com/gocompile/gocompile/tensor"
)

// An Optimizer updates a fixed list of parameters.
type Optimizer interface {
	// Step updates each parameter that has a gradient.
	Step()
	// ZeroGrad drops the gradients, so that the next backward pass starts afresh.
	ZeroGrad()
}

// ScaleGrads multiplies every gradient by factor.
func ScaleGrads(params []*tensor.Tensor, factor float64) {
	tensor.NoGrad(func() {
		for _, g := range gradients(params) {
			g.ScaleInPlace(factor)
		}
	})
}

// ClipGradNorm scales the gradients down together, so that their L2 norm is at
// most limit. It returns the norm that they had before, as a rank-0 tensor.
func ClipGradNorm(params []*tensor.Tensor, limit float64) (norm *tensor.Tensor) {
	const eps = 1e-6 // PyTorch's guard against a norm of zero
	grads := gradients(params)
	tensor.NoGrad(func() {
		total := tensor.Scalar(0.0)
		for _, g := range grads {
			total = total.Add(g.Square().Sum())
		}
		norm = total.Sqrt()
		if math.IsInf(limit, 1) {
			return
		}
		factor := tensor.Scalar(limit).Div(norm.AddScalar(eps)).Clamp(0, 1)
		for _, g := range grads {
			g.MulInPlace(factor)
		}
	})
	return norm
}

func gradients(params []*tensor.Tensor) []*tensor.Tensor {
	grads := make([]*tensor.Tensor, 0, len(params))
	for _, p := range distinct(params) {
		if g := p.Grad(); g != nil {
			grads = append(grads, g)
		}
	}
	return grads
}

func dropGradients(params []*tensor.Tensor) {
	for _, p := range params {
		p.SetGrad(nil)
	}
}

// distinct returns a copy of params without the later mentions of a tensor.
func distinct(params []*tensor.Tensor) []*tensor.Tensor {
	once := make([]*tensor.Tensor, 0, len(params))
	seen := make(map[*tensor.Tensor]bool, len(params))
	for _, p := range params {
		if !seen[p] {
			seen[p] = true
			once = append(once, p)
		}
	}
	return once
}

func zerosLike(p *tensor.Tensor) *tensor.Tensor {
	if p.IsShapeOnly() {
		return tensor.ShapeOnly(p.DType(), p.Shape()...)
	}
	return tensor.Zeros(p.DType(), p.Shape()...)
}
