package trace

import (
	goruntime "runtime"
	"slices"
	"sync/atomic"
	"time"
	"weak"
)

// origin is what the storages that one recording made have in common, so that its end need not visit each.
type origin struct {
	// Another goroutine may look at such a storage's other fields only once it has seen no owner.
	owner    atomic.Pointer[slotTable]
	liveness *liveness // nil if the recording failed
}

func (t *slotTable) ownOrigin() *origin {
	if t.origin == nil {
		t.origin = &origin{}
		t.origin.owner.Store(t)
	}
	return t.origin
}

// owner returns the table of the recording that made s, until that ends.
func (s *storage) owner() *slotTable {
	if s.origin == nil {
		return nil
	}
	return s.origin.owner.Load()
}

// noteUse notes that a storage is used after the recording that made it, if one did.
func (s *storage) noteUse() {
	if o := s.origin; o != nil && o.liveness != nil && s.slot >= 0 && o.liveness.slots[s.slot].Load() == unknown {
		o.liveness.keep(int(s.slot))
	}
}

// explainLoss says why a storage has no value though its recording has ended.
func (o *origin) explainLoss(s *storage) string {
	if o.liveness == nil {
		return "the tensor was made by a compiled call that failed, and has no value"
	}
	o.liveness.keep(int(s.slot))
	return "the tensor was made inside a compiled call that did not expect it to be used later, so it was never stored; " +
		"return it from the function, or call Keep on it there (from now on it is kept)"
}

// liveness knows which of a recording's storages escape it, each by its slot.
type liveness struct {
	slots []atomic.Uint32
	// overstored counts the bytes that recordings have stored in case they escape, rather than find out.
	overstored atomic.Int64
}

const (
	unknown uint32 = iota
	dead
	escapes
)

func (l *liveness) keep(slot int) { l.slots[slot].Store(escapes) }

// markEscapes marks each storage that must be stored. Beside those that are known to, these are
// the ones that were reachable the first time that a recording ended like this one.
func (p *planner) markEscapes(l *liveness) {
	asked := false
	for i := range p.slots {
		s := &p.slots[i]
		if !s.made || s.keep {
			continue
		}
		if !asked && l.slots[i].Load() == unknown {
			if asked = true; !p.postpone(l) {
				began := time.Now()
				p.learn(l)
				p.discount(began)
			}
		}
		s.keep = l.slots[i].Load() != dead && s.storage != nil && !p.has(s.value, symbolic|mapped)
	}
}

// learn lets go of the recording's own storages for one collection, and sees which survive it. The
// others' slots are left with no storage.
func (t *slotTable) learn(l *liveness) {
	weaks := make([]weak.Pointer[storage], len(t.slots))
	for i := range t.slots {
		if s := &t.slots[i]; s.made && !s.keep {
			weaks[i], s.storage = weak.Make(s.storage), nil
		}
	}
	goruntime.GC()
	for i := range t.slots {
		if s := &t.slots[i]; s.made && !s.keep {
			if s.storage = weaks[i].Value(); s.storage != nil {
				l.keep(i)
			} else {
				l.slots[i].CompareAndSwap(unknown, dead)
			}
		}
	}
}

// extend adds a zero element to a slice that only ever shrinks by being emptied. Unlike append, it writes
// nothing, and so passes no barrier of the collector.
func extend[T any](s *[]T) *T {
	at := len(*s)
	if at == cap(*s) {
		*s = slices.Grow(*s, 1)
	}
	*s = (*s)[:at+1]
	return &(*s)[at]
}

// emptied returns a slice's memory for reuse, holding on to nothing.
func emptied[T any](s []T) []T {
	clear(s)
	return s[:0]
}
