package tensor

import (
	"math/bits"

	"github.com/gocompile/gocompile/graph"
	"github.com/gocompile/gocompile/trace"
)

// Pow returns t to the power of exponent. A power of integers wraps, and with a negative exponent it
// is truncated: to 0, unless the base is 1 or -1.
func (t *Tensor) Pow(exponent *Tensor) *Tensor {
	return computed("Pow", numeric, func(r *trace.Recorder, x, y, _ node) node {
		if x.DType.IsFloat() {
			return r.Apply(graph.Pow, x, y)
		}
		return integerPower(r, x, y)
	}).of(t, exponent)
}

// integerPower squares and multiplies, over each bit of the exponent but its sign.
func integerPower(r *trace.Recorder, x, y node) node {
	one := r.Const(x.Type, 1)
	isUnit := r.Apply(graph.Or, r.Apply(graph.Eq, x, one), r.Apply(graph.Eq, x, r.Const(x.Type, -1)))
	power := r.Cast(r.Apply(graph.Or, isUnit, not(r, isNegative(r, y))), x.DType)
	for range 8*x.DType.Size() - 1 {
		power = r.Apply(graph.Mul, power, r.Apply(graph.Where, r.Cast(r.Apply(graph.And, y, one), Bool), x, one))
		x, y = r.Apply(graph.Mul, x, x), r.Apply(graph.Shr, y, one)
	}
	return power
}

// PowScalar returns t to the power of v, as floats.
func (t *Tensor) PowScalar(v float64) *Tensor {
	if v == 2 {
		return computed("PowScalar", floating, square).of(t)
	}
	return withNumber("PowScalar", graph.Pow, v).of(t)
}

// PowInt returns t to the power of n. Integers stay integers, and take no negative power.
func (t *Tensor) PowInt(n int) *Tensor {
	if t.in("PowInt").DType().IsFloat() {
		return t.PowScalar(float64(n))
	}
	if n < 0 {
		trace.Failf("PowInt: integers have no negative power, such as %d", n)
	}
	return computed("PowInt", counting, func(r *trace.Recorder, x, _, _ node) node {
		power := r.Const(x.Type, 1)
		for bit := bits.Len(uint(n)) - 1; bit >= 0; bit-- {
			if power = r.Apply(graph.Mul, power, power); n>>bit&1 == 1 {
				power = r.Apply(graph.Mul, power, x)
			}
		}
		return power
	}).of(t)
}

// Square returns t * t. Booleans give I64.
func (t *Tensor) Square() *Tensor {
	return computed("Square", counting, square).of(t)
}

func square(r *trace.Recorder, x, _, _ node) node { return r.Apply(graph.Mul, x, x) }

// Reciprocal returns 1 / t, as floats.
func (t *Tensor) Reciprocal() *Tensor {
	return computed("Reciprocal", floating, func(r *trace.Recorder, x, _, _ node) node {
		return r.Apply(graph.Div, r.Const(x.Type, 1), x)
	}).of(t)
}
