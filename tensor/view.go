package tensor

import (
	"slices"

	"github.com/gocompile/gocompile/graph"
	"github.com/gocompile/gocompile/trace"
)

// This file holds the views. A view shares its storage with the tensor that it came from, so a write
// to either shows in both.

// relayout returns a view whose layout differs from x's only in the given dimensions.
func relayout(x *trace.Tensor, changed graph.Axes, change func(graph.Layout) graph.Layout) *Tensor {
	if changed.Has(0) {
		return (*Tensor)(x.View(change(x.Layout())))
	}
	return (*Tensor)(x.ViewWithinRows(change))
}

// Reshape returns t's elements in another shape, of which one size may be -1 for whatever is left.
// The result is a view if strides can express it, and otherwise a copy.
func (t *Tensor) Reshape(shape ...int) *Tensor {
	x := t.in("Reshape")
	if x.IsPiece() && len(shape) > 0 && shape[0] == -1 && !slices.Contains(shape[1:], -1) {
		if row := trace.CheckShape("Reshape", Bool, shape[1:]); graph.Len(row) > 0 && graph.Len(row) == graph.Len(rowShape(x)) {
			return t.reshapeRows(row)
		}
	}
	shape = completeShape(x.Shape(), shape)
	if x.IsWhole() {
		return (*Tensor)(x.View(graph.Layout{Shape: shape}))
	}
	if l, ok := x.Layout().Reshape(shape); ok {
		return (*Tensor)(x.View(l))
	}
	r := trace.Begin("Reshape", x)
	return (*Tensor)(r.ResultAs(r.Read(x), shape))
}

// rowShape returns all of x's sizes but the first, which for a piece only the device may know.
func rowShape(x *trace.Tensor) []int {
	row := make([]int, x.Rank()-1)
	for d := range row {
		row[d] = x.Dim(d + 1)
	}
	return row
}

// reshapeRows gives each row another shape of as many elements. A piece stays one.
func (t *Tensor) reshapeRows(row []int) *Tensor {
	ok := false
	view := relayout(t.in("Reshape"), 0, func(l graph.Layout) graph.Layout {
		var inner graph.Layout
		if inner, ok = (graph.Layout{Shape: l.Shape[1:], Strides: l.Strides[1:]}).Reshape(row); !ok {
			return l
		}
		return graph.Layout{Shape: slices.Concat(l.Shape[:1], inner.Shape), Strides: slices.Concat(l.Strides[:1], inner.Strides), Offset: l.Offset}
	})
	if !ok {
		return t.Clone().reshapeRows(row)
	}
	return view
}

func completeShape(from, asked []int) []int {
	free := slices.Index(asked, -1)
	shape := asked
	if free >= 0 {
		shape = graph.Resized(asked, free, 1)
	}
	shape = trace.CheckShape("Reshape", Bool, shape)
	known := graph.Len(shape)
	if free >= 0 && known > 0 {
		shape[free] = graph.Len(from) / known
	}
	if graph.Len(shape) != graph.Len(from) || free >= 0 && known == 0 {
		trace.Failf("Reshape: %v, with %d elements, cannot become %v", from, graph.Len(from), slices.Clone(asked))
	}
	return shape
}

// Flatten merges the dimensions from one to another, both included, as [Tensor.Reshape] would.
func (t *Tensor) Flatten(from, to int) *Tensor {
	x := t.in("Flatten")
	a, b := axis("Flatten", from, max(x.Rank(), 1)), axis("Flatten", to, max(x.Rank(), 1))
	if a > b {
		trace.Failf("Flatten: dimension %d comes after %d", from, to)
	}
	merged := func(shape []int, a, b int) []int {
		return slices.Concat(shape[:a], []int{graph.Len(shape[a : b+1])}, shape[b+1:])
	}
	switch {
	case x.Rank() == 0:
		return t.Reshape(1)
	case x.IsPiece() && a == 0 && graph.Len(rowShape(x)[:b]) == 1:
		return t.reshapeRows(rowShape(x)[b:])
	case x.IsPiece() && a > 0:
		return t.reshapeRows(merged(rowShape(x), a-1, b-1))
	}
	return t.Reshape(merged(x.Shape(), a, b)...)
}

// Contiguous returns t if its elements lie in row-major order, and otherwise a copy whose do.
func (t *Tensor) Contiguous() *Tensor {
	if t.in("Contiguous").Layout().IsContiguous() {
		return t
	}
	return t.Clone()
}

// Transpose returns a view with two dimensions exchanged.
func (t *Tensor) Transpose(a, b int) *Tensor {
	x := t.in("Transpose")
	a, b = axis("Transpose", a, max(x.Rank(), 1)), axis("Transpose", b, max(x.Rank(), 1))
	if x.Rank() == 0 {
		return t.Reshape()
	}
	if a != b && x.Rank() == 2 && (x.IsPiece() || x.IsTransposedPiece()) {
		return (*Tensor)(x.TransposePiece())
	}
	return relayout(x, graph.Axis(a)|graph.Axis(b), func(l graph.Layout) graph.Layout { return l.Transpose(a, b) })
}

// T returns a view with the last two dimensions exchanged.
func (t *Tensor) T() *Tensor { return t.Transpose(-2, -1) }

