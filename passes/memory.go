package passes

import (
	"slices"

	"github.com/gocompile/gocompile/graph/kernel"
)

// alignment is a cache line, and the widest vector.
const alignment = 64

// planMemory gives each scratch buffer an offset in its arena, which it holds from its first write to
// its last read.
//
//	a <- f(in0);  b <- g(a);  c <- h(b);  out0 <- k(c)    →    a at 0,  b after it,  c at 0 again
func planMemory(s *schedule) {
	s.arena, s.hostArena = planArena(s, kernel.Arena), planArena(s, kernel.HostArena)
}

func planArena(s *schedule, place kernel.Place) (size int) {
	lastUse := make([]int, len(s.buffers))
	s.accesses(func(at int, _ *group, o *operand) { lastUse[s.home(o.buffer)] = at })

	var a arena
	placed := make([]bool, len(s.buffers))
	expiring := make([][]kernel.BufferID, len(s.launches))
	now := 0
	s.accesses(func(at int, _ *group, o *operand) {
		for ; now < at; now++ {
			for _, id := range expiring[now] {
				a.release(span{s.buffers[id].At, s.buffers[id].bytes()})
			}
		}
		if id := s.home(o.buffer); s.buffers[id].Place == place && !placed[id] {
			placed[id] = true
			s.buffers[id].At = a.take(s.buffers[id].bytes())
			expiring[lastUse[id]] = append(expiring[lastUse[id]], id)
		}
	})
	return a.size
}

func (b buffer) bytes() int { return (b.Bytes + alignment - 1) / alignment * alignment }

// arena hands out ranges of bytes, from the smallest gap that fits.
type arena struct {
	size int
	gaps []span // in order, and never adjacent
}

type span struct{ start, size int }

func (s span) end() int { return s.start + s.size }

func (a *arena) take(size int) (start int) {
	best := -1
	for i, gap := range a.gaps {
		if gap.size >= size && (best < 0 || gap.size < a.gaps[best].size) {
			best = i
		}
	}
	if best < 0 {
		// Grow, starting from the gap at the end if there is one.
		a.release(span{a.size, size})
		best = len(a.gaps) - 1
		a.gaps[best].size = size
		a.size = a.gaps[best].end()
	}
	gap := a.gaps[best]
	if a.gaps[best] = (span{gap.start + size, gap.size - size}); gap.size == size {
		a.gaps = slices.Delete(a.gaps, best, best+1)
	}
	return gap.start
}

func (a *arena) release(s span) {
	i, _ := slices.BinarySearchFunc(a.gaps, s.start, func(gap span, start int) int { return gap.start - start })
	if i < len(a.gaps) && a.gaps[i].start == s.end() {
		s.size += a.gaps[i].size
		a.gaps = slices.Delete(a.gaps, i, i+1)
	}
	if i > 0 && a.gaps[i-1].end() == s.start {
		a.gaps[i-1].size += s.size
	} else {
		a.gaps = slices.Insert(a.gaps, i, s)
	}
}
