package machine

import (
	"iter"
	"math"
	"math/bits"
)

const (
	warpSize        = 32
	allLanes uint32 = math.MaxUint32
)

// lanes holds a value for each thread of a warp. Bits beyond a register's width hold anything, so an
// instruction cuts its operands where they matter. A predicate is a mask, in the first lane.
type lanes [warpSize]uint64

func (l *lanes) fill(x uint64) {
	for i := 0; i < warpSize; i += 4 {
		l[i], l[i+1], l[i+2], l[i+3] = x, x, x, x
	}
}

// register is one of a warp's.
type register struct {
	state
	lanes lanes
}

type state struct {
	poison uint32 // the lanes whose values come from a register that was never written
	fence  uint32 // how many wgmma.fence the warp must have passed before a product uses it
	group  uint32 // how many groups of products must have ended before other instructions use it
	shape  uint32 // the columns of the product that wrote it last, or zero
}

// sink is the slot that takes results which are not wanted.
const sink = 0

// operand is a register or a constant.
type operand struct {
	slot     int32
	constant *register
}

// predicate is an operand that may be negated.
type predicate struct {
	operand
	flip uint32
}

func (w *warp) read(o operand) *register {
	if o.constant != nil {
		return o.constant
	}
	return &w.registers[o.slot]
}

// test returns the lanes in which p holds, and those in which it is poison.
func (w *warp) test(p predicate) (holds, poison uint32) {
	r := w.read(p.operand)
	return uint32(r.lanes[0]) ^ p.flip, r.poison
}

// defined returns the values of an operand on which more than a result depends.
func (w *warp) defined(o operand, mask uint32) *lanes {
	r := w.read(o)
	if r.poison&mask != 0 {
		w.failPoison(o, r.poison&mask)
	}
	return &r.lanes
}

func (w *warp) failPoison(o operand, mask uint32) {
	w.fail(first(mask), "%s is undefined: it comes from a register or local memory that was never written, or from a division by zero", w.at.nameOf(o.slot))
}

// uniform returns the value of an operand, which must be the same in all the lanes.
func (w *warp) uniform(o operand, t dtype, mask uint32) uint64 {
	values, ones := w.defined(o, mask), t.ones()
	x := values[first(mask)]
	if o.constant == nil {
		for lane := range each(mask) {
			if (values[lane]^x)&ones != 0 {
				w.fail(lane, "%s differs among the threads of a warp", w.at.nameOf(o.slot))
			}
		}
	}
	return x & ones
}

// write notes that some lanes of a register are being set, and returns it for the caller to set them.
func (w *warp) write(slot int32, mask, poison uint32) *lanes {
	r := &w.registers[slot]
	r.poison, r.fence, r.shape = r.poison&^mask|poison&mask, w.fences+1, 0
	return &r.lanes
}

// assign sets some lanes of a register.
func (w *warp) assign(slot int32, mask, poison uint32, values *lanes) {
	w.merge(w.write(slot, mask, poison), values, mask)
}

func (w *warp) merge(to, from *lanes, mask uint32) {
	if mask == w.live {
		*to = *from
		return
	}
	for lane := range each(mask) {
		to[lane] = from[lane]
	}
}

// assignAll sets some lanes of a register to one value.
func (w *warp) assignAll(slot int32, mask, poison uint32, value uint64) {
	if mask == w.live {
		w.write(slot, mask, poison).fill(value)
		return
	}
	to := w.write(slot, mask, poison)
	for lane := range each(mask) {
		to[lane] = value
	}
}

// decide sets some lanes of a predicate.
func (w *warp) decide(slot int32, mask, poison, holds uint32) {
	to := w.write(slot, mask, poison)
	to[0] = to[0]&^uint64(mask) | uint64(holds&mask)
}

func first(mask uint32) int { return bits.TrailingZeros32(mask) % warpSize }

// each yields the lanes of a mask.
func each(mask uint32) iter.Seq[int] {
	return func(yield func(int) bool) {
		for rest := mask; rest != 0 && yield(bits.TrailingZeros32(rest)&(warpSize-1)); rest &= rest - 1 {
		}
	}
}
