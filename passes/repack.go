package passes

import (
	"cmp"
	"slices"

	"github.com/gocompile/gocompile/graph/kernel"
)

// repack lays the arena out afresh, with the largest buffers first, and keeps that layout if it is smaller. It leaves
// fewer gaps than planMemory, but takes time by the square of the buffers, so without a budget it needs a large arena to repay that.
//
//	a at 0,  b after it,  a dies,  a larger c after b    →    c at 0,  a at 0 before that,  b after c
func repack(s *schedule) {
	type lease struct {
		span
		id          kernel.BufferID
		first, last int // launches
	}
	var leases []*lease
	byID := make([]*lease, len(s.buffers))
	s.accesses(func(at int, _ *group, o *operand) {
		if id := s.home(o.buffer); byID[id] != nil {
			byID[id].last = at
		} else if s.buffers[id].Place == kernel.Arena {
			byID[id] = &lease{span{0, s.buffers[id].bytes()}, id, at, at}
			leases = append(leases, byID[id])
		}
	})
	const bytesForEachPair = 256
	if !s.budgeted && len(leases)*len(leases)*bytesForEachPair > s.arena {
		return
	}
	slices.SortStableFunc(leases, func(a, b *lease) int { return cmp.Or(b.size-a.size, b.last-a.last) })

	var placed []lease // by their starts
	size := 0
	for _, l := range leases {
		at := 0
		for ; at < len(placed) && placed[at].start < l.end(); at++ {
			if other := &placed[at]; other.first <= l.last && l.first <= other.last {
				l.start = max(l.start, other.end())
			}
		}
		at, _ = slices.BinarySearchFunc(placed[:at], l.start, func(other lease, start int) int { return other.start - start })
		placed, size = slices.Insert(placed, at, *l), max(size, l.end())
	}
	if size < s.arena {
		for _, l := range placed {
			s.buffers[l.id].At = l.start
		}
		s.arena = size
	}
}
