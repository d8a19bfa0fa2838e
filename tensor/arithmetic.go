package tensor

import (
	"cmp"
	"math"

	"github.com/gocompile/gocompile/graph"
	"github.com/gocompile/gocompile/trace"
)

func unary(name string, dtypes domain, op graph.Op) *pointwise {
	return &pointwise{name: name, dtypes: dtypes, op: op}
}

func binary(name string, dtypes domain, op graph.Op) *pointwise {
	return &pointwise{name: name, dtypes: dtypes, op: op}
}

// withNumber is op of the operands and then v, for a v that reaches the kernel as an argument.
func withNumber(name string, op graph.Op, v float64) *pointwise {
	return &pointwise{name: name, dtypes: floating, op: op, number: v, hasNumber: true}
}

// splat returns the run-time number v with like's type.
func splat(r *trace.Recorder, like node, v float64) node {
	return r.Scalar(like.Type, graph.FloatBits(like.DType, v))
}

// Add returns t + other, which for booleans is their Or.
func (t *Tensor) Add(other *Tensor) *Tensor {
	if areBools("Add", t, other) {
		return binary("Add", bitwise, graph.Or).of(t, other)
	}
	return binary("Add", numeric, graph.Add).of(t, other)
}

func areBools(op string, x, y *Tensor) bool {
	return x.in(op).DType() == Bool && y.in(op).DType() == Bool
}

// Sub returns t - other.
func (t *Tensor) Sub(other *Tensor) *Tensor { return binary("Sub", numeric, graph.Sub).of(t, other) }

// Mul returns t * other, which for booleans is their And.
func (t *Tensor) Mul(other *Tensor) *Tensor {
	if areBools("Mul", t, other) {
		return binary("Mul", bitwise, graph.And).of(t, other)
	}
	return binary("Mul", numeric, graph.Mul).of(t, other)
}

// Div returns t / other, as floats.
func (t *Tensor) Div(other *Tensor) *Tensor { return binary("Div", floating, graph.Div).of(t, other) }

// Maximum returns the larger of t and other, and NaN if either is.
func (t *Tensor) Maximum(other *Tensor) *Tensor {
	return binary("Maximum", anyType, graph.Max).of(t, other)
}

// Minimum returns the smaller of t and other, and NaN if either is.
func (t *Tensor) Minimum(other *Tensor) *Tensor {
	return binary("Minimum", anyType, graph.Min).of(t, other)
}

// AddScalar returns t + v, as floats. To stay with integers, Add a [Scalar].
func (t *Tensor) AddScalar(v float64) *Tensor { return withNumber("AddScalar", graph.Add, v).of(t) }

// Scale returns t * v, as floats.
func (t *Tensor) Scale(v float64) *Tensor { return withNumber("Scale", graph.Mul, v).of(t) }

// Clamp returns t limited to the range from low to high, as floats. NaN stays NaN, and a limit
// that is NaN gives NaN.
func (t *Tensor) Clamp(low, high float64) *Tensor {
	if math.IsNaN(low) || math.IsNaN(high) {
		return withNumber("Clamp", graph.Add, math.NaN()).of(t)
	}
	return computed("Clamp", floating, func(r *trace.Recorder, x, _, _ node) node {
		floor, ceiling := splat(r, x, low), splat(r, x, high)
		x = r.Apply(graph.Where, r.Apply(graph.Lt, x, floor), floor, x)
		return r.Apply(graph.Where, r.Apply(graph.Lt, ceiling, x), ceiling, x)
	}).of(t)
}

