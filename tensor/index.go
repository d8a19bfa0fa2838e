package tensor

import (
	"slices"

	"github.com/gocompile/gocompile/graph"
	"github.com/gocompile/gocompile/trace"
)

// This file holds the operations whose indices are tensors. An index out of range is an error, and
// repeated indices add up in the same order on every run.

// IndexSelect returns the slices of t along dim that the vector index names.
func (t *Tensor) IndexSelect(dim int, index *Tensor) *Tensor {
	x, at, d := slicesAt("IndexSelect", t, dim, index)
	if t.Rank() > 0 {
		if picked := rowsAtPiece("IndexSelect", x, at); picked != nil {
			return swapFirst(picked, d)
		}
	}
	shape := graph.Resized(x.Shape(), 0, at.Dim(0))
	if t.Rank() == 0 {
		if shape = nil; at.Dim(0) != 1 {
			trace.Failf("IndexSelect: %d indices into a tensor of rank 0", at.Dim(0))
		}
	}
	r := trace.Begin("IndexSelect", x, at)
	picked := r.ResultAs(r.Apply(graph.Gather, readRows(r, x), checked(r, "IndexSelect", at, x.Dim(0))), shape)
	return swapFirst((*Tensor)(picked), d)
}

// IndexAdd returns t with slice i of src along dim added to its slice index[i].
func (t *Tensor) IndexAdd(dim int, index, src *Tensor) *Tensor {
	x, at, d := slicesAt("IndexAdd", t, dim, index)
	if t.Rank() > 0 && src.in("IndexAdd").Rank() == t.Rank() {
		if sum := addPiece(x, at, swapFirst(src, d).in("IndexAdd")); sum != nil {
			return swapFirst(sum, d)
		}
	}
	want := graph.Resized(t.atLeastVector().Shape(), d, at.Dim(0))
	if src.in("IndexAdd").DType() != x.DType() || !slices.Equal(src.atLeastVector().Shape(), want) {
		trace.Failf("IndexAdd: the source is %s%v, and must be %s%v", src.DType(), src.Shape(), x.DType(), want)
	}
	rows, shape := swapFirst(src.atLeastVector(), d).in("IndexAdd"), x.Shape()[:t.Rank()]
	r := trace.Begin("IndexAdd", x, at, rows)
	sum := scatterAdd(r, readRows(r, x), checked(r, "IndexAdd", at, x.Dim(0)), readRows(r, rows))
	return swapFirst((*Tensor)(r.ResultAs(sum, shape)), d)
}

// slicesAt checks an index along dim, and returns t with that dimension first.
func slicesAt(op string, t *Tensor, dim int, index *Tensor) (x, at *trace.Tensor, d int) {
	t, d = t.withAxis(op, dim)
	if integers(op, index).Rank() > 1 {
		trace.Failf("%s: the index has the shape %v, and must be a vector", op, index.Shape())
	}
	return swapFirst(t, d).in(op), index.atLeastVector().in(op), d
}

func swapFirst(t *Tensor, d int) *Tensor {
	if d == 0 {
		return t
	}
	return t.Transpose(0, d)
}

// readRows reads x as a matrix with a row for each index along its first dimension.
func readRows(r *trace.Recorder, x *trace.Tensor) node {
	return r.ReadReshaped(x, x.Dim(0), graph.Len(x.Shape()[1:]))
}

// checked reads indices as a vector, and fails the run unless all are below size.
func checked(r *trace.Recorder, op string, index *trace.Tensor, size int) node {
	n := r.ReadReshaped(index, graph.Len(index.Shape()))
	r.Emit(graph.CheckIndex, graph.Type{}, graph.Attr{Index: size, Text: op}, n)
	return n
}

// Take returns the elements of t at the row-major positions in index, in index's shape.
func (t *Tensor) Take(index *Tensor) *Tensor {
	x, at := t.in("Take"), integers("Take", index)
	size := t.Len()
	if at.IsPiece() && size > 0 && graph.Len(rowShape(at)) == 1 {
		return rowsAtPiece("Take", t.Reshape(size).in("Take"), index.reshapeRows(nil).in("Take")).reshapeRows(rowShape(at))
	}
	r := trace.Begin("Take", x, at)
	return (*Tensor)(r.ResultAs(r.Apply(graph.Gather, r.ReadReshaped(x, size, 1), checked(r, "Take", at, size)), at.Shape()))
}

// Gather returns, for each position of index, the element of t at the same position but for dim, where
// the index says. Index has t's rank, and is no larger in the other dimensions.
func (t *Tensor) Gather(dim int, index *Tensor) *Tensor {
	source, d := t.withAxis("Gather", dim)
	if picked := gatherInRows(source, d, index); picked != nil {
		return picked
	}
	if index.Len() == 0 {
		return t.Take(index.To(I64)) // as in PyTorch, it need not fit
	}
	x, at := source.in("Gather"), pointsInto("Gather", index, source, d)
	r := trace.Begin("Gather", x, at)
	return gather(r, x, d, r.Reshape(checked(r, "Gather", at, x.Dim(d)), index.Shape()...))
}

// pointsInto checks that an index along d has a position of t for each of its own.
func pointsInto(op string, index, t *Tensor, d int) *trace.Tensor {
	integers(op, index)
	at := index.atLeastVector().in(op)
	if !fitsWithin(at.Shape(), t.Shape(), d) {
		trace.Failf("%s: an index of shape %v does not fit %v outside dimension %d", op, index.Shape(), t.Shape(), d)
	}
	return at
}

// fitsWithin reports whether a shape has another's rank, and but for one dimension is no larger.
func fitsWithin(inner, outer []int, except int) bool {
	fits := len(inner) == len(outer)
	for d := 0; fits && d < len(inner); d++ {
		fits = d == except || inner[d] <= outer[d]
	}
	return fits
}

// gather ends an operation with the elements of x that a valid index along d picks.
func gather(r *trace.Recorder, x *trace.Tensor, d int, index node) *Tensor {
	flat := flatIndex(r, x.Shape(), d, index)
	return (*Tensor)(r.ResultAs(r.Apply(graph.Gather, r.ReadReshaped(x, graph.Len(x.Shape()), 1), flat), index.Shape))
}

// flatIndex turns an index along d into a vector of row-major positions in a shape.
func flatIndex(r *trace.Recorder, shape []int, d int, index node) node {
	size, strides := graph.Len(shape), graph.RowMajor(shape).Strides
	step := r.Scalar(graph.Type{DType: I64, Shape: index.Shape}, graph.Bits(strides[d]))
	for i, length := range index.Shape {
		if i == d || length == 1 || size == 0 {
			strides[i] = 0
		}
	}
	positions := r.Emit(graph.Iota, graph.Type{Shape: []int{max(size, 1)}}, graph.Attr{})
	origins := r.View(positions, graph.Layout{Shape: index.Shape, Strides: strides[:index.Rank()]})
	return r.Reshape(r.Apply(graph.Add, origins, r.Apply(graph.Mul, r.Cast(index, I64), step)), index.Len())
}
