package machine

import (
	"math"
	"math/bits"
)

func convert(d *decoder) action {
	to, from := d.dtype(integer|float), d.dtype(integer|float)
	result := d.destinationOf(d.next(), to, orWider)
	x := d.sourceOf(d.next(), from, orWider)
	switch {
	case to.is(integer) && from.is(integer):
		return apply(d.resizeInteger(to, from), result, x)
	case to.is(integer):
		return apply(d.floatToInteger(to, from), result, x)
	case from.is(integer):
		return apply(d.integerToFloat(to, from), result, x)
	}
	one, width := d.floatToFloat(to, from), to.format.bits
	switch {
	case from.paired():
		return apply(unary(func(a uint64) uint64 { return one(a) | one(a>>from.format.bits)<<width }), result, x)
	case to.paired(): // the first operand goes in the upper half
		return apply(dyadic(func(a, b uint64) uint64 { return one(a)<<width | one(b) }), result, x, d.source(from))
	}
	return apply(unary(one), result, x)
}

// limits returns the least and greatest values of an integer type.
func limits(t dtype) (int64, uint64) {
	if t.is(signed) {
		return -1 << (t.bits - 1), t.ones() >> 1
	}
	return 0, t.ones()
}

func (d *decoder) resizeInteger(to, from dtype) operation {
	in, out := from.width(), to.width()
	if d.has("sat") {
		least, most := limits(to)
		return unary(func(a uint64) uint64 {
			if a&in.sign != 0 {
				return uint64(max(int64(in.extend(a)), least))
			}
			return min(a&in.mask, most)
		})
	}
	if to.bits <= from.bits {
		return out.extendLanes
	} else if from.is(unsigned) || to.is(signed) {
		return in.extendLanes
	}
	return unary(func(a uint64) uint64 { return in.extend(a) & out.mask })
}

// floatToInteger clamps. NaN gives zero, or the top bit alone if either type has 64 bits.
func (d *decoder) floatToInteger(to, from dtype) operation {
	in, r := d.floating(from), roundings[d.need("rni", "rzi", "rmi", "rpi")]
	d.has("sat")
	least, most := limits(to)
	nan := choose(from == f64 || to.bits == 64, to.width().extend(1<<(to.bits-1)), 0)
	return unary(func(a uint64) uint64 {
		switch x := r.whole(in.decode(a)); {
		case x != x:
			return nan
		case x >= float64(most):
			return most
		case x <= float64(least):
			return uint64(least)
		case x < 0:
			return uint64(int64(x))
		default:
			return uint64(x)
		}
	})
}

func (d *decoder) integerToFloat(to, from dtype) operation {
	out, in := d.floating(to), from.width()
	out.rounding, out.saturate = roundings[d.need("rn", "rz", "rm", "rp")], d.has("sat")
	return unary(func(a uint64) uint64 {
		negative := a&in.sign != 0
		magnitude := choose(negative, -in.extend(a), in.extend(a))
		lost := max(bits.Len64(magnitude)-to.format.fraction-1, 0)
		x := float64(out.rounding.shift(magnitude, lost, negative)) * float64(uint64(1)<<lost)
		if negative {
			x = -x
		}
		return out.encode(x)
	})
}

func (d *decoder) floatToFloat(to, from dtype) func(uint64) uint64 {
	flush := d.has("ftz")
	in := floating{dtype: from, flush: flush && from == f32}
	out := floating{dtype: to, flush: flush && to == f32, saturate: d.has("sat"), relu: d.has("relu")}
	if to == from {
		if name := d.option("rni", "rzi", "rmi", "rpi"); name != "" {
			r := roundings[name]
			return func(a uint64) uint64 { return out.encode(r.whole(in.decode(a))) }
		}
	}
	switch {
	case to.format == tensorFloat:
		out.rounding = roundings[d.need("rna", "rn", "rz")]
	case to.format.bits == 8 || from.format.bits == 8:
		d.need("rn")
	case to.format.bits < from.format.bits:
		out.rounding = roundings[d.need("rn", "rz", "rm", "rp")]
	case to.format.bits == from.format.bits && to != from:
		out.rounding = roundings[d.option("rn", "rz", "rm", "rp")]
	}
	if d.has("satfinite") {
		largest := to.format.decode(to.format.largest() << to.format.padding())
		return func(a uint64) uint64 { return out.encode(max(-largest, min(in.decode(a), largest))) }
	} else if to.format.bits == 8 {
		d.fail("needs .satfinite")
	}
	if in.plainSingle() && to.format == brain && out == (floating{dtype: to}) {
		return func(a uint64) uint64 {
			x := uint32(a)
			return choose(x&math.MaxInt32 > 0x7f800000, 0x7fff, uint64((x+0x7fff+x>>16&1)>>16))
		}
	}
	return func(a uint64) uint64 { return out.encode(in.decode(a)) }
}