// ClampBetween is [Tensor.Clamp] with limits that are tensors, of which one may be nil. Where low is
// above high, the result is high. Integers stay integers.
func (t *Tensor) ClampBetween(low, high *Tensor) *Tensor {
	if low == nil && high == nil {
		trace.Failf("ClampBetween: both limits are nil")
	}
	return computed("ClampBetween", anyType, func(r *trace.Recorder, x, floor, ceiling node) node {
		value, chosen := x, r.Const(x.Type, 0)
		inside := r.Apply(graph.Eq, x, x)
		if low != nil {
			below := r.Apply(graph.Lt, x, floor)
			if high != nil {
				below = r.Apply(graph.And, below, r.Apply(graph.Lt, floor, ceiling))
			}
			value, chosen = r.Apply(graph.Max, value, floor), r.Apply(graph.Where, below, floor, chosen)
			inside = r.Apply(graph.Le, floor, x)
		}
		if high != nil {
			above := r.Apply(graph.Lt, ceiling, x)
			if low != nil {
				above = r.Apply(graph.Or, above, r.Apply(graph.Lt, ceiling, floor))
			}
			value, chosen = r.Apply(graph.Min, value, ceiling), r.Apply(graph.Where, above, ceiling, chosen)
			inside = r.Apply(graph.And, inside, r.Apply(graph.Le, x, ceiling))
		}
		if !x.DType.IsFloat() {
			return value
		}
		// Max and Min would share the gradient in a tie. Here it is all t's.
		return r.Apply(graph.Attach, value, r.Apply(graph.Where, inside, x, chosen))
	}).of(t, cmp.Or(low, t), cmp.Or(high, t))
}

// Lerp returns t + weight * (end - t), as floats.
func (t *Tensor) Lerp(end *Tensor, weight float64) *Tensor { return lerp("Lerp", weight).of(t, end) }

// LerpBy is [Tensor.Lerp] with a weight that is a tensor.
func (t *Tensor) LerpBy(end, weight *Tensor) *Tensor {
	return (&pointwise{name: "LerpBy", dtypes: floating, op: graph.Lerp}).of(t, end, weight)
}

func lerp(name string, weight float64) *pointwise { return withNumber(name, graph.Lerp, weight) }

// Neg returns -t.
func (t *Tensor) Neg() *Tensor { return unary("Neg", numeric, graph.Neg).of(t) }

// Abs returns the absolute values.
func (t *Tensor) Abs() *Tensor { return unary("Abs", numeric, graph.Abs).of(t) }

// Sqrt returns the square roots.
func (t *Tensor) Sqrt() *Tensor { return unary("Sqrt", floating, graph.Sqrt).of(t) }

// Rsqrt returns the reciprocals of the square roots.
func (t *Tensor) Rsqrt() *Tensor { return unary("Rsqrt", floating, graph.Rsqrt).of(t) }

// Exp returns e to the power of t.
func (t *Tensor) Exp() *Tensor { return unary("Exp", floating, graph.Exp).of(t) }

// Expm1 returns exp(t) - 1, accurately for small t.
func (t *Tensor) Expm1() *Tensor { return unary("Expm1", floating, graph.Expm1).of(t) }

// Erf returns the error function of t.
func (t *Tensor) Erf() *Tensor { return unary("Erf", floating, graph.Erf).of(t) }

// Log returns the natural logarithms.
func (t *Tensor) Log() *Tensor { return unary("Log", floating, graph.Log).of(t) }

// Log1p returns log(1 + t), accurately for small t.
func (t *Tensor) Log1p() *Tensor { return unary("Log1p", floating, graph.Log1p).of(t) }

// Sin returns the sines.
func (t *Tensor) Sin() *Tensor { return unary("Sin", floating, graph.Sin).of(t) }

// Cos returns the cosines.
func (t *Tensor) Cos() *Tensor { return unary("Cos", floating, graph.Cos).of(t) }

// Atan2 returns the angle of the point (x, t), from -π to π, as floats. At the origin its gradient is zero.
func (t *Tensor) Atan2(x *Tensor) *Tensor { return binary("Atan2", floating, graph.Atan2).of(t, x) }

// Tanh returns the hyperbolic tangents.
func (t *Tensor) Tanh() *Tensor { return unary("Tanh", floating, graph.Tanh).of(t) }

// Clone returns a contiguous copy of t. Gradients flow through it.
func (t *Tensor) Clone() *Tensor {
	return copying("Clone", anyType).of(t)
}

// To returns t converted to a dtype, or t itself if it has that. Floats become integers by
// truncation, and saturate; NaN becomes 0. Conversions to E4M3 and E5M2 saturate too, and keep NaN.
func (t *Tensor) To(dtype DType) *Tensor {
	trace.CheckShape("To", dtype, nil)
	if t.in("To").DType() == dtype {
		return t
	}
	return copying("To", func(DType) DType { return dtype }).of(t)
}

func copying(name string, dtypes domain) *pointwise {
	return &pointwise{name: name, dtypes: dtypes, formula: first, copies: true}
}

func first(_ *trace.Recorder, x, _, _ node) node { return x }
