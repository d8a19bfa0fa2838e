package ptx

import (
	"slices"

	"github.com/gocompile/gocompile/codegen"
)

// team is the threads of a block that share a row: a power of two of them, whose indices differ only in
// the sizeBits bits from lowBit up. All values are i32.
type team struct {
	*thread
	lowBit, sizeBits codegen.Value
	member           codegen.Value
	spread           bool // it has the highest bits rather than the lowest
}

func (t *thread) team(sizeBits codegen.Value, spread bool) team {
	m := team{thread: t, lowBit: t.i32(0), sizeBits: sizeBits, spread: spread}
	if spread {
		m.lowBit = m.teamBits()
	}
	m.member = t.index().Shr(m.lowBit).And(m.size().Plus(-1))
	return m
}

func (m team) size() codegen.Value { return m.i32(1).Shl(m.sizeBits) }

// teamBits returns log2 of the teams in a block.
func (m team) teamBits() codegen.Value { return m.i32(ceilLog2(loopThreads)).Sub(m.sizeBits) }

// number returns the team's number among those of consecutive blocks.
func (m team) number(block codegen.Value) codegen.Value {
	within := m.index().Shr(m.sizeBits)
	if m.spread {
		within = m.index().Sub(m.member.Shl(m.lowBit))
	}
	return block.Shl(m.teamBits()).Add(within)
}

// spansWarps reports whether the members are in several warps.
func (m team) spansWarps() codegen.Value {
	return m.sizeBits.Gt(m.i32(0)).And(m.lowBit.Add(m.sizeBits).Gt(m.i32(ceilLog2(warpSize))))
}

// needed reports whether the thread must stay, to work or to meet others at shuffles and barriers. The
// teams that have work come first.
func (m team) needed(hasWork codegen.Value) codegen.Value { return uniform(hasWork).Or(m.spansWarps()) }

// Warps exchange totals through a few slots of shared memory for each thread.
const (
	exchangeSlots   = 4
	teamSharedBytes = exchangeSlots * loopThreads * 8
)

// combine leaves every member with the totals of them all.
func (m team) combine(totals []total) {
	if len(totals) == 0 {
		return
	}
	low := m.i32(1).Shl(m.lowBit)
	end := low.Shl(m.sizeBits)
	bit := m.Var(low)
	m.While(func() codegen.Value { return bit.Get().Lt(end.Min(m.i32(warpSize))) }, func() {
		for _, total := range totals {
			total.add(shuffle(total.Get(), "shfl.sync.bfly.b32 $0, $1, $2, 31, -1;", bit.Get()))
		}
		bit.Set(bit.Get().Times(2))
	})
	m.If(m.spansWarps(), func() {
		step := low.Max(m.i32(warpSize))
		first := m.index().Sub(m.index().And(end.Sub(step)))
		for some := range slices.Chunk(totals, exchangeSlots) {
			slot := func(i int, thread codegen.Value) codegen.Value {
				return m.SharedMemory().Add(thread.Plus(i*loopThreads).Times(8)).In(codegen.Shared, some[i].Get().Elem)
			}
			for i, total := range some {
				slot(i, m.index()).Store(total.Get())
			}
			m.sync()
			for i, total := range some {
				total.Set(slot(i, first).Load())
			}
			m.ForBy(step, end, step, func(distance codegen.Value) {
				for i, total := range some {
					total.add(slot(i, first.Add(distance)).Load())
				}
			})
			m.sync()
		}
	})
}
