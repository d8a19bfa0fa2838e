package tensor

import (
	"github.com/gocompile/gocompile/graph"
	"github.com/gocompile/gocompile/trace"
)

// This file holds the operations that go by the order of a dimension's elements. In all of them equal
// elements keep their order, and NaN counts as the largest.

// ArgSort returns the indices that put t in ascending order along dim. Equal elements keep their
// order, and NaN comes last.
func (t *Tensor) ArgSort(dim int) *Tensor { return t.order("ArgSort", dim, false) }

// ArgSortDescending is [Tensor.ArgSort] from the largest down. Equal elements still keep their order.
func (t *Tensor) ArgSortDescending(dim int) *Tensor { return t.order("ArgSortDescending", dim, true) }

// Sort returns t in ascending order along dim, and [Tensor.ArgSort]'s indices.
func (t *Tensor) Sort(dim int) (values, indices *Tensor) {
	return t.picked("Sort", dim, t.order("Sort", dim, false))
}

// SortDescending returns t in descending order along dim, and [Tensor.ArgSortDescending]'s indices.
func (t *Tensor) SortDescending(dim int) (values, indices *Tensor) {
	return t.picked("SortDescending", dim, t.order("SortDescending", dim, true))
}

// TopK returns the k largest elements along dim, largest first, and their indices. Of equal elements
// the first is taken, and NaN counts as the largest.
func (t *Tensor) TopK(k, dim int) (values, indices *Tensor) { return t.leading("TopK", k, dim, true) }

// BottomK is [Tensor.TopK] for the smallest elements, smallest first.
func (t *Tensor) BottomK(k, dim int) (values, indices *Tensor) {
	return t.leading("BottomK", k, dim, false)
}

func (t *Tensor) leading(op string, k, dim int, descending bool) (values, indices *Tensor) {
	x, d := t.withAxis(op, dim)
	switch {
	case k < 0 || k > x.Dim(d):
		trace.Failf("%s: %d of %d elements", op, k, x.Dim(d))
	case t.Rank() == 0:
		indices = Zeros(I64)
	case k == 1 && descending:
		indices = t.ArgMax(d).Unsqueeze(d)
	default:
		indices = t.order(op, d, descending).Narrow(d, 0, k)
	}
	return t.picked(op, d, indices)
}

func (t *Tensor) order(op string, dim int, descending bool) *Tensor {
	return t.byLines(op, dim, func(r *trace.Recorder, lines node) node {
		if !descending {
			return r.Apply(graph.ArgSort, lines)
		}
		// Sorting the reversed elements and reading that backwards puts the first of equals first.
		reversed := graph.RowMajor(lines.Shape).Flip(graph.Axis(1))
		order := r.View(r.Apply(graph.ArgSort, r.View(lines, reversed)), reversed)
		return r.Apply(graph.Sub, r.Scalar(order.Type, graph.Bits(lines.Shape[1]-1)), order)
	})
}

// picked returns the elements of t at valid indices along dim, and those indices.
func (t *Tensor) picked(op string, dim int, indices *Tensor) (_, _ *Tensor) {
	if t.Rank() == 0 {
		return t.Clone(), indices
	}
	x, at := t.in(op), indices.in(op)
	r := trace.Begin(op, x, at)
	return gather(r, x, axis(op, dim, x.Rank()), r.Read(at)), indices
}

// CumSum returns the running sums along dim. Booleans and integers are summed as I64.
func (t *Tensor) CumSum(dim int) *Tensor {
	return t.byLines("CumSum", dim, func(r *trace.Recorder, lines node) node {
		if !lines.DType.IsFloat() {
			lines = r.Cast(lines, I64)
		}
		return narrowed(r, r.Apply(graph.CumSum, widened(r, lines)), lines.DType)
	})
}

// byLines applies a formula to a matrix whose rows are t's lines along dim.
func (t *Tensor) byLines(op string, dim int, formula func(r *trace.Recorder, lines node) node) *Tensor {
	x := t.Transpose(axis(op, dim, max(t.in(op).Rank(), 1)), -1).in(op)
	shape := x.Shape()
	last := max(len(shape)-1, 0)
	r := trace.Begin(op, x)
	lines := r.ReadReshaped(x, graph.Len(shape[:last]), graph.Len(shape[last:]))
	return (*Tensor)(r.ResultAs(formula(r, lines), shape)).Transpose(dim, -1)
}
