package tensor

import (
	"math"

	"github.com/gocompile/gocompile/graph"
	"github.com/gocompile/gocompile/trace"
)

// Sigmoid returns 1 / (1 + exp(-t)).
func (t *Tensor) Sigmoid() *Tensor { return unary("Sigmoid", floating, graph.Sigmoid).of(t) }

// SiLU returns t * sigmoid(t).
func (t *Tensor) SiLU() *Tensor { return unary("SiLU", floating, graph.SiLU).of(t) }

// ReLU returns t where it is positive or NaN, and zero elsewhere.
func (t *Tensor) ReLU() *Tensor {
	return computed("ReLU", numeric, func(r *trace.Recorder, x, _, _ node) node {
		zero := r.Const(x.Type, 0)
		return r.Apply(graph.Where, r.Apply(graph.Le, x, zero), zero, x)
	}).of(t)
}

// LeakyReLU returns t where it is positive, and slope * t elsewhere.
func (t *Tensor) LeakyReLU(slope float64) *Tensor {
	return computed("LeakyReLU", floating, func(r *trace.Recorder, x, _, _ node) node {
		return r.Apply(graph.Where, r.Apply(graph.Lt, r.Const(x.Type, 0), x), x, r.Apply(graph.Mul, x, splat(r, x, slope)))
	}).of(t)
}

// GELUForm says how [Tensor.GELU] computes the normal distribution function.
type GELUForm int

// The forms of GELU.
const (
	GELUExact GELUForm = iota // by the error function
	GELUTanh                  // by the usual approximation, as in GPT-2
)

// GELU returns t * Φ(t), where Φ is the standard normal distribution function.
func (t *Tensor) GELU(form GELUForm) *Tensor {
	if form != GELUExact && form != GELUTanh {
		trace.Failf("GELU: %d is not a form", form)
	}
	return computed("GELU", floating, func(r *trace.Recorder, x, _, _ node) node {
		var odd node // 2Φ - 1
		if form == GELUExact {
			odd = r.Apply(graph.Erf, times(r, x, 1/math.Sqrt2))
		} else {
			cube := r.Apply(graph.Mul, x, square(r, x, nil, nil))
			odd = r.Apply(graph.Tanh, times(r, r.Apply(graph.Add, x, times(r, cube, 0.044715)), math.Sqrt2/math.SqrtPi))
		}
		return r.Apply(graph.Mul, times(r, x, 0.5), r.Apply(graph.Add, r.Const(x.Type, 1), odd))
	}).of(t)
}

func times(r *trace.Recorder, x node, constant float64) node {
	return r.Apply(graph.Mul, x, r.Const(x.Type, constant))
}

// Softplus returns log(1 + exp(beta * t)) / beta, or t itself where beta * t is above the threshold.
// PyTorch's defaults are 1 and 20. No threshold is needed against overflow.
func (t *Tensor) Softplus(beta, threshold float64) *Tensor {
	return computed("Softplus", floating, func(r *trace.Recorder, x, _, _ node) node {
		factor := splat(r, x, beta)
		z := r.Apply(graph.Mul, x, factor)
		below := isNegative(r, z) // Abs and Max would have no second derivative at zero
		tail := r.Apply(graph.Log1p, r.Apply(graph.Exp, r.Apply(graph.Where, below, z, r.Apply(graph.Neg, z))))
		soft := r.Apply(graph.Add, r.Apply(graph.Where, below, r.Const(z.Type, 0), z), tail)
		return r.Apply(graph.Where, r.Apply(graph.Lt, splat(r, x, threshold), z), x, r.Apply(graph.Div, soft, factor))
	}).of(t)
}
