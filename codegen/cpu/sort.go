package cpu

import (
	"math"

	"github.com/gocompile/gocompile/codegen"
	"github.com/gocompile/gocompile/graph/kernel"
)

const digitBits = 8

// mostRanked is the longest row that is sorted by comparing all pairs of its keys, in vectors.
func (t Target) mostRanked() int { return max(128, 16*t.Lanes) }

func (t Target) generateSort(k *kernel.Kernel) Routine {
	const rowDim, keyDim = 0, 1
	return define(k, func(f *frame) {
		n, perTask := f.dims[keyDim], f.own(0)
		f.For(f.begin.Mul(perTask), f.dims[rowDim].Min(f.end.Mul(perTask)), 1, func(row value) {
			keys, order := f.operands[0].Move(rowDim, row), f.operands[1].Move(rowDim, row)
			key := func(i value) value { return codegen.SortKey(keys.Move(keyDim, i).Load(codegen.Point)) }
			place := func(rank, i value) { order.Move(keyDim, rank).Store(codegen.Point, i) }
			f.IfElse(n.Le(f.Int(t.mostRanked())), func() { f.sortByRanks(n, t.Lanes, key, place) }, func() { f.sortByDigits(n, key, place) })
		})
	})
}

// sortByRanks counts, for a vector of keys at a time, those that come before each. The scratch holds the keys,
// padded to whole vectors.
func (f *frame) sortByRanks(n value, lanes int, key func(i value) value, place func(rank, i value)) {
	zero, keys, counted := f.Int(0), f.scratch.PointerTo(codegen.I64), f.Stack(codegen.I64, lanes)
	f.Loop(zero, n, 1, func(i value) { keys.At(i).Store(key(i)) })
	f.Loop(zero, n, lanes, func(first value) {
		own, end, ranks := keys.At(first).LoadVector(lanes, value{}), n.Min(first.Plus(lanes)), f.Var(zero.Splat(lanes))
		count := func(begin, end value, precedes func(j, other value) value) {
			f.For(begin, end, 1, func(j value) {
				ranks.Set(precedes(j, keys.At(j).Load().Splat(lanes)).Select(ranks.Get().Plus(1), ranks.Get()))
			})
		}
		count(zero, first, func(_, other value) value { return other.Le(own) })
		count(first, end, func(j, other value) value {
			return j.Sub(first).Splat(lanes).Lt(f.LaneNumbers(codegen.I64, lanes)).And(other.Eq(own)).Or(other.Lt(own))
		})
		count(end, n, func(_, other value) value { return other.Lt(own) })
		counted.Store(ranks.Get())
		f.Loop(first, end, 1, func(i value) { place(counted.At(i.Sub(first)).Load(), i) })
	})
}

// sortByDigits goes from the lowest digit of the keys up. The scratch holds two arrays of (key, position) pairs of i64.
func (f *frame) sortByDigits(n value, key func(i value) value, place func(rank, i value)) {
	zero, from := f.Int(0), f.Var(f.scratch.PointerTo(codegen.I64))
	into, varies := f.Var(pairAt(from.Get(), n)), f.Var(zero)
	f.Loop(zero, n, 1, func(i value) {
		pair := pairAt(from.Get(), i)
		pair.Store(key(i))
		pair.Skip(1).Store(i)
		varies.Set(varies.Get().Or(pair.Load().Xor(from.Get().Load())))
	})
	f.Loop(zero, f.Int(64), digitBits, func(shift value) {
		f.If(varies.Get().Shr(shift).And(f.Int(1<<digitBits-1)).Ne(zero), func() {
			sorted := into.Get()
			f.distribute(sorted, from.Get(), n, shift)
			into.Set(from.Get())
			from.Set(sorted)
		})
	})
	f.Loop(zero, n, 1, func(i value) { place(i, pairAt(from.Get(), i).Skip(1).Load()) })
}

func pairAt(pairs, i value) value { return pairs.At(i.Times(2)) }

// distribute orders n pairs by one digit of their keys, and keeps the order of equals.
func (f *frame) distribute(into, from, n, shift value) {
	zero, digits, places := f.Int(0), f.Int(1<<digitBits), f.Stack(codegen.I64, 1<<digitBits)
	take := func(i value) value {
		unsigned := pairAt(from, i).Load().Xor(f.Int(math.MinInt64))
		next := places.At(unsigned.Shr(shift).And(digits.Plus(-1)))
		place := next.Load()
		next.Store(place.Plus(1))
		return place
	}
	f.Loop(zero, digits, 1, func(digit value) { places.At(digit).Store(zero) })
	f.Loop(zero, n, 1, func(i value) { take(i) })
	before := f.Var(zero)
	f.Loop(zero, digits, 1, func(digit value) {
		count := places.At(digit).Load()
		places.At(digit).Store(before.Get())
		before.Set(before.Get().Add(count))
	})
	f.Loop(zero, n, 1, func(i value) { pairAt(into, take(i)).Store(pairAt(from, i).LoadVector(2, value{})) })
}

func (t Target) bindSort(c kernel.Call) Binding {
	const pairSize, nanosecondsPerMove = 16, 3
	rows, n := c.Dims[0], c.Dims[1]
	moves := n * (1 + min(n/(2*t.Lanes), 8))
	perTask := min(rows, max(1, taskElements/moves))
	return Binding{
		Block:   newBlock(c, perTask),
		Phases:  []Phase{{Tasks: divUp(rows, perTask), Cost: float64(perTask * moves * nanosecondsPerMove)}},
		Scratch: 2 * max(n, t.Lanes) * pairSize,
	}
}
