package cpu

import (
	"slices"

	"github.com/gocompile/gocompile/codegen"
	"github.com/gocompile/gocompile/graph"
	"github.com/gocompile/gocompile/graph/kernel"
)

// Each pass of a reduction computes what it needs anew, but for series such as a softmax's exponential, or the GELU before a
// normalization. The first pass that needs one saves it in the scratch, as [vector][value][lane], if the row is short enough.

// maxSavedBytes bounds that scratch, which every thread has.
const maxSavedBytes = 4 << 20

// savedValue is a value that several passes need.
type savedValue struct {
	valueID
	needs []bool // by pass
}

func savedValues(k *kernel.Kernel, passes []kernel.Pass) (saved []savedValue) {
	varies, behind := k.Varies(), make([][]bool, len(passes))
	for i, p := range passes {
		behind[i] = k.Behind(p.Needs(k)...)
	}
	for v, in := range k.Body {
		if in.DType != graph.F32 || in.Op.Cost() < graph.Polynomial || varies[v]&^k.Kept() == 0 {
			continue
		}
		s := savedValue{valueID: valueID(v)}
		for _, needed := range behind {
			s.needs = append(s.needs, needed[v])
		}
		if slices.Contains(s.needs[slices.Index(s.needs, true)+1:], true) {
			saved = append(saved, s)
		}
	}
	return saved
}

// savedBytes returns the scratch that rows of some extent take, or 0 if they save nothing.
func (t Target) savedBytes(r reduction, row extent) int {
	if bytes := row.rows * roundUpTo(row.columns, t.Lanes) * len(r.saved) * f32Size; bytes <= maxSavedBytes {
		return bytes
	}
	return 0
}

// shareSaved saves the values that a pass is the first to need at a point of a row, and gives b those of earlier passes.
func (r reducer) shareSaved(b *codegen.Body, pass int, saves, firstLane value) {
	lanes := r.target.Lanes
	for i, s := range r.saved {
		if !s.needs[pass] {
			continue
		}
		slot := r.scratch.PointerTo(codegen.F32).At(firstLane.Times(len(r.saved))).Skip(i * lanes)
		if slices.Index(s.needs, true) == pass {
			x := b.Vector(s.valueID)
			r.If(saves, func() { slot.Store(x) })
			continue
		}
		x := r.Var(r.Const(codegen.F32.Vector(lanes), 0))
		r.IfElse(saves, func() { x.Set(slot.LoadVector(lanes, value{})) }, func() { x.Set(b.Fork().Vector(s.valueID)) })
		b.Supply(s.valueID, x.Get())
	}
}