// Permute returns a view whose dimension i is t's dimension dims[i].
func (t *Tensor) Permute(dims ...int) *Tensor {
	x := t.in("Permute")
	if len(dims) != x.Rank() {
		trace.Failf("Permute: %d dimensions for a tensor of rank %d", len(dims), x.Rank())
	}
	axes("Permute", dims, x.Rank())
	order, moved := make([]int, len(dims)), graph.Axes(0)
	for i, dim := range dims {
		if order[i] = axis("Permute", dim, len(dims)); order[i] != i {
			moved |= graph.Axis(i)
		}
	}
	if moved != 0 && len(dims) == 2 {
		return t.T()
	}
	return relayout(x, moved, func(l graph.Layout) graph.Layout { return l.Permute(order) })
}

// MoveDim returns a view in which one dimension has moved to another place. The others keep their order.
func (t *Tensor) MoveDim(from, to int) *Tensor {
	order := make([]int, t.in("MoveDim").Rank())
	for d := range order {
		order[d] = d
	}
	from, to = axis("MoveDim", from, len(order)), axis("MoveDim", to, len(order))
	return t.Permute(slices.Insert(slices.Delete(order, from, from+1), to, from)...)
}

// Narrow returns a view of length indices along dim, from start on. A negative start counts from the end.
func (t *Tensor) Narrow(dim, start, length int) *Tensor {
	x := t.in("Narrow")
	d := axis("Narrow", dim, x.Rank())
	if d == 0 && x.IsTransposedPiece() {
		return t.T().Narrow(1, start, length).T()
	}
	size, from := x.Dim(d), start
	if from < 0 {
		from += size
	}
	if from < 0 || length < 0 || length > size-from {
		trace.Failf("Narrow: %d indices from %d on are out of range for size %d", length, start, size)
	}
	return relayout(x, graph.Axis(d), func(l graph.Layout) graph.Layout { return l.Narrow(d, from, length) })
}

// Select returns a view of one index along dim, without that dimension. A negative index counts from
// the end.
func (t *Tensor) Select(dim, index int) *Tensor {
	x := t.in("Select")
	d := axis("Select", dim, x.Rank())
	size := x.Dim(d)
	if index < -size || index >= size {
		trace.Failf("Select: index %d is out of range for size %d", index, size)
	}
	return relayout(x, graph.Axis(d), func(l graph.Layout) graph.Layout {
		l = l.Narrow(d, (index+size)%size, 1)
		l.Shape, l.Strides = slices.Delete(l.Shape, d, d+1), slices.Delete(l.Strides, d, d+1)
		return l
	})
}

// Squeeze returns a view without dim if its size is 1, and otherwise t.
func (t *Tensor) Squeeze(dim int) *Tensor {
	x := t.in("Squeeze")
	if d := axis("Squeeze", dim, max(x.Rank(), 1)); x.Rank() == 0 || x.Dim(d) != 1 {
		return t
	}
	return t.Select(dim, 0)
}

// SqueezeAll returns a view without those of the given dimensions that have size 1. With none given,
// it looks at them all.
func (t *Tensor) SqueezeAll(dims ...int) *Tensor {
	rank := t.in("SqueezeAll").Rank()
	set := axes("SqueezeAll", dims, rank)
	for d := rank - 1; d >= 0; d-- {
		if len(dims) == 0 || set.Has(d) {
			t = t.Squeeze(d)
		}
	}
	return t
}

// Unsqueeze returns a view with a new dimension of size 1 at dim.
func (t *Tensor) Unsqueeze(dim int) *Tensor {
	x := t.in("Unsqueeze")
	d := axis("Unsqueeze", dim, x.Rank()+1)
	return relayout(x, graph.Axis(d), func(l graph.Layout) graph.Layout {
		l.Shape = trace.CheckShape("Unsqueeze", Bool, slices.Concat(l.Shape[:d], []int{1}, l.Shape[d:]))
		l.Strides = slices.Concat(l.Strides[:d], []int{0}, l.Strides[d:])
		return l
	})
}

// Expand returns a view that repeats t over a shape. A size of -1 keeps t's own.
func (t *Tensor) Expand(shape ...int) *Tensor {
	x := t.in("Expand")
	changed := graph.Axis(0)
	if len(shape) > 0 && len(shape) == x.Rank() && shape[0] == -1 {
		changed = 0
	}
	return relayout(x, changed, func(l graph.Layout) graph.Layout {
		full := slices.Clone(shape)
		for i, size := range shape {
			if d := i - len(shape) + x.Rank(); size == -1 && d >= 0 {
				full[i] = l.Shape[d]
			}
		}
		if full = trace.CheckShape("Expand", x.DType(), full); !stretches(l.Shape, full) {
			trace.Failf("Expand: %v does not broadcast to %v", x.Shape(), slices.Clone(shape))
		}
		return l.Expand(full)
	})
}

// Flip returns a copy of t with the given dimensions reversed.
func (t *Tensor) Flip(dims ...int) *Tensor {
	x := t.in("Flip")
	set := axes("Flip", dims, x.Rank())
	return relayout(x, set, func(l graph.Layout) graph.Layout { return l.Flip(set) }).Clone()
}

// withAxis returns t and dim as an index from the front. As in PyTorch, rank 0 counts as one element
// along dimension 0.
func (t *Tensor) withAxis(op string, dim int) (*Tensor, int) {
	d := axis(op, dim, max(t.in(op).Rank(), 1))
	return t.atLeastVector(), d
}

func (t *Tensor) atLeastVector() *Tensor {
	if t.Rank() == 0 {
		return t.Reshape(1)
	}
	return t
}
