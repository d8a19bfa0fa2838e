package machine

import "math/bits"

func and(d *decoder) action {
	t := d.dtype(untyped | boolean)
	if t == pred {
		return d.logic(func(a, b, badA, badB uint32) (uint32, uint32) { return a & b, (badA | badB) & (a | badA) & (b | badB) })
	}
	return d.lanewise(andLanes, t, t, t)
}

func or(d *decoder) action {
	t := d.dtype(untyped | boolean)
	if t == pred {
		return d.logic(func(a, b, badA, badB uint32) (uint32, uint32) {
			return a | b, (badA | badB) & (^a | badA) & (^b | badB)
		})
	}
	return d.lanewise(orLanes, t, t, t)
}

func xor(d *decoder) action {
	t := d.dtype(untyped | boolean)
	if t == pred {
		return d.logic(func(a, b, badA, badB uint32) (uint32, uint32) { return a ^ b, badA | badB })
	}
	return d.lanewise(xorLanes, t, t, t)
}

func not(d *decoder) action {
	t := d.dtype(untyped | boolean)
	if t == pred {
		return d.movePredicate(allLanes)
	}
	return d.lanewise(unary(func(a uint64) uint64 { return ^a }), t, t)
}

// logic combines two predicates. Where one of them decides the result, poison in the other does not matter.
func (d *decoder) logic(f func(a, b, badA, badB uint32) (holds, poison uint32)) action {
	to, x, y := d.destination(pred), d.predicate(), d.predicate()
	return func(w *warp, mask uint32) {
		a, badA := w.test(x)
		b, badB := w.test(y)
		holds, poison := f(a, b, badA, badB)
		w.decide(to, mask, poison, holds)
	}
}

func shiftLeft(d *decoder) action {
	t := d.dtype(untyped)
	return d.lanewise(shiftLanesLeft, t, t, u32)
}

func shiftRight(d *decoder) action {
	t := d.dtype(untyped | integer)
	w := t.width()
	if t.is(signed) {
		return d.lanewise(dyadic(func(a, b uint64) uint64 { return uint64(int64(w.extend(a)) >> uint32(b)) }), t, t, u32)
	}
	return d.lanewise(w.shiftLanesRight, t, t, u32)
}

func funnelShift(d *decoder) action {
	left, clamp := d.need("l", "r") == "l", d.need("clamp", "wrap") == "clamp"
	d.need("b32")
	return d.lanewise(ternary(func(low, high, by uint64) uint64 {
		both, n := high<<32|uint64(uint32(low)), choose(clamp, uint64(min(uint32(by), 32)), by&31)
		return choose(left, both<<n>>32, both>>n)
	}), b32, b32, b32, u32)
}

func extractField(d *decoder) action {
	t := d.dtype(integer)
	w := t.width()
	if t.is(unsigned) {
		return d.lanewise(ternary(func(a, at, n uint64) uint64 { return a & w.mask >> uint8(at) & (1<<uint8(n) - 1) }), t, t, u32, u32)
	}
	return d.lanewise(ternary(func(a, at, n uint64) uint64 {
		spare := 64 - min(uint8(n), 64)
		return uint64(int64(w.extend(a)) >> uint8(at) << spare >> spare)
	}), t, t, u32, u32)
}

func insertField(d *decoder) action {
	t := d.dtype(untyped)
	to, field, into, at, n := d.destination(t), d.source(t), d.source(t), d.source(u32), d.source(u32)
	return func(w *warp, mask uint32) {
		a, b, c, e := w.read(field), w.read(into), w.read(at), w.read(n)
		result := w.write(to, mask, a.poison|b.poison|c.poison|e.poison)
		for i := range each(mask) {
			place := (uint64(1)<<uint8(e.lanes[i]) - 1) << uint8(c.lanes[i])
			result[i] = b.lanes[i]&^place | a.lanes[i]<<uint8(c.lanes[i])&place
		}
	}
}

func findBit(d *decoder) action {
	amount, t := d.has("shiftamt"), d.dtype(integer)
	w := t.width()
	return d.lanewise(unary(func(a uint64) uint64 {
		n := bits.Len64(choose(a&w.sign != 0, ^a, a) & w.mask)
		return choose(amount && n > 0, uint64(t.bits-n), uint64(n-1))
	}), u32, t)
}

func permute(d *decoder) action {
	d.need("b32")
	return d.lanewise(ternary(func(a, b, selectors uint64) (result uint64) {
		both := b<<32 | uint64(uint32(a))
		for i := range 4 {
			selector := selectors >> (4 * i)
			picked := uint8(both >> (selector & 7 * 8))
			if selector&8 != 0 {
				picked = uint8(int8(picked) >> 7)
			}
			result |= uint64(picked) << (8 * i)
		}
		return result
	}), b32, b32, b32, b32)
}

func lookUp(d *decoder) action {
	d.need("b32")
	to, x, y, z, table := d.destination(b32), d.source(b32), d.source(b32), d.source(b32), d.immediate()
	return apply(ternary(func(a, b, c uint64) (result uint64) {
		for row := range 8 {
			if table>>row&1 != 0 {
				result |= choose(row&4 != 0, a, ^a) & choose(row&2 != 0, b, ^b) & choose(row&1 != 0, c, ^c)
			}
		}
		return result
	}), to, x, y, z)
}

func leadingZeros(d *decoder) action {
	t := d.dtype(untyped)
	return d.lanewise(unary(func(a uint64) uint64 { return uint64(t.bits - bits.Len64(a&t.ones())) }), u32, t)
}

func population(d *decoder) action {
	t := d.dtype(untyped)
	return d.lanewise(unary(func(a uint64) uint64 { return uint64(bits.OnesCount64(a & t.ones())) }), u32, t)
}

func reverseBits(d *decoder) action {
	t := d.dtype(untyped)
	return d.lanewise(unary(func(a uint64) uint64 { return bits.Reverse64(a) >> (64 - t.bits) }), t, t)
}
