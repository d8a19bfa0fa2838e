package tensor

import (
	"math"

	"github.com/gocompile/gocompile/graph"
	"github.com/gocompile/gocompile/trace"
)

func unary(name string, dtypes domain, op graph.Op) pointwise {
	return pointwise{name: name, dtypes: dtypes, op: op}
}

func binary(name string, dtypes domain, op graph.Op) pointwise {
	return pointwise{name: name, dtypes: dtypes, op: op}
}

// withNumber is op of the operands and then v, for a v that reaches the kernel as an argument.
func withNumber(name string, op graph.Op, v float64) pointwise {
	return pointwise{name: name, dtypes: floating, op: op, number: v, hasNumber: true}
}

// splat returns the run-time number v with like's type.
func splat(r *trace.Recorder, like node, v float64) node {
	return r.Scalar(like.Type, graph.FloatBits(like.DType, v))
}

// Add returns t + other.
func (t *Tensor) Add(other *Tensor) *Tensor { return binary("Add", numeric, graph.Add).of(t, other) }

// Sub returns t - other.
func (t *Tensor) Sub(other *Tensor) *Tensor { return binary("Sub", numeric, graph.Sub).of(t, other) }

// Mul returns t * other.
func (t *Tensor) Mul(other *Tensor) *Tensor { return binary("Mul", numeric, graph.Mul).of(t, other) }

// Div returns t / other, as floats.
func (t *Tensor) Div(other *Tensor) *Tensor { return binary("Div", floating, graph.Div).of(t, other) }

// FloorDiv returns t / other, rounded down. Dividing integers by zero is an error. For floats it is the
// Floor of Div, so 1 by 0.1 is 10, where PyTorch goes by the exact remainder and gives 9.
func (t *Tensor) FloorDiv(other *Tensor) *Tensor {
	if x, y := t.in("FloorDiv"), other.in("FloorDiv"); !x.DType().IsFloat() && !y.DType().IsFloat() {
		// The check of the divisors must see a piece's real rows alone.
		x.Layout()
		y.Layout()
	}
	return pointwise{name: "FloorDiv", dtypes: numeric, formula: floorDiv}.of(t, other)
}

func floorDiv(r *trace.Recorder, x, y, _ node) node {
	q, zero := r.Apply(graph.Div, x, y), r.Const(x.Type, 0)
	if x.DType.IsFloat() {
		return r.Apply(graph.Floor, q)
	}
	nonzero := r.Emit(graph.ReduceMin, graph.Type{}, graph.Attr{Axes: graph.AllAxes(y.Rank())}, r.Cast(y, Bool))
	r.Emit(graph.Check, graph.Type{}, graph.Attr{Text: "FloorDiv: integer division by zero"}, r.Reshape(nonzero), r.Const(graph.Type{DType: I64}, 0))
	inexact := not(r, r.Apply(graph.Eq, r.Apply(graph.Mul, q, y), x))
	negative := r.Apply(graph.Lt, r.Apply(graph.Xor, x, y), zero)
	return r.Apply(graph.Sub, q, r.Cast(r.Apply(graph.And, inexact, negative), x.DType))
}

// Pow returns t to the power of exponent, as floats.
func (t *Tensor) Pow(exponent *Tensor) *Tensor {
	return binary("Pow", floating, graph.Pow).of(t, exponent)
}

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

// PowScalar returns t to the power of v, as floats.
func (t *Tensor) PowScalar(v float64) *Tensor {
	if v == 2 {
		return pointwise{name: "PowScalar", dtypes: floating, formula: square}.of(t)
	}
	return withNumber("PowScalar", graph.Pow, v).of(t)
}

// Square returns t * t.
func (t *Tensor) Square() *Tensor {
	return pointwise{name: "Square", dtypes: numeric, formula: square}.of(t)
}

func square(r *trace.Recorder, x, _, _ node) node { return r.Apply(graph.Mul, x, x) }

