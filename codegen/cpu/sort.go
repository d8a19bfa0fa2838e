package cpu

import (
	"math"
	"math/bits"

	"github.com/gocompile/gocompile/codegen"
	"github.com/gocompile/gocompile/graph/kernel"
)

// A row of at least leastForDigits keys is sorted by digits, each of so many bits.
const leastForDigits, digitBits = 128, 8

// generateSort sorts each row by bottom-up merging, or from the lowest digit of its keys up. The scratch holds two
// arrays of (key, position) pairs of i64, each with a spare pair at its end that a merge may read but never takes.
func (t Target) generateSort(k *kernel.Kernel) Routine {
	const rowDim, keyDim = 0, 1
	return define(k, func(f *frame) {
		zero, n, perTask := f.Int(0), f.dims[keyDim], f.own(0)
		f.For(f.begin.Mul(perTask), f.dims[rowDim].Min(f.end.Mul(perTask)), 1, func(row value) {
			keys, order := f.operands[0].Move(rowDim, row), f.operands[1].Move(rowDim, row)
			from := f.Var(f.scratch.PointerTo(codegen.I64))
			into := f.Var(pairAt(from.Get(), n.Plus(1)))
			f.Loop(zero, n, 1, func(i value) {
				pair := pairAt(from.Get(), i)
				pair.Store(codegen.SortKey(keys.Move(keyDim, i).Load(codegen.Point)))
				pair.Skip(1).Store(i)
			})
			swap := func() {
				sorted := into.Get()
				into.Set(from.Get())
				from.Set(sorted)
			}
			f.IfElse(n.Lt(f.Int(leastForDigits)), func() {
				run := f.Var(f.Int(1))
				f.While(func() value { return run.Get().Lt(n) }, func() {
					doubled := run.Get().Times(2)
					f.ForBy(zero, n, doubled, func(first value) {
						f.merge(into.Get(), from.Get(), first, n.Min(first.Add(run.Get())), n.Min(first.Add(doubled)))
					})
					swap()
					run.Set(doubled)
				})
			}, func() {
				varies := f.Var(zero)
				f.Loop(zero, n, 1, func(i value) { varies.Set(varies.Get().Or(pairAt(from.Get(), i).Load().Xor(from.Get().Load()))) })
				f.Loop(zero, f.Int(64), digitBits, func(shift value) {
					f.If(varies.Get().Shr(shift).And(f.Int(1<<digitBits-1)).Ne(zero), func() {
						f.distribute(into.Get(), from.Get(), n, shift)
						swap()
					})
				})
			})
			f.Loop(zero, n, 1, func(i value) {
				order.Move(keyDim, i).Store(codegen.Point, pairAt(from.Get(), i).Skip(1).Load())
			})
		})
	})
}

func pairAt(pairs, i value) value { return pairs.At(i.Times(2)) }

// merge merges the sorted pairs [first, middle) and [middle, end), the former first among equals.
func (f *frame) merge(into, from, first, middle, end value) {
	left, right := f.Var(first), f.Var(middle)
	f.Loop(first, end, 1, func(i value) {
		l, r := left.Get(), right.Get()
		takeRight := l.Eq(middle).Or(r.Lt(end).And(pairAt(from, r).Load().Lt(pairAt(from, l).Load())))
		pairAt(into, i).Store(pairAt(from, takeRight.Select(r, l)).LoadVector(2, value{}))
		left.Set(l.Add(takeRight.Not().Convert(codegen.I64)))
		right.Set(r.Add(takeRight.Convert(codegen.I64)))
	})
}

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
	moves := n * (1 + bits.Len(uint(min(n, leastForDigits))))
	perTask := min(rows, max(1, taskElements/moves))
	return Binding{
		Block:   newBlock(c, perTask),
		Phases:  []Phase{{Tasks: divUp(rows, perTask), Cost: float64(perTask * moves * nanosecondsPerMove)}},
		Scratch: 2 * (n + 1) * pairSize,
	}
}
