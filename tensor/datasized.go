package tensor

import (
	"slices"

	"github.com/gocompile/gocompile/trace"
)

// This file holds the operations whose results have sizes that depend on data. The host reads that
// data, so in a compiled function each is a break if the call has yet to compute it.

func sizing(op, hint string) trace.Cause {
	return trace.Cause{Op: op, Reason: op + " needs the tensor's value on the host, to size a result", Hint: hint}
}

const keepShape = "keep the shape, and mask with Where or MaskedFill"

var (
	forNonzero      = sizing("Nonzero", keepShape)
	forMaskedSelect = sizing("MaskedSelect", keepShape)
	forRepeatBy     = sizing("RepeatBy", "use RepeatInterleave if the counts are equal, or IndexSelect with indices made before the step")
	forNumClasses   = sizing("NumClasses", "give Bincount or OneHot a fixed number of classes")
)

// Nonzero returns the indices of t's n elements that are neither false nor zero, in row-major order,
// as I64 [n, rank]. It reads t on the host.
func (t *Tensor) Nonzero() *Tensor {
	found := truePositions(t.in("Nonzero"), forNonzero)
	shape := t.Shape()
	indices := make([]int, len(found)*len(shape))
	for i, position := range found {
		for d, size := range slices.Backward(shape) {
			indices[i*len(shape)+d], position = position%size, position/size
		}
	}
	return FromSlice(indices, len(found), len(shape))
}

// MaskedSelect returns a vector of t's elements where the boolean mask holds, once both are broadcast
// to one shape. It reads the mask on the host.
func (t *Tensor) MaskedSelect(mask *Tensor) *Tensor {
	const op = "MaskedSelect"
	if mask.in(op).DType() != Bool {
		trace.Failf("%s: the mask is %s, not bool", op, mask.DType())
	}
	shape := broadcastShapes(op, t.in(op).Shape(), mask.Shape())
	found := truePositions(mask.Expand(shape...).in(op), forMaskedSelect)
	return t.Expand(shape...).Take(FromSlice(found))
}

func truePositions(x *trace.Tensor, cause trace.Cause) (positions []int) {
	for i, holds := range toSlice[bool](x, cause) {
		if holds {
			positions = append(positions, i)
		}
	}
	return positions
}

// RepeatBy is [Tensor.RepeatInterleave] with a count for each index along dim, or one for them all. It
// reads the counts on the host.
func (t *Tensor) RepeatBy(counts *Tensor, dim int) *Tensor {
	const op = "RepeatBy"
	size := t.Dim(axis(op, dim, t.in(op).Rank()))
	if integers(op, counts).Rank() > 1 || counts.Len() != 1 && counts.Len() != size {
		trace.Failf("%s: counts of shape %v for a dimension of size %d", op, counts.Shape(), size)
	}
	each, total := toSlice[int](counts.Expand(size).in(op), forRepeatBy), 0
	for _, n := range each {
		if n < 0 || n > maxWindow {
			trace.Failf("%s: a count is %d", op, n)
		}
		total += n
	}
	index := trace.FromHost(I64, trace.CheckShape(op, I64, []int{total}), func(bytes []byte) {
		rest := elements[int](bytes)
		for i, n := range each {
			for j := range n {
				rest[j] = i
			}
			rest = rest[n:]
		}
	})
	return t.IndexSelect(dim, (*Tensor)(index))
}

// NumClasses returns the size that [Tensor.Bincount] or [Tensor.OneHot] needs for the integers t: one
// more than the largest, or least if that is more. It reads t on the host.
func (t *Tensor) NumClasses(least int) int {
	if least < 0 {
		trace.Failf("NumClasses: at least %d classes", least)
	}
	for _, class := range toSlice[int](integers("NumClasses", t), forNumClasses) {
		least = max(least, class+1)
	}
	return least
}
