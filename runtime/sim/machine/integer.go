package machine

import (
	"math/bits"
	"strconv"
)

func add(d *decoder, t dtype) action {
	return d.lanewise(addLanes, t, t, t)
}

func subtract(d *decoder, t dtype) action {
	return d.lanewise(subtractLanes, t, t, t)
}

func negate(d *decoder, t dtype) action {
	return d.lanewise(unary(func(a uint64) uint64 { return -a }), t, t)
}

func absolute(d *decoder, t dtype) action {
	w := t.width()
	return d.lanewise(unary(func(a uint64) uint64 { return choose(a&w.sign != 0, -a, a) }), t, t)
}

func minimum(d *decoder, t dtype) action {
	w := t.width()
	return d.lanewise(dyadic(func(a, b uint64) uint64 { return min(w.key(a), w.key(b)) ^ w.sign }), t, t, t)
}

func maximum(d *decoder, t dtype) action {
	w := t.width()
	return d.lanewise(dyadic(func(a, b uint64) uint64 { return max(w.key(a), w.key(b)) ^ w.sign }), t, t, t)
}

func multiply(d *decoder, t dtype) action {
	switch w := t.width(); d.need("lo", "hi", "wide") {
	case "lo":
		return d.lanewise(multiplyLanes, t, t, t)
	case "wide":
		return d.lanewise(dyadic(func(a, b uint64) uint64 { return w.extend(a) * w.extend(b) }), d.twice(t), t, t)
	}
	return d.lanewise(dyadic(highProduct(t)), t, t, t)
}

func multiplyAdd(d *decoder, t dtype) action {
	switch w := t.width(); d.need("lo", "hi", "wide") {
	case "lo":
		return d.lanewise(ternary(func(a, b, c uint64) uint64 { return a*b + c }), t, t, t, t)
	case "wide":
		return d.lanewise(ternary(func(a, b, c uint64) uint64 { return w.extend(a)*w.extend(b) + c }), d.twice(t), t, t, d.twice(t))
	}
	high := highProduct(t)
	return d.lanewise(ternary(func(a, b, c uint64) uint64 { return high(a, b) + c }), t, t, t, t)
}

func (d *decoder) twice(t dtype) dtype {
	if t.bits > 32 {
		d.fail("unknown modifier .wide")
	}
	return dtypes[t.name[:1]+strconv.Itoa(2*t.bits)]
}

func highProduct(t dtype) func(a, b uint64) uint64 {
	w := t.width()
	if t.bits < 64 {
		return func(a, b uint64) uint64 { return w.extend(a) * w.extend(b) >> t.bits }
	}
	return func(a, b uint64) uint64 {
		high, _ := bits.Mul64(a, b)
		return high - choose(a&w.sign != 0, b, 0) - choose(b&w.sign != 0, a, 0)
	}
}

func divide(d *decoder, t dtype) action {
	w := t.width()
	return d.division(t, dyadic(func(a, b uint64) uint64 { return quotient(w.extend(a), w.extend(b), w) }))
}

func remainder(d *decoder, t dtype) action {
	w := t.width()
	return d.division(t, dyadic(func(a, b uint64) uint64 { return a - b*quotient(w.extend(a), w.extend(b), w) }))
}

func quotient(a, b uint64, w width) uint64 {
	if b == 0 {
		return 0
	} else if w.sign != 0 {
		return uint64(int64(a) / int64(b))
	}
	return a / b
}

// division gives poison where the divisor is zero, since the manual leaves that result to the machine.
func (d *decoder) division(t dtype, op operation) action {
	to, x, y := d.destination(t), d.source(t), d.source(t)
	run, ones := apply(op, to, x, y), t.ones()
	return func(w *warp, mask uint32) {
		var zero uint32
		for lane, divisor := range &w.read(y).lanes {
			zero |= flag(divisor&ones == 0) << lane
		}
		run(w, mask)
		w.registers[to].poison |= zero & mask
	}
}

// integerPairs decodes add, min and max on two halves of a type.
func (d *decoder) integerPairs(t dtype) action {
	if d.opcode != "add" && d.opcode != "min" && d.opcode != "max" {
		d.fail("unknown modifier .%sx2", t.name)
	}
	f := d.combiner(d.opcode, t)
	return d.lanewise(dyadic(func(a, b uint64) uint64 { return f(a, b)&0xffff | f(a>>16, b>>16)<<16 }), b32, b32, b32)
}

// carrying decodes the steps of a wide sum or difference. Those named with a c take a carry, and .cc gives one.
func carrying(d *decoder) action {
	step, takes := bits.Add64, d.opcode[3] == 'c'
	if d.opcode[0] == 's' {
		step = bits.Sub64
	}
	gives, t := !takes || d.has("cc"), d.dtype(integer)
	to, x, y := d.destination(t), d.source(t), d.source(t)
	return func(w *warp, mask uint32) {
		a, b := w.read(x), w.read(y)
		result := w.write(to, mask, a.poison|b.poison)
		for lane := range each(mask) {
			sum, carry := step(a.lanes[lane]&t.ones(), b.lanes[lane]&t.ones(), uint64(w.carry>>lane&flag(takes)))
			if result[lane] = sum; gives {
				w.carry = w.carry&^(1<<lane) | flag(carry|sum>>t.bits != 0)<<lane
			}
		}
	}
}
