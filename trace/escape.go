package trace

import (
	goruntime "runtime"
	"sync/atomic"
	"time"
	"weak"
)

// ending knows which of a recording's storages outlive it, each by the node that it was made with.
type ending struct{ fates []atomic.Uint32 }

const (
	unknown uint32 = iota
	dies
	lives
)

func (e *ending) keep(id int) { e.fates[id].Store(lives) }

// chooseSurvivors marks each storage that must be stored. Beside those that are known to, these are
// the ones that were reachable the first time that a recording ended like this one.
func (r *Recorder) chooseSurvivors(e *ending) {
	for i := range r.slots {
		if s := &r.slots[i]; s.made && !s.keep && e.fates[s.id].Load() == unknown {
			r.learn(e)
			break
		}
	}
	for i := range r.slots {
		if s := &r.slots[i]; s.made && s.storage != nil && e.fates[s.id].Load() == lives && !r.has(s.value, symbolic) {
			s.keep = true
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
	r.disownUnused()
	goruntime.GC()
	for i := range r.slots {
		if s := &r.slots[i]; s.made && !s.keep {
			if s.storage = weaks[i].Value(); s.storage != nil {
				e.keep(int(s.id))
			} else {
				e.fates[s.id].CompareAndSwap(unknown, dies)
			}
		}
	}
}

// disownUnused releases the filled storages that the recording made and never used.
func (r *Recorder) disownUnused() {
	for _, s := range r.born {
		if s.slot < 0 {
			s.owner.Store(nil)
		}
	}
	r.born = emptied(r.born)
}

// emptied returns a slice's memory for reuse, holding on to nothing.
func emptied[T any](s []T) []T {
	clear(s)
	return s[:0]
}
