package machine

import (
	"math"
	"math/bits"
)

// relation is a set of the outcomes of a comparison.
type relation uint8

const (
	less relation = 1 << iota
	equal
	greater
	unordered
)

var relations = map[string]relation{
	"eq": equal, "ne": less | greater, "lt": less, "le": less | equal, "gt": greater, "ge": greater | equal,
	"lo": less, "ls": less | equal, "hi": greater, "hs": greater | equal,
	"equ": equal | unordered, "neu": less | greater | unordered, "ltu": less | unordered, "leu": less | equal | unordered,
	"gtu": greater | unordered, "geu": greater | equal | unordered, "num": less | equal | greater, "nan": unordered,
}

// comparison returns the lanes, among the first n, in which a relation holds.
type comparison func(a, b *lanes, n int) uint32

func compare(d *decoder) action {
	t := d.dtype(data)
	var test, second comparison // the second result is the first's complement, but for a pair
	switch t.class {
	case untyped:
		test = compareIntegers(relations[d.need("eq", "ne")], t.width())
	case signed:
		test = compareIntegers(relations[d.need("eq", "ne", "lt", "le", "gt", "ge")], t.width())
	case unsigned:
		test = compareIntegers(relations[d.need("eq", "ne", "lt", "le", "gt", "ge", "lo", "ls", "hi", "hs")], t.width())
	default:
		f, r := d.floating(t), relations[d.need("eq", "ne", "lt", "le", "gt", "ge", "equ", "neu", "ltu", "leu", "gtu", "geu", "num", "nan")]
		if test = compareFloats(r, f, 0); t.paired() {
			second = compareFloats(r, f, 16)
		}
	}
	p, q := d.destinations(pred)
	x, y := d.source(t), d.source(t)
	with, combine := predicate{operand: d.constant(0)}, func(a, b uint64) uint64 { return a | b }
	if name := d.option("and", "or", "xor"); name != "" {
		with, combine = d.predicate(), d.combiner(name, b32)
	}
	return func(w *warp, mask uint32) {
		a, b, n := w.read(x), w.read(y), bits.Len32(mask)
		holds := test(&a.lanes, &b.lanes, n)
		c, poison := w.test(with)
		poison |= a.poison | b.poison
		w.decide(p, mask, poison, uint32(combine(uint64(holds), uint64(c))))
		if q != sink {
			if holds = ^holds; second != nil {
				holds = second(&a.lanes, &b.lanes, n)
			}
			w.decide(q, mask, poison, uint32(combine(uint64(holds), uint64(c))))
		}
	}
}

func compareIntegers(r relation, w width) comparison {
	var flip uint32
	if bits.OnesCount8(uint8(r)) == 2 {
		r, flip = r^(less|equal|greater), allLanes
	}
	return func(a, b *lanes, n int) (holds uint32) {
		if r == greater {
			a, b = b, a
		}
		if r == equal {
			for i := n - 1; i >= 0; i-- {
				holds = holds<<1 | flag((a[i]^b[i])&w.mask == 0)
			}
		} else {
			for i := n - 1; i >= 0; i-- {
				holds = holds<<1 | flag(w.key(a[i]) < w.key(b[i]))
			}
		}
		return holds ^ flip
	}
}

func compareFloats(r relation, f floating, shift int) comparison {
	if f.plainSingle() {
		return func(a, b *lanes, n int) (holds uint32) {
			for i := n - 1; i >= 0; i-- {
				holds = holds<<1 | r.holds(float64(toFloat(a[i])), float64(toFloat(b[i])))
			}
			return holds
		}
	}
	return func(a, b *lanes, n int) (holds uint32) {
		for i := n - 1; i >= 0; i-- {
			holds = holds<<1 | r.holds(f.decode(a[i]>>shift), f.decode(b[i]>>shift))
		}
		return holds
	}
}

func (r relation) holds(a, b float64) uint32 {
	outcome := 3 - 2*flag(a <= b) - flag(a >= b) // less, equal, greater and unordered are 1, 0, 2 and 3
	return uint32(r) >> (outcome ^ (^outcome >> 1 & 1)) & 1
}

func classify(d *decoder) action {
	kind, t := d.need("finite", "infinite", "number", "notanumber", "normal", "subnormal"), d.dtype(float)
	to, x := d.destination(pred), d.source(t)
	return func(w *warp, mask uint32) {
		a := w.read(x)
		var nan, infinite, subnormal uint32
		for lane, bits := range &a.lanes {
			value := t.format.decode(bits)
			nan |= flag(value != value) << lane
			infinite |= flag(math.IsInf(value, 0)) << lane
			subnormal |= flag(value != 0 && t.format.flush(bits) != bits) << lane
		}
		w.decide(to, mask, a.poison, map[string]uint32{
			"finite": ^(nan | infinite), "infinite": infinite, "number": ^nan, "notanumber": nan,
			"normal": ^(nan | infinite | subnormal), "subnormal": subnormal,
		}[kind])
	}
}

func selectValue(d *decoder) action {
	t := d.dtype(data)
	to, x, y, p := d.destination(t), d.source(t), d.source(t), d.predicate()
	return func(w *warp, mask uint32) {
		a, b := w.read(x), w.read(y)
		holds, poison := w.test(p)
		poison |= a.poison&holds | b.poison&^holds
		chosen := &w.block.scratch
		switch holds & mask {
		case mask:
			chosen = &a.lanes
		case 0:
			chosen = &b.lanes
		default:
			for i := range chosen {
				chosen[i] = b.lanes[i] ^ (a.lanes[i]^b.lanes[i])&-uint64(holds>>i&1)
			}
		}
		w.assign(to, mask, poison, chosen)
	}
}
