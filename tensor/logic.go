package tensor

import (
	"github.com/gocompile/gocompile/graph"
	"github.com/gocompile/gocompile/trace"
)

// Eq returns where t == other.
func (t *Tensor) Eq(other *Tensor) *Tensor { return binary("Eq", anyType, graph.Eq).of(t, other) }

// Ne returns where t != other, which is wherever either is NaN too.
func (t *Tensor) Ne(other *Tensor) *Tensor {
	return pointwise{name: "Ne", dtypes: anyType, formula: func(r *trace.Recorder, x, y, _ node) node {
		return not(r, r.Apply(graph.Eq, x, y))
	}}.of(t, other)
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

// Not returns where t is false or zero.
func (t *Tensor) Not() *Tensor {
	return pointwise{name: "Not", dtypes: func(DType) DType { return Bool }, formula: func(r *trace.Recorder, x, _, _ node) node {
		return not(r, x)
	}}.of(t)
}

func not(r *trace.Recorder, x node) node { return r.Apply(graph.Xor, x, r.Const(x.Type, 1)) }

// Where returns x where the boolean cond holds, and y elsewhere.
func Where(cond, x, y *Tensor) *Tensor {
	return pointwise{name: "Where", dtypes: anyType, condition: true, formula: func(r *trace.Recorder, cond, x, y node) node {
		return r.Apply(graph.Where, cond, x, y)
	}}.of(cond, x, y)
}

// MaskedFill returns t with v wherever the boolean mask holds.
func (t *Tensor) MaskedFill(mask *Tensor, v float64) *Tensor {
	return pointwise{name: "MaskedFill", dtypes: anyType, condition: true, formula: func(r *trace.Recorder, mask, x, _ node) node {
		return r.Apply(graph.Where, mask, splat(r, x, v), x)
	}}.of(mask, t)
}
