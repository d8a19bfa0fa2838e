package cpu

import (
	"math/bits"

	"github.com/gocompile/gocompile/codegen"
	"github.com/gocompile/gocompile/graph/kernel"
)

// generateSort sorts each row by bottom-up merging. The scratch holds two arrays of (key, position)
// pairs of i64, each with a spare pair at its end that a merge may read but never takes.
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
			run := f.Var(f.Int(1))
			f.While(func() value { return run.Get().Lt(n) }, func() {
				source, merged, doubled := from.Get(), into.Get(), run.Get().Times(2)
				f.ForBy(zero, n, doubled, func(first value) {
					f.merge(merged, source, first, n.Min(first.Add(run.Get())), n.Min(first.Add(doubled)))
				})
				from.Set(merged)
				into.Set(source)
				run.Set(doubled)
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

func (t Target) bindSort(c kernel.Call) Binding {
	const pairSize, nanosecondsPerMove = 16, 3
	rows, n := c.Dims[0], c.Dims[1]
	moves := n * (1 + bits.Len(uint(n)))
	perTask := min(rows, max(1, taskElements/moves))
	return Binding{
		Block:   newBlock(c, perTask),
		Phases:  []Phase{{Tasks: divUp(rows, perTask), Cost: float64(perTask * moves * nanosecondsPerMove)}},
		Scratch: 2 * (n + 1) * pairSize,
	}
}
