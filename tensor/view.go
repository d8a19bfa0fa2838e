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
	if x.IsPiece() && len(shape) > 0 && shape[0] == -1 && !slices.ContainsFunc(shape[1:], func(size int) bool { return size < 1 }) {
		if view := reshapeRows(x, shape[1:]); view != nil {
			return view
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

// reshapeRows gives each row of a piece another shape, if that is a view. Otherwise it returns nil.
func reshapeRows(x *trace.Tensor, row []int) *Tensor {
	ok := false
	view := relayout(x, 0, func(l graph.Layout) graph.Layout {
		if graph.Len(l.Shape[1:]) != graph.Len(row) {
			return l
		}
		var inner graph.Layout
		if inner, ok = (graph.Layout{Shape: l.Shape[1:], Strides: l.Strides[1:]}).Reshape(trace.CheckShape("Reshape", x.DType(), row)); !ok {
			return l
		}
		return graph.Layout{Shape: slices.Concat(l.Shape[:1], inner.Shape), Strides: slices.Concat(l.Strides[:1], inner.Strides), Offset: l.Offset}
	})
	if !ok {
		return nil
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
	shape := t.in("Flatten").Shape()
	if len(shape) == 0 {
		shape = []int{1}
	}
	a, b := axis("Flatten", from, len(shape)), axis("Flatten", to, len(shape))
	if a > b {
		trace.Failf("Flatten: dimension %d comes after %d", from, to)
	}
	return t.Reshape(slices.Concat(shape[:a], []int{graph.Len(shape[a : b+1])}, shape[b+1:])...)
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
	a, b = axis("Transpose", a, x.Rank()), axis("Transpose", b, x.Rank())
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
	return relayout(x, moved, func(l graph.Layout) graph.Layout { return l.Permute(order) })
}

// Narrow returns a view of length indices along dim, from start on. A negative start counts from the end.
func (t *Tensor) Narrow(dim, start, length int) *Tensor {
	x := t.in("Narrow")
	d := axis("Narrow", dim, x.Rank())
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
	if x := t.in("Squeeze"); x.Dim(axis("Squeeze", dim, x.Rank())) != 1 {
		return t
	}
	return t.Select(dim, 0)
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
	full := slices.Clone(shape)
	for i, size := range shape {
		if d := i - len(shape) + x.Rank(); size == -1 && d >= 0 {
			full[i] = x.Dim(d)
		}
	}
	if full = trace.CheckShape("Expand", x.DType(), full); !stretches(x.Shape(), full) {
		trace.Failf("Expand: %v does not broadcast to %v", x.Shape(), full)
	}
	return (*Tensor)(x.View(x.Layout().Expand(full)))
}

// Flip returns a copy of t with the given dimensions reversed.
func (t *Tensor) Flip(dims ...int) *Tensor {
	x := t.in("Flip")
	set := axes("Flip", dims, x.Rank())
	return relayout(x, set, func(l graph.Layout) graph.Layout { return l.Flip(set) }).Clone()
}
