package ptx

import (
	"github.com/gocompile/gocompile/codegen"
	"github.com/gocompile/gocompile/graph"
)

// The blocks of a persistent product take their tiles from a counter, so that one which starts late, because a
// collective holds its multiprocessor, leaves its share to the others. A block's producer claims each tile,
// and passes it to the other warps through a queue in shared memory.

// putCounters puts two counters on a line of their own: the tiles claimed, and the blocks that have ended.
// Every launch leaves them at zero.
func (t *Table) putCounters() {
	end := (ceilDiv(len(t.Words), mapWords) + 1) * mapWords
	t.Words = append(t.Words, make([]int64, end-len(t.Words))...)
}

// counters returns the address of the first of those that [Table.putCounters] put.
func (r *reader) counters() codegen.Value { return r.tensorMap().address }

// claimTiles has one thread visit the tiles that its block gets. Each claim is under way during the visit before.
func (t *thread) claimTiles(p product, columns int, counters codegen.Value, visit func(tile)) {
	// count returns a counter's value, and moves it on, from last to zero.
	count := func(address, last codegen.Value) codegen.Value {
		return t.Asm(codegen.Asm{
			Text: "atom.global.inc.u32 $0, [$1], $2;", Results: []codegen.Elem{codegen.I32}, Args: []codegen.Value{address, last},
		})[0]
	}
	number := t.Var(t.block())
	t.walkTiles(p, columns, codegen.I32, func(at tile) codegen.Value {
		before, claimed := number.Get(), count(counters, t.i32(-1))
		visit(at)
		number.Set(claimed.Add(t.blocks()))
		return number.Get().Sub(before)
	})
	last := t.blocks().Plus(-1)
	t.If(count(counters.Plus(8), last).Eq(last), func() { counters.In(codegen.Global, codegen.I32).Store(t.i32(0)) })
}

// ring is a thread's place in a ring of buffers that some threads fill and some warps empty. Each buffer has a
// barrier that it is full, and one that it is empty.
type ring struct {
	*thread
	full, empty mbarrier
	size        int
	slot, phase *codegen.Var // the phase is the parity of the lap
}

// ringBarrierBytes is what the barriers of one buffer take.
const ringBarrierBytes = 16

// ring returns the start of the ring whose barriers are at an address.
func (t *thread) ring(barriers codegen.Value, size int) ring {
	return ring{t, mbarrier{barriers}, mbarrier{barriers.Plus(8 * size)}, size, t.Var(t.i32(0)), t.Var(t.i32(0))}
}

// init is for one thread. The counts are of the arrivals that fill a buffer, and that empty it.
func (r ring) init(fillers, emptiers int) {
	for i := range r.size {
		r.full.at(r.i32(i)).init(fillers)
		r.empty.at(r.i32(i)).init(emptiers)
	}
}

func (r ring) awaitFull()  { r.full.at(r.slot.Get()).wait(r.phase.Get()) }
func (r ring) awaitEmpty() { r.empty.at(r.slot.Get()).wait(r.phase.Get().Xor(r.i32(1))) }

func (r ring) advance() {
	wraps := r.slot.Get().Eq(r.i32(r.size - 1))
	r.slot.Set(wraps.Select(r.i32(0), r.slot.Get().Plus(1)))
	r.phase.Set(r.phase.Get().Xor(wraps.Convert(codegen.I32)))
}

// signal arrives at a barrier once for the warp.
func (t *thread) signal(b mbarrier) { t.If(t.index().And(t.i32(warpSize-1)).Eq(t.i32(0)), b.arrive) }

// A queue's slot holds a tile as i32. One with no rows ends the queue.
const (
	queueSlots = 4
	slotWords  = 5 + graph.MaxRank + 1 // even, for the barriers after
	queueBytes = queueSlots * (4*slotWords + ringBarrierBytes)
)

// tileQueue is a ring of tiles, with the given dimensions of a batch.
type tileQueue struct {
	ring
	slots     codegen.Value
	batchDims int
}

func (t *thread) tileQueue(address codegen.Value, batchDims int) tileQueue {
	return tileQueue{t.ring(address.Plus(queueSlots*4*slotWords), queueSlots), address, batchDims}
}

func (q tileQueue) word(i int) codegen.Value {
	return q.slots.Add(q.slot.Get().Times(4*slotWords)).In(codegen.Shared, codegen.I32).Skip(i)
}

func (q tileQueue) put(words ...codegen.Value) {
	q.awaitEmpty()
	for i, x := range words {
		q.word(i).Store(x)
	}
	q.full.at(q.slot.Get()).arrive()
	q.advance()
}

func (q tileQueue) push(at tile) {
	q.put(append([]codegen.Value{at.rowEnd, at.row, at.column, at.depth, at.depthEnd}, at.batch...)...)
}

func (q tileQueue) close() { q.put(q.i32(0)) }

// forEach has a whole warp visit the tiles, until the queue is closed.
func (q tileQueue) forEach(visit func(tile)) {
	q.Do(func() codegen.Value {
		q.awaitFull()
		word := func(i int) codegen.Value { return uniform(q.word(i).Load()) }
		rowEnd := word(0)
		more := rowEnd.Ne(q.i32(0))
		q.If(more, func() {
			at := tile{rowEnd: rowEnd, row: word(1), column: word(2), depth: word(3), depthEnd: word(4)}
			for d := range q.batchDims {
				at.batch = append(at.batch, word(5+d))
			}
			q.syncWarp()
			q.signal(q.empty.at(q.slot.Get()))
			q.advance()
			visit(at)
		})
		return more
	})
}
