package tensor

import (
	"math"

	"github.com/gocompile/gocompile/graph"
	"github.com/gocompile/gocompile/trace"
)

// Eq returns where t == other.
func (t *Tensor) Eq(other *Tensor) *Tensor { return binary("Eq", anyType, graph.Eq).of(t, other) }

// Ne returns where t != other, which is wherever either is NaN too.
func (t *Tensor) Ne(other *Tensor) *Tensor {
	return computed("Ne", anyType, func(r *trace.Recorder, x, y, _ node) node {
		return not(r, r.Apply(graph.Eq, x, y))
	}).of(t, other)
}

// Lt returns where t < other.
func (t *Tensor) Lt(other *Tensor) *Tensor { return binary("Lt", anyType, graph.Lt).of(t, other) }

// Le returns where t <= other.
func (t *Tensor) Le(other *Tensor) *Tensor { return binary("Le", anyType, graph.Le).of(t, other) }

// Gt returns where t > other.
func (t *Tensor) Gt(other *Tensor) *Tensor { return binary("Gt", anyType, graph.Lt).of(other, t) }

// Ge returns where t >= other.
func (t *Tensor) Ge(other *Tensor) *Tensor { return binary("Ge", anyType, graph.Le).of(other, t) }

// And returns t & other, for booleans or integers.
func (t *Tensor) And(other *Tensor) *Tensor { return binary("And", bitwise, graph.And).of(t, other) }

// Or returns t | other, for booleans or integers.
func (t *Tensor) Or(other *Tensor) *Tensor { return binary("Or", bitwise, graph.Or).of(t, other) }

// LogicalAnd returns where neither t nor other is false or zero.
func (t *Tensor) LogicalAnd(other *Tensor) *Tensor {
	return binary("LogicalAnd", boolean, graph.And).of(t, other)
}

// LogicalOr returns where t or other is neither false nor zero.
func (t *Tensor) LogicalOr(other *Tensor) *Tensor {
	return binary("LogicalOr", boolean, graph.Or).of(t, other)
}

// Not returns where t is false or zero.
func (t *Tensor) Not() *Tensor {
	return computed("Not", boolean, func(r *trace.Recorder, x, _, _ node) node {
		return not(r, x)
	}).of(t)
}

func not(r *trace.Recorder, x node) node { return r.Apply(graph.Xor, x, r.Const(x.Type, 1)) }

func isZero(r *trace.Recorder, x node) node     { return r.Apply(graph.Eq, x, r.Const(x.Type, 0)) }
func isNegative(r *trace.Recorder, x node) node { return r.Apply(graph.Lt, x, r.Const(x.Type, 0)) }

// IsNaN returns where t is not a number.
func (t *Tensor) IsNaN() *Tensor {
	return predicate("IsNaN", func(r *trace.Recorder, x node) node { return not(r, r.Apply(graph.Eq, x, x)) }).of(t)
}

// IsInf returns where t is infinite, with either sign.
func (t *Tensor) IsInf() *Tensor {
	return predicate("IsInf", func(r *trace.Recorder, x node) node {
		return r.Apply(graph.Eq, r.Apply(graph.Abs, x), r.Const(x.Type, math.Inf(1)))
	}).of(t)
}

// IsFinite returns where t is neither infinite nor NaN.
func (t *Tensor) IsFinite() *Tensor { return predicate("IsFinite", isFinite).of(t) }

func isFinite(r *trace.Recorder, x node) node {
	return r.Apply(graph.Lt, r.Apply(graph.Abs, x), r.Const(x.Type, math.Inf(1)))
}

func predicate(name string, holds func(*trace.Recorder, node) node) *pointwise {
	return computed(name, floating, func(r *trace.Recorder, x, _, _ node) node { return holds(r, x) })
}

// Where returns x where the boolean cond holds, and y elsewhere.
func Where(cond, x, y *Tensor) *Tensor {
	return conditional("Where", func(r *trace.Recorder, cond, x, y node) node {
		return r.Apply(graph.Where, cond, x, y)
	}).of(cond, x, y)
}

// MaskedFill returns t with v wherever the boolean mask holds.
func (t *Tensor) MaskedFill(mask *Tensor, v float64) *Tensor {
	return conditional("MaskedFill", func(r *trace.Recorder, mask, x, _ node) node {
		return r.Apply(graph.Where, mask, splat(r, x, v), x)
	}).of(mask, t)
}

// MaskedFillWith is [Tensor.MaskedFill] with a value of rank 0, which is converted to t's dtype.
func (t *Tensor) MaskedFillWith(mask, value *Tensor) *Tensor {
	const op = "MaskedFillWith"
	if value.in(op).Rank() != 0 {
		trace.Failf("%s: the value has the shape %v, not rank 0", op, value.Shape())
	}
	return (&pointwise{name: op, dtypes: anyType, condition: true, op: graph.Where}).of(mask, value.To(t.in(op).DType()), t)
}
