package tensor

import (
	"slices"

	"github.com/gocompile/gocompile/graph"
	"github.com/gocompile/gocompile/trace"
)

// This file holds the operations that copy a tensor's elements to other places.

// Repeat tiles t, counts[d] times along each dimension d. Further counts come first, and add dimensions.
func (t *Tensor) Repeat(counts ...int) *Tensor {
	if len(counts) < t.in("Repeat").Rank() {
		trace.Failf("Repeat: %d counts for a tensor of rank %d", len(counts), t.Rank())
	}
	sizes := slices.Concat(slices.Repeat([]int{1}, len(counts)-t.Rank()), t.Shape())
	var once, tiled, shape []int
	for d, n := range counts {
		once, tiled, shape = append(once, 1, sizes[d]), append(tiled, n, sizes[d]), append(shape, n*sizes[d])
	}
	return t.repeated("Repeat", once, tiled, shape)
}

// RepeatInterleave returns t with each index along dim n times in a row.
func (t *Tensor) RepeatInterleave(n, dim int) *Tensor {
	const op = "RepeatInterleave"
	d, shape := axis(op, dim, t.in(op).Rank()), t.Shape()
	outer, inner := graph.Len(shape[:d+1]), graph.Len(shape[d+1:])
	return t.repeated(op, []int{outer, 1, inner}, []int{outer, n, inner}, graph.Resized(shape, d, n*shape[d]))
}

// repeated reads t in one shape, broadcasts that to a second, and returns the elements in a third.
func (t *Tensor) repeated(op string, once, stretched, shape []int) *Tensor {
	if slices.ContainsFunc(stretched, func(n int) bool { return n < 0 }) {
		trace.Failf("%s: a count is %d", op, slices.Min(stretched))
	}
	x, stretched := t.in(op), trace.CheckShape(op, t.DType(), stretched)
	r := trace.Begin(op, x)
	return (*Tensor)(r.ResultAs(stretch(r, r.ReadReshaped(x, once...), stretched...), shape))
}

// Roll moves t's elements shifts[i] places along each dims[i]. Those that leave at the end come back
// at the start. With no dimension, one shift moves them in row-major order.
func (t *Tensor) Roll(shifts []int, dims ...int) *Tensor {
	rank := t.in("Roll").Rank()
	switch {
	case len(shifts) == 1 && len(dims) == 0:
		return t.Reshape(t.Len()).Roll(shifts, 0).Reshape(t.Shape()...)
	case len(shifts) == 0 || len(shifts) != len(dims):
		trace.Failf("Roll: %d shifts for %d dimensions", len(shifts), len(dims))
	}
	for i, dim := range dims {
		size := t.Dim(axis("Roll", dim, rank))
		wrapped := 0
		if size > 0 {
			wrapped = (shifts[i]%size + size) % size
		}
		t = Cat(dim, t.Narrow(dim, size-wrapped, wrapped), t.Narrow(dim, 0, size-wrapped))
	}
	return t
}

// Tril returns t with zeros above a diagonal of its last two dimensions. The main one is 0, and those
// above it are positive.
func (t *Tensor) Tril(diagonal int) *Tensor {
	return t.MaskedFill(t.diagonals("Tril").Gt(Scalar(diagonal)), 0)
}

// Triu is [Tensor.Tril] with zeros below the diagonal.
func (t *Tensor) Triu(diagonal int) *Tensor {
	return t.MaskedFill(t.diagonals("Triu").Lt(Scalar(diagonal)), 0)
}

// diagonals returns which diagonal each position of t's matrices is on.
func (t *Tensor) diagonals(op string) *Tensor {
	if t.in(op).Rank() < 2 {
		trace.Failf("%s: a tensor of shape %v has no matrix", op, t.Shape())
	}
	return indices(op, t.Dim(-1)).Sub(indices(op, t.Dim(-2), 1))
}
