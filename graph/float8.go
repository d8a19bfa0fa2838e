package graph

import "math"

// Float8Format is the layout of a float8: a sign, then an exponent, then a fraction. The formats are
// those of "FP8 Formats for Deep Learning" (Micikevicius et al., 2022).
type Float8Format struct {
	Fraction int     // bits
	Bias     int     // of the exponent
	Max      float64 // the largest finite value, at which casts saturate
}

// Float8NaN is what every NaN is cast to, in both formats, as sm90's conversions do.
const Float8NaN = 0x7f

const float8Sign, e5m2Infinity = 0x80, 0x7c

// IsFloat8 reports whether d is E4M3 or E5M2.
func IsFloat8(d DType) bool { return d.IsFloat() && d.Size() == 1 }

// FormatOf returns the format of the float8 type d.
func FormatOf(d DType) Float8Format {
	if d == E4M3 {
		return Float8Format{Fraction: 3, Bias: 7, Max: 448}
	}
	return Float8Format{Fraction: 2, Bias: 15, Max: 57344}
}

// LeastNormal returns the size below which values are evenly spaced.
func (f Float8Format) LeastNormal() float64 { return math.Ldexp(1, 1-f.Bias) }

// float8Bits rounds v to nearest even. Whatever is too large, infinity included, becomes Max.
func float8Bits(d DType, v float64) Bits {
	if v != v {
		return Float8NaN
	}
	f := FormatOf(d)
	size := min(math.Abs(v), f.Max)
	exponent := math.Ilogb(max(size, f.LeastNormal()))
	// The leading 1 of a normal number adds one to the exponent's field, as does a carry.
	significand := math.RoundToEven(math.Ldexp(size, f.Fraction-exponent))
	bits := Bits((exponent+f.Bias-1)<<f.Fraction) + Bits(significand)
	if math.Signbit(v) {
		bits |= float8Sign
	}
	return bits
}

func float8Value(d DType, b Bits) float64 {
	f, magnitude, sign := FormatOf(d), int(b&(float8Sign-1)), 1.0
	if b&float8Sign != 0 {
		sign = -1
	}
	switch {
	case d == E5M2 && magnitude == e5m2Infinity:
		return math.Inf(int(sign))
	case d == E5M2 && magnitude > e5m2Infinity || magnitude == Float8NaN:
		return math.NaN()
	}
	field := max(magnitude>>f.Fraction, 1)
	return sign * math.Ldexp(float64(magnitude-(field-1)<<f.Fraction), field-f.Bias-f.Fraction)
}
