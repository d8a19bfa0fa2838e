package ptx

import (
	"github.com/gocompile/gocompile/codegen"
	"github.com/gocompile/gocompile/graph/kernel"
)

// One block sorts a row of integers, by a stable counting sort on each byte in which they differ, the lowest
// first. So tokens take one pass to sort by expert, and two by position. Each warp has a stretch of the order so
// far. A pass counts each warp's digits, turns the counts into places, and moves each position to its place.

const (
	countingThreads = 1024
	countingWarps   = countingThreads / warpSize
	digitBits       = 8
	digits          = 1 << digitBits
	longestCounted  = 1 << 14 // two orders of it, as i16, fit in any generation's shared memory

	// Shared memory holds an i64 for each warp, an i32 for each warp and digit, and the two orders.
	countsOffset = 8 * countingWarps
	ordersOffset = countsOffset + 4*countingWarps*digits
	orderBytes   = 2 * longestCounted
)

// suitsCounting reports whether merging would take a Sort several grids, and counting one.
func suitsCounting(c kernel.Call) bool {
	n := c.Dims[alongDim]
	return !c.Kernel.Operands[inOperand].DType.IsFloat() && n > sortTile && n <= longestCounted
}

func (b *binder) countingSort(c kernel.Call, within keyRange) {
	var table Table
	table.putInts(within[:]...)
	table.putCall(c)
	b.launch(Code{
		Symbol: symbol("sort_counting", c.Kernel, 0), Threads: countingThreads, SharedBytes: ordersOffset + 2*orderBytes,
		body: func(t *thread) { newCounter(t, c.Kernel).sort() },
	}, c.Dims[acrossDim], table, c)
}

// counter emits a block of the counting sort. Its indices are i32.
type counter struct {
	*thread
	clamp         func(key codegen.Value) codegen.Value
	row           *site
	n, warp, lane codegen.Value
}

func newCounter(t *thread, k *kernel.Kernel) counter {
	args := t.args()
	c := counter{thread: t, clamp: args.keyRange(), warp: t.index().Shr(t.i32(5)), lane: t.index().And(t.i32(warpSize - 1))}
	c.row = args.site(k).at(acrossDim, t.block().Convert(codegen.I64))
	c.n = c.row.size(alongDim).Convert(codegen.I32)
	return c
}

// key returns one whose order as an unsigned number is that of the element.
func (c counter) key(position codegen.Value) codegen.Value {
	element := c.row.at(alongDim, position.Convert(codegen.I64)).load(inOperand)[0]
	return c.clamp(codegen.SortKey(element)).Xor(c.Int(-1 << 63))
}

func (c counter) exchange(warp codegen.Value, e codegen.Elem) codegen.Value {
	return c.SharedMemory().Add(warp.Times(8)).In(codegen.Shared, e)
}

// count returns the address of one.
func (c counter) count(warp, digit codegen.Value) codegen.Value {
	return c.SharedMemory().Plus(countsOffset).Add(warp.Times(digits).Add(digit).Times(4))
}

// position points into the order that starts at an offset.
func (c counter) position(order, i codegen.Value) codegen.Value {
	return c.SharedMemory().Plus(ordersOffset).Add(order).Add(i.Times(2)).In(codegen.Shared, codegen.I16)
}

func (c counter) sort() {
	order, first, differing := c.Var(c.i32(0)), c.key(c.i32(0)), c.Var(c.Int(0))
	c.forRange(c.index(), c.n, countingThreads, func(i codegen.Value) {
		c.position(order.Get(), i).Store(i.Convert(codegen.I16))
		differing.Set(differing.Get().Or(c.key(i).Xor(first)))
	})
	inWarp := c.across(warpSize, differing.Get(), codegen.Value.Or)
	c.If(c.lane.Eq(c.i32(0)), func() { c.exchange(c.warp, codegen.I64).Store(inWarp) })
	c.sync()
	inRow := c.across(warpSize, c.exchange(c.lane, codegen.I64).Load(), codegen.Value.Or)

	c.For(c.Int(0), c.Int(64), digitBits, func(shift codegen.Value) {
		digitOf := func(key codegen.Value) codegen.Value {
			return key.Shr(shift).Convert(codegen.I32).And(c.i32(digits - 1))
		}
		c.If(digitOf(inRow).Ne(c.i32(0)), func() {
			c.pass(order.Get(), digitOf)
			order.Set(order.Get().Xor(c.i32(orderBytes)))
		})
	})
	c.forRange(c.index(), c.n, countingThreads, func(i codegen.Value) {
		c.row.at(alongDim, i.Convert(codegen.I64)).store(outOperand, []codegen.Value{c.position(order.Get(), i).Load().Convert(codegen.I64)})
	})
}

