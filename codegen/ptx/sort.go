package ptx

import (
	"math"

	"github.com/gocompile/gocompile/codegen"
	"github.com/gocompile/gocompile/graph/kernel"
)

// Sorting, but for what sort_counting.go takes, is by bottom-up merging of (key, position) pairs of i64.
// Each pair finds its own place in a merge, by a binary search of the other run. A first grid sorts tiles in shared
// memory, several short rows to a tile. Longer rows then take a grid for each doubling of their runs, through the workspace.

// The dimensions of Sort and Scan, and their operands.
const (
	acrossDim, alongDim   = 0, 1
	inOperand, outOperand = 0, 1
)

const (
	sortTile  = 1024
	pairBytes = 16
)

// keyRange is the lowest and the highest key. One outside it counts as the nearer end.
type keyRange [2]int

var anyKey = keyRange{math.MinInt64, math.MaxInt64}

// keyRange reads one, and returns the function that clamps to it.
func (r *reader) keyRange() func(key codegen.Value) codegen.Value {
	low, high := r.int(), r.int()
	return func(key codegen.Value) codegen.Value { return key.Clamp(low, high) }
}

func (b *binder) sort(c kernel.Call, within keyRange) {
	if suitsCounting(c) {
		b.countingSort(c, within)
		return
	}
	k, rows, n := c.Kernel, c.Dims[acrossDim], c.Dims[alongDim]
	run, pairs := min(sortTile, ceilPowerOfTwo(n)), [2]Location{locationOf(c, outOperand)}
	for i := 0; n > run && i < len(pairs); i++ {
		pairs[i] = b.reserve(rows * n * pairBytes)
	}
	// Both entries take the range, the length of the runs that they leave, the blocks of a row, where the pairs go, and the call.
	arguments := func(blocksPerRow int) (table Table) {
		table.putInts(within[0], within[1], run)
		table.putDivisor(blocksPerRow)
		table.putPointer(pairs[0])
		table.putCall(c)
		return table
	}
	tiles := Code{Symbol: symbol("sort", k, 0), Threads: loopThreads, SharedBytes: 2 * sortTile * pairBytes, body: func(t *thread) { newSorter(t, k).sortTile() }}
	b.launch(tiles, ceilDiv(rows, sortTile/run)*ceilDiv(n, run), arguments(ceilDiv(n, run)), c)

	merges := Code{Symbol: symbol("sort_merge", k, 0), Threads: loopThreads, body: func(t *thread) { newSorter(t, k).merge() }}
	for run < n {
		run, pairs[0], pairs[1] = 2*run, pairs[1], pairs[0]
		table := arguments(ceilDiv(n, loopThreads))
		table.putPointer(pairs[1])
		b.launch(merges, rows*ceilDiv(n, loopThreads), table, c)
	}
}

// sorter emits a block of either grid.
type sorter struct {
	*thread
	rest      *reader
	origin    *site
	clamp     func(key codegen.Value) codegen.Value
	run, n    codegen.Value
	row, part codegen.Value // the block's row, or group of short rows, and its part of that; i64 like the others
	pairs     codegen.Value // for the next grid
}

func newSorter(t *thread, k *kernel.Kernel) sorter {
	s := sorter{thread: t, rest: t.args()}
	s.clamp, s.run = s.rest.keyRange(), s.rest.int()
	row, part := s.rest.divisor().divide(t.block())
	s.row, s.part = row.Convert(codegen.I64), part.Convert(codegen.I64)
	s.pairs, s.origin = s.rest.pointer(codegen.I64), s.rest.site(k)
	s.n = s.origin.size(alongDim)
	return s
}

type pair struct{ key, position codegen.Value }

func pairAt(pairs, i codegen.Value) codegen.Value { return pairs.At(i.Convert(codegen.I64).Times(2)) }
func loadPair(at codegen.Value) pair              { return pair{at.Load(), at.Skip(1).Load()} }

func (p pair) store(at codegen.Value) {
	at.Store(p.key)
	at.Skip(1).Store(p.position)
}

