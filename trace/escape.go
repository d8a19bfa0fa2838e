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
	// Another goroutine may look at such a storage's other fields only once it has seen no recorder.
	recorder atomic.Pointer[Recorder]
	ending   *ending // nil if the recording failed
}

func (r *Recorder) ownOrigin() *origin {
	if r.origin == nil {
		r.origin = &origin{}
		r.origin.recorder.Store(r)
	}
	return r.origin
}

// owner returns the recording that made s, until that ends.
func (s *storage) owner() *Recorder {
	if s.origin == nil {
		return nil
	}
	return s.origin.recorder.Load()
}

// explainLoss says why a storage has no value though its recording has ended.
func (o *origin) explainLoss(s *storage) string {
	if o.ending == nil {
		return "the tensor was made by a compiled call that failed, and has no value"
	}
	o.ending.keep(int(s.slot))
	return "the tensor was made inside a compiled call that did not expect it to be used later, so it was never stored; " +
		"return it from the function, or call Keep on it there (from now on it is kept)"
}

// ending knows which of a recording's storages outlive it, each by its slot.
type ending struct{ fates []atomic.Uint32 }

const (
	unknown uint32 = iota
	dies
	lives
)

func (e *ending) keep(slot int) { e.fates[slot].Store(lives) }

// chooseSurvivors marks each storage that must be stored. Beside those that are known to, these are
// the ones that were reachable the first time that a recording ended like this one.
func (r *Recorder) chooseSurvivors(e *ending) {
	for i := range r.slots {
		if s := &r.slots[i]; s.made && !s.keep {
			if e.fates[i].Load() == unknown {
				r.learn(e)
				r.chooseSurvivors(e)
				return
			}
			s.keep = e.fates[i].Load() == lives && s.storage != nil && !r.has(s.value, symbolic)
		}
	}
}

// learn lets go of the recording's own storages for one collection, and sees which survive it. The
// others' slots are left with no storage.
func (r *Recorder) learn(e *ending) {
	defer r.discount(time.Now())
	weaks := make([]weak.Pointer[storage], len(r.slots))
	for i := range r.slots {
		if s := &r.slots[i]; s.made && !s.keep {
			weaks[i], s.storage = weak.Make(s.storage), nil
		}
	}
	goruntime.GC()
	for i := range r.slots {
		if s := &r.slots[i]; s.made && !s.keep {
			if s.storage = weaks[i].Value(); s.storage != nil {
				e.keep(i)
			} else {
				e.fates[i].CompareAndSwap(unknown, dies)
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
