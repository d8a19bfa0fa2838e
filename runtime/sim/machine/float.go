package machine

import "math"

// Any float instruction can be done in float64 and rounded once more: see [floating.operation]. The common
// ones on f32 have loops of their own too.

// floating is the type and modifiers of a float instruction.
type floating struct {
	dtype
	rounding              rounding
	flush, saturate, relu bool
}

var roundings = map[string]rounding{
	"rn": nearest, "rz": towardZero, "rm": down, "rp": up, "rna": nearestAway,
	"rni": nearest, "rzi": towardZero, "rmi": down, "rpi": up,
}

func (d *decoder) floating(t dtype) floating {
	if t.format.bits < 16 || t.format == tensorFloat {
		d.fail("unknown modifier .%s", t.name)
	}
	return floating{dtype: t, flush: d.has("ftz")}
}

// rounded is floating for an instruction that rounds. Only to nearest is simulated for f64.
func (d *decoder) rounded(t dtype) floating {
	f := d.floating(t)
	if t == f32 {
		f.rounding = roundings[d.option("rn", "rz", "rm", "rp")]
	} else {
		d.has("rn")
	}
	f.saturate = d.has("sat")
	return f
}

func (f floating) plainSingle() bool { return f == floating{dtype: f32} }

func (f *floating) decode(x uint64) float64 {
	if f.flush {
		x = f.format.flush(x)
	}
	return f.format.decode(x)
}

func (f *floating) encode(x float64) uint64 {
	if f.saturate && !(x > 0) || f.relu && x <= 0 {
		x = 0
	} else if f.saturate {
		x = min(x, 1)
	}
	bits := f.format.encode(x, f.rounding)
	if f.flush {
		return f.format.flush(bits)
	}
	return bits
}

// operation applies a function whose result is exact, or near enough to round as the exact one would.
func (f floating) operation(exact func(a, b, c float64) float64) operation {
	one := func(a, b, c uint64) uint64 { return f.encode(exact(f.decode(a), f.decode(b), f.decode(c))) }
	if f.paired() {
		return ternary(func(a, b, c uint64) uint64 { return one(a, b, c) | one(a>>16, b>>16, c>>16)<<16 })
	}
	return ternary(one)
}

func (f floating) sum(a, b float64) float64 {
	if f.format == double {
		return a + b
	}
	return oddSum(a, b, f.rounding)
}

func floatAdd(d *decoder, t dtype) action {
	f := d.rounded(t)
	if f.plainSingle() {
		return d.lanewise(addSingles, t, t, t)
	}
	return d.lanewise(f.operation(func(a, b, _ float64) float64 { return f.sum(a, b) }), t, t, t)
}

func floatSubtract(d *decoder, t dtype) action {
	f := d.rounded(t)
	if f.plainSingle() {
		return d.lanewise(subtractSingles, t, t, t)
	}
	return d.lanewise(f.operation(func(a, b, _ float64) float64 { return f.sum(a, -b) }), t, t, t)
}

func floatMultiply(d *decoder, t dtype) action {
	f := d.rounded(t)
	if f.plainSingle() {
		return d.lanewise(multiplySingles, t, t, t)
	}
	return d.lanewise(f.operation(func(a, b, _ float64) float64 { return a * b }), t, t, t)
}

func fusedMultiplyAdd(d *decoder, t dtype) action {
	f := d.rounded(t)
	f.relu = t.format.bits == 16 && d.has("relu")
	op := f.operation(func(a, b, c float64) float64 { return oddSum(a*b, c, f.rounding) })
	if f.plainSingle() {
		op = fuseSingles
	} else if t == f64 {
		op = f.operation(math.FMA)
	}
	return d.lanewise(op, t, t, t, t)
}

// fuseSingles is fma.rn.f32, by the fastest way that the host has.
var fuseSingles operation = fuseInDoubles

// fuseInDoubles rounds twice, which is wrong only if the first lands on a tie of the second, or among subnormals.
func fuseInDoubles(d, a, b, c *lanes, n int) {
	for i := range d[:n] {
		product, addend := float64(toFloat(a[i]))*float64(toFloat(b[i])), float64(toFloat(c[i]))
		sum := product + addend
		if bits := math.Float64bits(sum); bits&(1<<29-1) == 1<<28 || bits<<1-1 < (1023-126)<<53 {
			sum = oddSum(product, addend, nearest)
		}
		d[i] = fromFloat(float32(sum))
	}
}

func floatDivide(d *decoder, t dtype) action {
	kind := d.option("approx", "full")
	f := d.rounded(t)
	if kind != "approx" && f.plainSingle() {
		return d.lanewise(dyadic(func(a, b uint64) uint64 { return fromFloat(toFloat(a) / toFloat(b)) }), t, t, t)
	}
	return d.lanewise(f.operation(func(a, b, _ float64) float64 {
		if kind == "approx" && math.Abs(b) > 0x1p126 { // the reciprocal is flushed
			return a * math.Copysign(0, b)
		}
		return a / b
	}), t, t, t)
}

func floatNegate(d *decoder, t dtype) action {
	return d.lanewise(d.floating(t).operation(func(a, _, _ float64) float64 { return -a }), t, t)
}

func floatAbsolute(d *decoder, t dtype) action {
	return d.lanewise(d.floating(t).operation(func(a, _, _ float64) float64 { return math.Abs(a) }), t, t)
}

// floatExtreme decodes min and max, which pass over a NaN unless they are .NaN, and put -0 below +0.
func floatExtreme(d *decoder, t dtype) action {
	f, propagate, least := d.floating(t), t != f64 && d.has("NaN"), d.opcode == "min"
	if f.plainSingle() {
		return d.lanewise(dyadic(func(a, b uint64) uint64 { return fromFloat(extreme(toFloat(a), toFloat(b), least, propagate)) }), t, t, t)
	}
	return d.lanewise(f.operation(func(a, b, _ float64) float64 { return extreme(a, b, least, propagate) }), t, t, t)
}

func extreme[T float32 | float64](a, b T, least, propagate bool) T {
	switch {
	case a != a && !propagate:
		return b
	case b != b && !propagate:
		return a
	case least:
		return min(a, b)
	}
	return max(a, b)
}

// copySign gives the second operand the sign of the first.
func copySign(d *decoder, t dtype) action {
	sign := t.format.sign()
	return d.lanewise(dyadic(func(a, b uint64) uint64 { return a&sign | b&^sign }), t, t, t)
}

// function is the row of a function of one float, which may have a form that is not .approx. An
// approximation gives the rounded true value here, which is within the manual's bounds.
func function(of func(float64) float64, hasExact bool) func(*decoder) action {
	return func(d *decoder) action {
		t := d.dtype(float)
		if !d.has("approx") && !hasExact {
			d.fail("needs .approx")
		}
		f := d.rounded(t)
		if f.paired() {
			return d.lanewise(f.operation(func(a, _, _ float64) float64 { return of(a) }), t, t)
		}
		return d.lanewise(unary(func(a uint64) uint64 { return f.encode(of(f.decode(a))) }), t, t)
	}
}
