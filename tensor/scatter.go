package tensor

import (
	"github.com/gocompile/gocompile/graph"
	"github.com/gocompile/gocompile/trace"
)

// ScatterAdd returns t with each element of src added where [Tensor.Gather] would find it. Index has
// their rank. It is no larger than src, of which it uses a corner, nor than t outside dim.
func (t *Tensor) ScatterAdd(dim int, index, src *Tensor) *Tensor {
	return t.scatter("ScatterAdd", dim, index, src, scatterAdd)
}

// scatterAdd is graph.ScatterAdd for any dtype: booleans add up to their disjunction.
func scatterAdd(r *trace.Recorder, base, at, rows node) node {
	dtype := counting(base.DType)
	return r.Cast(r.Apply(graph.ScatterAdd, r.Cast(base, dtype), at, r.Cast(rows, dtype)), base.DType)
}

// Scatter is [Tensor.ScatterAdd], but replaces t's elements. Of several for one place the last stays,
// though as in PyTorch each gets that place's gradient.
func (t *Tensor) Scatter(dim int, index, src *Tensor) *Tensor {
	return t.scatter("Scatter", dim, index, src, func(r *trace.Recorder, base, at, rows node) node {
		writer := lastWriters(r, at, base.Len())
		untouched := isNegative(r, writer)
		result := r.Apply(graph.Where, untouched, base, r.Apply(graph.Gather, rows, r.Reshape(writer, base.Len())))
		if !base.DType.IsFloat() {
			return result
		}
		cleared := r.Apply(graph.Where, untouched, base, r.Const(base.Type, 0))
		return r.Apply(graph.Attach, result, r.Apply(graph.ScatterAdd, cleared, at, rows))
	})
}

// lastWriters returns, for each of size places, the last position in at that names it, or -1.
func lastWriters(r *trace.Recorder, at node, size int) node {
	// A stable sort leaves the last writer of a place at the end of that place's run.
	n := at.Len()
	order := r.Reshape(r.Apply(graph.ArgSort, r.Reshape(at, 1, n)), n)
	places := r.Reshape(r.Apply(graph.Gather, r.Reshape(at, n, 1), order), n)
	next := surround(r, r.View(places, graph.RowMajor(places.Shape).Narrow(0, 1, n-1)), []int{0}, []int{1}, -1)
	claim := r.Apply(graph.Where, r.Apply(graph.Eq, places, next), r.Const(order.Type, 0), r.Apply(graph.Add, order, r.Const(order.Type, 1)))
	return r.Apply(graph.ScatterAdd, r.Const(graph.Type{DType: I64, Shape: []int{size, 1}}, -1), places, r.Reshape(claim, n, 1))
}

// scatter gives a formula t and src as columns, and the row of the one for each row of the other.
func (t *Tensor) scatter(op string, dim int, index, src *Tensor, formula func(r *trace.Recorder, base, at, rows node) node) *Tensor {
	target, d := t.withAxis(op, dim)
	if src.in(op).DType() != t.DType() {
		trace.Failf("%s: the source is %s, and the tensor %s", op, src.DType(), t.DType())
	}
	if index.in(op); index.Len() == 0 {
		return t.Clone()
	}
	x, at, from := target.in(op), pointsInto(op, index, target, d), src.atLeastVector().in(op)
	if !fitsWithin(at.Shape(), from.Shape(), -1) {
		trace.Failf("%s: an index of shape %v does not fit the source's %v", op, index.Shape(), src.Shape())
	}
	corner := from.Layout()
	for i, size := range at.Shape() {
		corner = corner.Narrow(i, 0, size)
	}
	r := trace.Begin(op, x, at, from)
	places := flatIndex(r, x.Shape(), d, r.Reshape(checked(r, op, at, x.Dim(d)), at.Shape()...))
	rows := r.ReadReshaped(from.View(corner), places.Len(), 1)
	return (*Tensor)(r.ResultAs(formula(r, r.ReadReshaped(x, t.Len(), 1), places, rows), t.Shape()))
}