// Clamp returns t limited to the range from low to high, as floats. NaN stays NaN, and a limit
// that is NaN gives NaN.
func (t *Tensor) Clamp(low, high float64) *Tensor {
	if math.IsNaN(low) || math.IsNaN(high) {
		return withNumber("Clamp", graph.Add, math.NaN()).of(t)
	}
	return pointwise{name: "Clamp", dtypes: floating, formula: func(r *trace.Recorder, x, _, _ node) node {
		floor, ceiling := splat(r, x, low), splat(r, x, high)
		x = r.Apply(graph.Where, r.Apply(graph.Lt, x, floor), floor, x)
		return r.Apply(graph.Where, r.Apply(graph.Lt, ceiling, x), ceiling, x)
	}}.of(t)
}

// Lerp returns t + weight * (end - t), as floats.
func (t *Tensor) Lerp(end *Tensor, weight float64) *Tensor { return lerp("Lerp", weight).of(t, end) }

func lerp(name string, weight float64) pointwise { return withNumber(name, graph.Lerp, weight) }

// Neg returns -t.
func (t *Tensor) Neg() *Tensor { return unary("Neg", numeric, graph.Neg).of(t) }

// Abs returns the absolute values.
func (t *Tensor) Abs() *Tensor { return unary("Abs", numeric, graph.Abs).of(t) }

// Floor rounds down to whole numbers. It keeps the dtype.
func (t *Tensor) Floor() *Tensor {
	if t.in("Floor").DType().IsInt() {
		return t.Clone()
	}
	return unary("Floor", numeric, graph.Floor).of(t)
}

// Sqrt returns the square roots.
func (t *Tensor) Sqrt() *Tensor { return unary("Sqrt", floating, graph.Sqrt).of(t) }

// Rsqrt returns the reciprocals of the square roots.
func (t *Tensor) Rsqrt() *Tensor { return unary("Rsqrt", floating, graph.Rsqrt).of(t) }

// Exp returns e to the power of t.
func (t *Tensor) Exp() *Tensor { return unary("Exp", floating, graph.Exp).of(t) }

// Log returns the natural logarithms.
func (t *Tensor) Log() *Tensor { return unary("Log", floating, graph.Log).of(t) }

// Log1p returns log(1 + t), accurately for small t.
func (t *Tensor) Log1p() *Tensor { return unary("Log1p", floating, graph.Log1p).of(t) }

// Sin returns the sines.
func (t *Tensor) Sin() *Tensor { return unary("Sin", floating, graph.Sin).of(t) }

// Cos returns the cosines.
func (t *Tensor) Cos() *Tensor { return unary("Cos", floating, graph.Cos).of(t) }

// Tanh returns the hyperbolic tangents.
func (t *Tensor) Tanh() *Tensor { return unary("Tanh", floating, graph.Tanh).of(t) }

// Sigmoid returns 1 / (1 + exp(-t)).
func (t *Tensor) Sigmoid() *Tensor { return unary("Sigmoid", floating, graph.Sigmoid).of(t) }

// SiLU returns t * sigmoid(t).
func (t *Tensor) SiLU() *Tensor { return unary("SiLU", floating, graph.SiLU).of(t) }

// ReLU returns t where it is positive or NaN, and zero elsewhere.
func (t *Tensor) ReLU() *Tensor {
	return pointwise{name: "ReLU", dtypes: numeric, formula: func(r *trace.Recorder, x, _, _ node) node {
		zero := r.Const(x.Type, 0)
		return r.Apply(graph.Where, r.Apply(graph.Le, x, zero), zero, x)
	}}.of(t)
}

// Clone returns a contiguous copy of t. Gradients flow through it.
func (t *Tensor) Clone() *Tensor {
	return pointwise{name: "Clone", dtypes: anyType, formula: first}.of(t)
}

// To returns t converted to a dtype, or t itself if it has that. Floats become integers by
// truncation, and saturate; NaN becomes 0.
func (t *Tensor) To(dtype DType) *Tensor {
	trace.CheckShape("To", dtype, nil)
	if t.in("To").DType() == dtype {
		return t
	}
	return pointwise{name: "To", dtypes: func(DType) DType { return dtype }, formula: first}.of(t)
}

func first(_ *trace.Recorder, x, _, _ node) node { return x }
