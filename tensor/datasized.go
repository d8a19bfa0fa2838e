package tensor

import (
	"slices"

	"github.com/gocompile/gocompile/graph"
	"github.com/gocompile/gocompile/trace"
)

// This file holds the operations whose results have sizes that depend on data. What a mask selects
// in a compiled function is a piece. Otherwise the host reads that data, which is a break if the call has
// yet to compute it.

func sizing(op, hint string) trace.Cause {
	return trace.Cause{Op: op, Reason: op + " needs the tensor's value on the host, to size a result", Hint: hint}
}

func selecting(op string) trace.Cause {
	return trace.Cause{
		Op: op, Reason: op + " has a result whose size is needed on the host",
		Hint: "treat its rows apart, an empty result like any other, and end with IndexAdd, Sum or Mean; or keep the shape, and mask with Where",
	}
}

var (
	forNonzero      = selecting("Nonzero")
	forMaskedSelect = selecting("MaskedSelect")
	forRepeatBy     = sizing("RepeatBy", "use RepeatInterleave if the counts are equal, or IndexSelect with indices made before the step")
	forNumClasses   = sizing("NumClasses", "give Bincount or OneHot a fixed number of classes")
)

// Nonzero returns the indices of t's n elements that are neither false nor zero, in row-major order,
// as I64 [n, rank].
//
// In a compiled function n stays on the device, as the size of a piece of [Tensor.Split] does, and the
// result is one, with room for all of t. [Tensor.Sum] and [Tensor.Mean] do not need its size either.
func (t *Tensor) Nonzero() *Tensor {
	if positions := t.in("Nonzero").Selected(forNonzero); positions != nil {
		return coordinates(positions, t.Shape())
	}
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

// coordinates turns a piece of row-major positions in a shape into indices.
func coordinates(positions *trace.Tensor, shape []int) *Tensor {
	return along(positions, 0, func(positions *trace.Tensor) *trace.Tensor {
		r := trace.Begin("Nonzero", positions)
		columns := slices.Repeat([]node{r.ReadReshaped(positions, positions.Dim(0), 1)}, len(shape))
		for d := len(shape) - 1; d > 0; d-- {
			size := r.Size(columns[d].Shape, shape[d])
			columns[d-1] = r.Apply(graph.Div, columns[d], size)
			columns[d] = r.Apply(graph.Sub, columns[d], r.Apply(graph.Mul, columns[d-1], size))
		}
		if len(shape) == 1 {
			return r.Result(columns[0])
		}
		return r.Result(r.Emit(graph.Concat, graph.Type{}, graph.Attr{Index: 1}, columns...))
	})
}

// MaskedSelect returns a vector of t's elements where the boolean mask holds, once both are broadcast
// to one shape. Its size is as that of [Tensor.Nonzero].
func (t *Tensor) MaskedSelect(mask *Tensor) *Tensor {
	const op = "MaskedSelect"
	if mask.in(op).DType() != Bool {
		trace.Failf("%s: the mask is %s, not bool", op, mask.DType())
	}
	shape := broadcastShapes(op, t.in(op).Shape(), mask.Shape())
	t, mask = t.Expand(shape...), mask.Expand(shape...)
	if positions := mask.in(op).Selected(forMaskedSelect); positions != nil {
		return t.Take((*Tensor)(positions))
	}
	return t.Take(FromSlice(truePositions(mask.in(op), forMaskedSelect)))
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
