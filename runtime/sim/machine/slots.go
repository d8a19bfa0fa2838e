package machine

import (
	"strings"

	"github.com/gocompile/gocompile/runtime/sim/syntax"
)

// PTX from a compiler has thousands of registers, most of which live for a few instructions. Those share
// slots of a warp's file, so that it stays in the host's cache. One qualifies if an unguarded instruction
// writes it and straight-line code then makes all its uses, so it can never be read unwritten.

// lifetime is the instructions that name a register.
type lifetime struct {
	first, last int
	run         int  // the stretch of straight-line code that holds the first
	named       bool // at all
	pinned      bool // it needs a slot to itself
}

// measureLifetimes fills in those of all registers.
func (l *linker) measureLifetimes() {
	products := false
	for _, s := range l.sites {
		products = products || strings.HasPrefix(s.Name, "wgmma")
	}
	run := 0
	for pc, s := range l.sites {
		if l.labelled[pc] {
			run++
		}
		// A register that is in flight, or copied from one, stays so after its last use.
		inFlight := products && (strings.HasPrefix(s.Name, "wgmma") || strings.HasPrefix(s.Name, "mov"))
		var visit func(operands []syntax.Operand)
		visit = func(operands []syntax.Operand) {
			for _, o := range operands {
				visit(o.Items)
				r := s.scope.lookup(o.Name)
				if r == nil || r.space != registerSpace {
					continue
				}
				if !r.named {
					r.lifetime = lifetime{first: pc, run: run, named: true, pinned: s.Guard != nil || r.typ == pred}
				} else if r.first == pc || r.run != run {
					r.pinned = true
				}
				r.last, r.pinned = pc, r.pinned || inFlight
			}
		}
		visit(s.Operands)
	}
}

// allocate gives a register its slot, as the first instruction to name it is decoded.
func (l *linker) allocate(r *symbol, written bool) {
	if r.pinned = r.pinned || !written; r.pinned || len(l.freeSlots) == 0 {
		r.slot = l.newSlot()
	} else {
		last := len(l.freeSlots) - 1
		r.slot, l.freeSlots = l.freeSlots[last], l.freeSlots[:last]
	}
	if !r.pinned {
		l.expiring[r.last] = append(l.expiring[r.last], r.slot)
	}
}

func (l *linker) newSlot() int32 {
	l.slots++
	return int32(l.slots - 1)
}
