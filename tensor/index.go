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
	shape := graph.Resized(x.Shape(), 0, at.Dim(0))
	r := trace.Begin("IndexSelect", x, at)
	picked := r.ResultAs(r.Apply(graph.Gather, readRows(r, x), checked(r, "IndexSelect", at, x.Dim(0))), shape)
	return swapFirst((*Tensor)(picked), d)
}

// IndexAdd returns t with slice i of src along dim added to its slice index[i].
func (t *Tensor) IndexAdd(dim int, index, src *Tensor) *Tensor {
	x, at, d := slicesAt("IndexAdd", t, dim, index)
	if want := graph.Resized(t.Shape(), d, at.Dim(0)); !slices.Equal(src.in("IndexAdd").Shape(), want) || src.DType() != x.DType() || x.DType() == Bool {
		trace.Failf("IndexAdd: the source is %s%v, and must be numbers of %s%v", src.DType(), src.Shape(), x.DType(), want)
	}
	rows := swapFirst(src, d).in("IndexAdd")
	r := trace.Begin("IndexAdd", x, at, rows)
	sum := r.Apply(graph.ScatterAdd, readRows(r, x), checked(r, "IndexAdd", at, x.Dim(0)), readRows(r, rows))
	return swapFirst((*Tensor)(r.ResultAs(sum, x.Shape())), d)
}

// slicesAt checks an index along dim, and returns t with that dimension first.
func slicesAt(op string, t *Tensor, dim int, index *Tensor) (x, at *trace.Tensor, d int) {
	d, at = axis(op, dim, t.in(op).Rank()), integers(op, index)
	if at.Rank() != 1 {
		trace.Failf("%s: the index has the shape %v, and must be a vector", op, at.Shape())
	}
	return swapFirst(t, d).in(op), at, d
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
	r := trace.Begin("Take", x, at)
	return (*Tensor)(r.ResultAs(r.Apply(graph.Gather, r.ReadReshaped(x, size, 1), checked(r, "Take", at, size)), at.Shape()))
}

// Gather returns, for each position of index, the element of t at the same position but for dim, where
// the index says. Index has t's rank, and is no larger in the other dimensions.
func (t *Tensor) Gather(dim int, index *Tensor) *Tensor {
	x, at := t.in("Gather"), integers("Gather", index)
	d := axis("Gather", dim, x.Rank())
	fits := at.Rank() == x.Rank()
	for i := 0; fits && i < x.Rank(); i++ {
		fits = i == d || at.Dim(i) <= x.Dim(i)
	}
	if !fits {
		trace.Failf("Gather: an index of shape %v does not fit %v outside dimension %d", at.Shape(), x.Shape(), d)
	}
	r := trace.Begin("Gather", x, at)
	return gather(r, x, d, r.Reshape(checked(r, "Gather", at, x.Dim(d)), at.Shape()...))
}

// gather ends an operation with the elements of x that a valid index along d picks.
func gather(r *trace.Recorder, x *trace.Tensor, d int, index node) *Tensor {
	size, strides := graph.Len(x.Shape()), graph.RowMajor(x.Shape()).Strides
	step := r.Scalar(graph.Type{DType: I64, Shape: index.Shape}, graph.Bits(strides[d]))
	for i, length := range index.Shape {
		if i == d || length == 1 || size == 0 {
			strides[i] = 0
		}
	}
	positions := r.Emit(graph.Iota, graph.Type{Shape: []int{max(size, 1)}}, graph.Attr{})
	flat := r.Apply(graph.Add, r.View(positions, graph.Layout{Shape: index.Shape, Strides: strides}), r.Apply(graph.Mul, r.Cast(index, I64), step))
	return (*Tensor)(r.ResultAs(r.Apply(graph.Gather, r.ReadReshaped(x, size, 1), r.Reshape(flat, flat.Len())), index.Shape))
}

// Bincount returns how often each of the integers 0 to n-1 occurs in t, as I64. Any other is an error.
func (t *Tensor) Bincount(n int) *Tensor {
	x, bins := integers("Bincount", t), trace.CheckShape("Bincount", I64, []int{n, 1})
	r := trace.Begin("Bincount", x)
	index := checked(r, "Bincount", x, n)
	ones := r.Const(graph.Type{DType: I64, Shape: []int{index.Len(), 1}}, 1)
	return (*Tensor)(r.ResultAs(r.Apply(graph.ScatterAdd, r.Const(graph.Type{DType: I64, Shape: bins}, 0), index, ones), bins[:1]))
}