// pass fills the other order with this one, sorted by a digit.
func (c counter) pass(order codegen.Value, digitOf func(key codegen.Value) codegen.Value) {
	length := c.n.CeilDiv(countingThreads).Times(warpSize)
	start := c.warp.Mul(length)
	// A lane past the row's end has the last element's digit, and does not exist.
	forStretch := func(visit func(exists, position, digit codegen.Value)) {
		c.forRange(start, start.Add(length).Min(c.n), warpSize, func(first codegen.Value) {
			i := first.Add(c.lane)
			position := c.position(order, i.Min(c.n.Plus(-1))).Load()
			visit(i.Lt(c.n), position, digitOf(c.key(position.Convert(codegen.I32))))
		})
	}
	c.forRange(c.lane, c.i32(digits), warpSize, func(digit codegen.Value) {
		c.count(c.warp, digit).In(codegen.Shared, codegen.I32).Store(c.i32(0))
	})
	c.sync()
	forStretch(func(exists, _, digit codegen.Value) { c.claim(exists, digit) })
	c.sync()
	c.countsToPlaces()
	c.sync()
	forStretch(func(exists, position, digit codegen.Value) {
		place := c.claim(exists, digit)
		c.If(exists, func() { c.position(order.Xor(c.i32(orderBytes)), place).Store(position) })
	})
	c.sync()
}

// claim adds 1 to the warp's count of each lane's digit, in the lanes' order, and returns what the count was.
func (c counter) claim(exists, digit codegen.Value) codegen.Value {
	peers := c.ballot(exists)
	for bit := range digitBits {
		set := digit.And(c.i32(1 << bit)).Ne(c.i32(0))
		peers = peers.And(c.ballot(set).Xor(set.Select(c.i32(0), c.i32(-1))))
	}
	ones := func(x codegen.Value) codegen.Value { return compute(codegen.I32, "popc.b32 $0, $1;", x) }
	before, base := ones(peers.And(c.i32(1).Shl(c.lane).Plus(-1))), c.Var(c.i32(0))
	c.If(exists.And(before.Eq(c.i32(0))), func() {
		base.Set(c.Asm(codegen.Asm{
			Text: "atom.shared.add.u32 $0, [$1], $2;", Results: []codegen.Elem{codegen.I32}, Args: []codegen.Value{c.count(c.warp, digit), ones(peers)},
		})[0])
	})
	leader := ones(peers.And(peers.Neg()).Plus(-1))
	return shuffle(base.Get(), "shfl.sync.idx.b32 $0, $1, $2, 31, -1;", leader).Add(before)
}

// countsToPlaces replaces each count by the sum of all before it, by digit and then by warp. A thread has a digit.
func (c counter) countsToPlaces() {
	hasDigit, place := c.index().Lt(c.i32(digits)), c.Var(c.i32(0))
	forCounts := func(visit func(count codegen.Value)) {
		c.forRange(c.i32(0), c.i32(countingWarps), 1, func(warp codegen.Value) {
			visit(c.count(warp, c.index()).In(codegen.Shared, codegen.I32))
		})
	}
	c.If(hasDigit, func() {
		forCounts(func(count codegen.Value) { place.Set(place.Get().Add(count.Load())) })
		running := c.team(c.i32(5), false).runningSum(place.Get())
		c.If(c.lane.Eq(c.i32(warpSize-1)), func() { c.exchange(c.warp, codegen.I32).Store(running) })
		place.Set(running.Sub(place.Get()))
	})
	c.sync()
	c.If(hasDigit, func() {
		c.forRange(c.i32(0), c.warp, 1, func(warp codegen.Value) { place.Set(place.Get().Add(c.exchange(warp, codegen.I32).Load())) })
		forCounts(func(count codegen.Value) {
			own := count.Load()
			count.Store(place.Get())
			place.Set(place.Get().Add(own))
		})
	})
}
