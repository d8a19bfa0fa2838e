package machine

import "math"

// format is a binary floating-point format.
type format struct {
	bits, exponent, fraction int  // any bits left over are low ones, and are ignored
	finite                   bool // its top exponent holds numbers, and one NaN
}

var (
	double      = &format{64, 11, 52, false}
	single      = &format{32, 8, 23, false}
	tensorFloat = &format{32, 8, 10, false}
	half        = &format{16, 5, 10, false}
	brain       = &format{16, 8, 7, false}
	e5m2        = &format{8, 5, 2, false}
	e4m3        = &format{8, 4, 3, true}
)

type rounding int

const (
	nearest rounding = iota // ties to even
	towardZero
	down
	up
	nearestAway
)

// whole rounds x to an integer.
func (r rounding) whole(x float64) float64 {
	switch r {
	case towardZero:
		return math.Trunc(x)
	case down:
		return math.Floor(x)
	case up:
		return math.Ceil(x)
	case nearestAway:
		return math.Round(x)
	}
	return math.RoundToEven(x)
}

// shift returns the magnitude of a number divided by 2^by, rounded.
func (r rounding) shift(magnitude uint64, by int, negative bool) uint64 {
	kept, lost, tie := magnitude>>by, magnitude&(1<<by-1), uint64(1)<<by>>1
	if lost != 0 && (r == nearest && lost+kept&1 > tie || r == nearestAway && lost >= tie || r.outward(negative)) {
		kept++
	}
	return kept
}

func (r rounding) outward(negative bool) bool { return r == down && negative || r == up && !negative }

func (f *format) bias() int    { return 1<<(f.exponent-1) - 1 }
func (f *format) padding() int { return f.bits - 1 - f.exponent - f.fraction }
func (f *format) sign() uint64 { return 1 << (f.bits - 1) }

// nan returns the canonical one, which is all that arithmetic gives.
func (f *format) nan() uint64 { return (f.sign() - 1) >> f.padding() << f.padding() }

// largest returns the greatest finite number, without padding.
func (f *format) largest() uint64 {
	if f.finite {
		return 1<<(f.exponent+f.fraction) - 2
	}
	return (1<<f.exponent-1)<<f.fraction - 1
}

func (f *format) decode(x uint64) float64 {
	switch f {
	case double:
		return math.Float64frombits(x)
	case single:
		return float64(toFloat(x))
	case brain:
		return float64(toFloat(x << 16))
	}
	magnitude := x & (f.sign() - 1) >> f.padding()
	var value float64
	switch {
	case magnitude == f.largest()+1 && !f.finite:
		value = math.Inf(1)
	case magnitude > f.largest():
		return math.NaN()
	case magnitude>>f.fraction == 0:
		value = math.Ldexp(float64(magnitude), 1-f.bias()-f.fraction)
	default:
		value = math.Float64frombits(magnitude<<(52-f.fraction) + uint64(1023-f.bias())<<52)
	}
	if x&f.sign() != 0 {
		return -value
	}
	return value
}

// encode rounds x. A format with no infinity saturates.
func (f *format) encode(x float64, r rounding) uint64 {
	switch {
	case x != x:
		return f.nan()
	case f == double:
		return math.Float64bits(x)
	case f == single && r == nearest:
		return fromFloat(float32(x))
	}
	bits := math.Float64bits(x)
	negative, exponent, significand := bits>>63 != 0, int(bits>>52&0x7ff), bits&(1<<52-1)
	if exponent != 0 {
		significand |= 1 << 52
	}
	exponent += f.bias() - 1023
	// The leading one adds itself to the exponent, and so does a carry out of the fraction.
	magnitude := uint64(max(exponent, 1)-1)<<f.fraction + r.shift(significand, min(52-f.fraction+max(1-exponent, 0), 60), negative)
	if magnitude > f.largest() {
		magnitude = f.largest()
		if !f.finite && (math.IsInf(x, 0) || r == nearest || r == nearestAway || r.outward(negative)) {
			magnitude++
		}
	}
	return bits>>63*f.sign() | magnitude<<f.padding()
}

// flush replaces a subnormal with a zero of its sign.
func (f *format) flush(x uint64) uint64 {
	if x&(f.sign()-1)>>(f.fraction+f.padding()) == 0 {
		return x & f.sign()
	}
	return x
}

func toFloat(x uint64) float32 { return math.Float32frombits(uint32(x)) }

func fromFloat(x float32) uint64 {
	if x != x {
		return math.MaxInt32
	}
	return uint64(math.Float32bits(x))
}

// oddSum returns a+b rounded to odd, which a later rounding to a narrower format cannot tell from the exact sum.
func oddSum(a, b float64, r rounding) float64 {
	sum := a + b
	if sum == 0 && r == down {
		return -(-a - b)
	}
	part := sum - a
	lost := (a - (sum - part)) + (b - part)
	if bits := math.Float64bits(sum); lost != 0 && lost == lost && bits&1 == 0 {
		if (lost > 0) == (sum > 0) {
			return math.Float64frombits(bits + 1)
		}
		return math.Float64frombits(bits - 1)
	}
	return sum
}