// deliver writes a pair to its place in a row: as a result if runs are now whole rows, or else for the next grid.
func (s sorter) deliver(p pair, row, place codegen.Value) {
	s.IfElse(s.run.Ge(s.n), func() {
		s.origin.at(acrossDim, row).at(alongDim, place).store(outOperand, []codegen.Value{p.position})
	}, func() { p.store(pairAt(s.pairs, row.Mul(s.n).Add(place))) })
}

// sortTile sorts a tile, which is cut into segments of one run each.
func (s sorter) sortTile() {
	run, first := s.run.Convert(codegen.I32), s.part.Mul(s.run)
	segments, length := s.i32(sortTile).Div(run).Convert(codegen.I64), s.run.Min(s.n.Sub(first)).Convert(codegen.I32)
	firstRow := s.row.Mul(segments)
	slots := segments.Min(s.origin.size(acrossDim).Sub(firstRow)).Convert(codegen.I32).Mul(run)
	forPairs := func(visit func(segment, i codegen.Value)) {
		s.ForBy(s.index(), slots, s.i32(loopThreads), func(slot codegen.Value) {
			i := slot.And(run.Plus(-1))
			s.If(i.Lt(length), func() { visit(slot.Sub(i), i) })
		})
	}
	rowOf := func(segment codegen.Value) codegen.Value { return firstRow.Add(segment.Div(run).Convert(codegen.I64)) }
	side := s.Var(s.i32(0)) // of two buffers, as a number of pairs
	shared := func(at codegen.Value) codegen.Value {
		return s.SharedMemory().Add(at.Times(pairBytes)).In(codegen.Shared, codegen.I64)
	}

	forPairs(func(segment, i codegen.Value) {
		position := first.Add(i.Convert(codegen.I64))
		key := s.origin.at(acrossDim, rowOf(segment)).at(alongDim, position).load(inOperand)[0]
		pair{s.clamp(codegen.SortKey(key)), position}.store(shared(segment.Add(i)))
	})
	sorted := s.Var(s.i32(1))
	s.While(func() codegen.Value { return sorted.Get().Lt(length) }, func() {
		from, into := side.Get(), side.Get().Xor(s.i32(sortTile))
		s.sync()
		forPairs(func(segment, i codegen.Value) {
			p, place := s.merged(shared(from.Add(segment)), i, sorted.Get(), length)
			p.store(shared(into.Add(segment).Add(place)))
		})
		side.Set(into)
		sorted.Set(sorted.Get().Times(2))
	})
	s.sync()
	forPairs(func(segment, i codegen.Value) {
		s.deliver(loadPair(shared(side.Get().Add(segment).Add(i))), rowOf(segment), first.Add(i.Convert(codegen.I64)))
	})
}

// merge doubles the runs of the last grid.
func (s sorter) merge() {
	i := s.part.Times(loopThreads).Add(s.index().Convert(codegen.I64))
	s.If(i.Lt(s.n), func() {
		p, place := s.merged(pairAt(s.rest.pointer(codegen.I64), s.row.Mul(s.n)), i, s.run.Shr(s.Int(1)), s.n)
		s.deliver(p, s.row, place)
	})
}

// merged returns pair i of n, and its place once each two of their runs are merged, the former first among equals.
func (t *thread) merged(pairs, i, run, n codegen.Value) (p pair, place codegen.Value) {
	p = loadPair(pairAt(pairs, i))
	own := i.And(run.Neg())
	other := own.Xor(run)
	passed := t.search(n.Sub(other).Min(run), func(j codegen.Value) codegen.Value {
		key := pairAt(pairs, other.Add(j)).Load()
		return key.Lt(p.key).Or(key.Eq(p.key).And(other.Lt(own)))
	})
	return p, i.Sub(own.And(run)).Add(passed)
}

// search returns for how many of the numbers from 0 to n a condition holds, given that those come first.
func (t *thread) search(n codegen.Value, holds func(i codegen.Value) codegen.Value) codegen.Value {
	low, high := t.Var(n.Const(0)), t.Var(n)
	t.While(func() codegen.Value { return low.Get().Lt(high.Get()) }, func() {
		middle := low.Get().Add(high.Get()).Shr(n.Const(1))
		below := holds(middle)
		low.Set(below.Select(middle.Plus(1), low.Get()))
		high.Set(below.Select(high.Get(), middle))
	})
	return low.Get()
}
