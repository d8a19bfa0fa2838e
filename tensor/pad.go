package tensor

import (
	"slices"

	"github.com/gocompile/gocompile/graph"
	"github.com/gocompile/gocompile/trace"
)

// PadMode says what [Tensor.Pad] adds.
type PadMode int

// The comments show what two places before a b c become.
const (
	PadConstant  PadMode = iota // v v a b c
	PadReflect                  // c b a b c; at most one less than the size
	PadReplicate                // a a a b c
	PadCircular                 // b c a b c; at most the size
)

// PadOptions says how to pad. The zero value adds zeros.
type PadOptions struct {
	Mode  PadMode
	Value float64 // for PadConstant
}

// Pad returns t with places added at both ends of its last dimensions, or taken away where a width is
// negative. As in PyTorch, the widths are pairs of before and after, from the last dimension backwards.
func (t *Tensor) Pad(widths []int, o PadOptions) *Tensor {
	switch rank := t.in("Pad").Rank(); {
	case len(widths)%2 != 0 || len(widths) > 2*rank:
		trace.Failf("Pad: the widths %v are not pairs for the last dimensions of %v", widths, t.Shape())
	case o.Mode < PadConstant || o.Mode > PadCircular:
		trace.Failf("Pad: %d is not a mode", o.Mode)
	case o.Mode != PadConstant && o.Value != 0:
		trace.Failf("Pad: only PadConstant takes a value")
	case len(widths) == 0:
		return t.Clone()
	}
	for i := range len(widths) / 2 {
		t = o.pad(t, t.Rank()-1-i, widths[2*i], widths[2*i+1])
	}
	return t
}

func (o PadOptions) pad(t *Tensor, d, before, after int) *Tensor {
	crop := func(t *Tensor) *Tensor {
		start := max(-before, 0)
		if start > t.Dim(d) || after < start-t.Dim(d) {
			trace.Failf("Pad: the widths %d and %d take away more than the size %d", before, after, t.Dim(d))
		}
		return t.Narrow(d, start, t.Dim(d)-start+min(after, 0))
	}
	extend := func(t *Tensor) *Tensor {
		parts := []*Tensor{t}
		if before > 0 {
			parts = slices.Insert(parts, 0, o.border(t, d, before, false))
		}
		if after > 0 {
			parts = append(parts, o.border(t, d, after, true))
		}
		return Cat(d, parts...)
	}
	if o.Mode == PadReflect || o.Mode == PadReplicate {
		return crop(extend(t)) // these may show elements that the other end takes away
	}
	return extend(crop(t))
}

// border returns what is added at the near or the far end of a dimension.
func (o PadOptions) border(t *Tensor, d, width int, far bool) *Tensor {
	size, shape := t.Dim(d), trace.CheckShape("Pad", t.DType(), graph.Resized(t.Shape(), d, width))
	edge := func(far bool, skip, n int) *Tensor {
		if skip+n > size {
			trace.Failf("Pad: a width of %d is too much for a size of %d in this mode", width, size)
		}
		if far {
			return t.Narrow(d, size-skip-n, n)
		}
		return t.Narrow(d, skip, n)
	}
	switch o.Mode {
	case PadReflect:
		return edge(far, 1, width).Flip(d)
	case PadReplicate:
		return edge(far, 0, 1).Expand(shape...)
	case PadCircular:
		return edge(!far, 0, width)
	}
	return Full(t.DType(), o.Value, shape...)
}
