package machine

import (
	"fmt"
	"math"
	"slices"
)

// warp is 32 threads, which run together where they can.
type warp struct {
	block     *block
	index     int
	live      uint32 // the lanes that have not exited
	strands   []strand
	at        *instruction // the one that is running
	until     func() bool  // set by an action after which its lanes must wait
	turns     int          // backward branches taken
	registers []register
	carry     uint32 // the flag of each lane
	local     localMemory

	knowledge
	copier       agent // of its cp.async
	copies, bulk copyGroups
	productGroups
	registerLimit int
}

// strand is some lanes of a warp that are at the same instruction.
type strand struct {
	pc     int
	mask   uint32
	until  func() bool // polled until it ends the instruction before pc and returns true; or nil
	lonely bool        // the instruction at pc needs lanes that are elsewhere
}

const (
	// A warp gives way after so many backward branches, since it may be spinning for another.
	turnsPerSlice = 1 << 12
	// It is taken to be in an endless loop after so many.
	maxTurns = 1 << 25
)

func (w *warp) fail(lane int, format string, args ...any) {
	b := w.block
	panic(fault{fmt.Errorf("PTX line %d, block %s, thread %s: %s: %s", w.at.line,
		position(b.index, b.blocks), position(w.index*warpSize+lane, b.threads), w.at.name, fmt.Sprintf(format, args...))})
}

func position(index int, sizes [3]int) string {
	if sizes[1]*sizes[2] == 1 {
		return fmt.Sprint(index)
	}
	return fmt.Sprintf("(%d,%d,%d)", coordinate(index, &sizes, 0), coordinate(index, &sizes, 1), coordinate(index, &sizes, 2))
}

// run goes on until all lanes must wait or the warp gives way, and reports whether any moved.
func (w *warp) run() (moved bool) {
	code := w.block.code
	for slice := w.turns / turnsPerSlice; slice == w.turns/turnsPerSlice; moved = true {
		best, horizon := -1, math.MaxInt
		for i := range w.strands {
			s := &w.strands[i]
			if s.until != nil {
				if w.at = &code[s.pc-1]; !s.until() {
					continue
				}
				s.until, moved = nil, true
			}
			if s.lonely {
				continue
			}
			if best < 0 {
				best = i
			} else if rank, lowest := code[s.pc].rank, code[w.strands[best].pc].rank; rank < lowest {
				best, horizon = i, lowest
			} else {
				horizon = min(horizon, rank)
			}
		}
		if best < 0 {
			break
		}
		s := w.strands[best]
		w.strands = slices.Delete(w.strands, best, best+1)
		w.follow(s.pc, s.mask, horizon)
	}
	return moved
}

// follow runs lanes until they wait, part, exit, or reach the rank at which others are ready.
func (w *warp) follow(pc int, mask uint32, horizon int) {
	code := w.block.code
	for {
		in := &code[pc]
		if in.rank >= horizon {
			w.park(strand{pc: pc, mask: mask})
			return
		}
		w.at = in
		active := mask
		if in.guard != nil {
			holds, poison := w.test(*in.guard)
			if poison&mask != 0 {
				w.failPoison(in.guard.operand, poison&mask)
			}
			if active &= holds; active == 0 {
				pc++
				continue
			}
		}
		if in.action == nil {
			if active != mask {
				w.park(strand{pc: pc + 1, mask: mask &^ active})
			}
			if in.target == exited {
				w.exit(active)
				return
			}
			if pc = in.target; code[pc].rank <= in.rank && w.turn(active) || active != mask {
				w.park(strand{pc: pc, mask: active})
				return
			}
			continue
		}
		if (in.aligned || in.members != nil) && !w.converged(mask, active) {
			w.park(strand{pc: pc, mask: mask, lonely: true})
			return
		}
		if w.ended != w.issued && !in.lenient {
			w.checkNotInFlight(active)
		}
		in.action(w, active)
		if pc++; w.until != nil {
			w.park(strand{pc: pc, mask: mask, until: w.until})
			w.until = nil
			return
		}
	}
}

// turn counts a backward branch, and reports whether the warp should give way.
func (w *warp) turn(mask uint32) bool {
	if w.turns++; w.turns > maxTurns {
		w.fail(first(mask), "deadlock: still looping after %d turns", maxTurns)
	}
	return w.turns%turnsPerSlice == 0
}

// park sets lanes aside, with any others that are at the same instruction.
func (w *warp) park(s strand) {
	for i := range w.strands {
		if other := &w.strands[i]; other.pc == s.pc && other.until == nil && s.until == nil {
			other.mask, other.lonely = other.mask|s.mask, false
			return
		}
	}
	w.strands = append(w.strands, s)
}

func (w *warp) exit(mask uint32) {
	w.live &^= mask
	for i := range w.strands {
		w.strands[i].lonely = false
	}
	if w.live == 0 {
		w.block.retire()
	}
}

// converged reports whether all the lanes that must execute the instruction together are at it.
func (w *warp) converged(here, active uint32) bool {
	needed := w.live
	if w.at.members != nil {
		members := w.defined(*w.at.members, active)
		if needed = uint32(members[0]); w.at.members.constant == nil || active&^needed != 0 {
			needed = 0
			for lane := range each(active) {
				if members[lane]>>lane&1 == 0 {
					w.fail(lane, "divergent: the thread is not in its own member mask, %#x", uint32(members[lane]))
				}
				needed |= uint32(members[lane])
			}
		}
		needed &= w.live
	}
	if skipping := needed & here &^ active; skipping != 0 {
		w.fail(first(skipping), "divergent: the thread's guard is false, and others of its warp need it to take part")
	}
	return needed&^here == 0
}
