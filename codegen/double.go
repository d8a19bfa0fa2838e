package codegen

import (
	"math"
	"math/big"
	"sync"
)

// The functions here stand in for the C library's in freestanding code. They take and return scalars of
// f64, give what C does for zeros, infinities and NaN, and are within 3 units in the last place of it.

// What rounding takes from some constants.
const (
	ln2Rest    = math.Ln2 - 0x1.62e42fefa39efp-1
	halfPiRest = math.Pi/2 - 0x1.921fb54442d18p0
	thirdRest  = 1.0/3 - 0x1.5555555555555p-2
)

func taylor(terms int, coefficient func(i int) float64) Polynomial {
	p := make(Polynomial, terms)
	for i := range p {
		p[i] = coefficient(i)
	}
	return p
}

// expParts returns n and m with e^x = 2^n·(1 + m), for an x of up to a few thousand.
func expParts(x pair) (n Value, m pair) {
	whole, n := roundProduct(x.high, math.Log2E)
	r := exactSum(fma(whole, whole.Const(-math.Ln2), x.high), fma(whole, whole.Const(-ln2Rest), x.low))
	series := taylor(13, func(i int) float64 { return 1 / factorial(i+2) })
	return n, pair{r.high, fma(series.At(r.high), r.high.Mul(r.high), r.low)}
}

func expOfPair(x pair) Value {
	limit := x.high.Const(750)
	n, m := expParts(pair{x.high.Clamp(limit.Neg(), limit), x.high.Abs().Lt(limit).Select(x.low, limit.Const(0))})
	half := n.Sar(n.Const(1)) // 2^n itself may be out of range
	return single(limit.Const(1)).add(m).high.Mul(powerOfTwo(half, F64)).Mul(powerOfTwo(n.Sub(half), F64))
}

func exp64(x Value) Value { return expOfPair(single(x)) }

func expMinusOne64(x Value) Value {
	n, m := expParts(single(x.Clamp(x.Const(-40), x.Const(710))))
	scale := powerOfTwo(n.Plus(-1), F64)
	half := exactSum(scale, x.Const(-0.5)).add(pair{m.high.Mul(scale), m.low.Mul(scale)}).high
	return x.Abs().Lt(x.Const(0x1p-54)).Select(x, half.Times(2))
}

func tanh64(x Value) Value {
	m := expMinusOne64(x.Const(20).Min(x.Abs()).Times(2))
	return m.Div(m.Plus(2)).CopySign(x)
}

// logPair returns the logarithm of a positive and finite x to 64 bits, which pow needs. With x = m·2^e
// it is e·ln 2 + 2·atanh(s), for s = (m-1)/(m+1).
func logPair(x Value) pair {
	denormal := x.Lt(x.Const(0x1p-1022))
	m, e := splitExponent(denormal.Select(x.Times(1<<52), x))
	above, below := m.Plus(-1), exactSum(m, x.Const(1))
	s := single(above.Div(below.high))
	s.low = fma(s.high.Neg(), below.low, fma(s.high.Neg(), below.high, above)).Div(below.high)

	square := s.mul(s)
	series := taylor(12, func(i int) float64 { return 1 / float64(2*i+5) }).At(square.high).Mul(square.high)
	atanh := s.add(pair{x.Const(1.0 / 3), x.Const(thirdRest)}.add(single(series)).mul(square).mul(s))
	octaves := single(denormal.Select(e.Plus(-52), e)).mul(pair{x.Const(math.Ln2), x.Const(ln2Rest)})
	return octaves.add(pair{atanh.high.Times(2), atanh.low.Times(2)})
}

func log64(x Value) Value { return finishLog(x, logPair(x).high) }

func log1p64(x Value) Value {
	sum := exactSum(x, x.Const(1))
	log := logPair(sum.high).add(single(sum.low.Div(sum.high))).high
	return sum.high.Eq(x.Const(1)).Select(x, finishLog(sum.high, log))
}

func pow64(x, y Value) Value {
	log := logPair(x.Abs())
	log.high = finishLog(x.Abs(), log.high)
	return finishPow(x, y, expOfPair(log.mul(single(y))))
}

// erf64 is a power series near 0, and Laplace's continued fraction for 1 - erf further out.
func erf64(x Value) Value {
	const seam, depth = 1.25, 110
	f, size := x.f, x.Const(6).Min(x.Abs())
	square := size.Mul(size)
	series := taylor(22, func(i int) float64 { return 2 / math.SqrtPi * alternating(i) / factorial(i) / float64(2*i+1) })
	series[0] = 2/math.SqrtPi - 1
	result := f.Var(fma(series.At(square), size, size))
	f.If(size.Gt(x.Const(seam)), func() {
		above, below := f.Var(x.Const(1)), f.Var(size)
		f.Loop(f.Int(-depth), f.Int(0), 1, func(i Value) {
			next := fma(i.Convert(F64).Mul(x.Const(-0.5)), above.Get(), size.Mul(below.Get()))
			above.Set(below.Get())
			below.Set(next)
		})
		result.Set(fma(exp64(square.Neg()).Mul(above.Get().Div(below.Get())), x.Const(-1/math.SqrtPi), x.Const(1)))
	})
	return result.Get().CopySign(x)
}

// An angle is reduced with a window of the digits of 2/π. Those before it add only whole turns.
const (
	digitBits    = 48
	windowDigits = 5
	lastWindow   = 1023 / digitBits
)

// twoOverPi returns the digits, from the arithmetic-geometric mean of Gauss and Legendre.
var twoOverPi = sync.OnceValue(func() (digits [lastWindow + windowDigits]float64) {
	number := func(x float64) *big.Float { return big.NewFloat(x).SetPrec(uint(digitBits * (len(digits) + 2))) }
	a, b, t := number(1), number(0).Sqrt(number(0.5)), number(0.25)
	for step := range 12 {
		mean := number(0).Add(a, b)
		mean.SetMantExp(mean, -1)
		gap := number(0).Sub(a, mean)
		t.Sub(t, gap.SetMantExp(gap.Mul(gap, gap), step))
		a, b = mean, b.Sqrt(b.Mul(a, b))
	}
	rest := t.Quo(t.Add(t, t), a.Mul(a, a))
	for i := range digits {
		digit, _ := rest.SetMantExp(rest, digitBits).Int64()
		digits[i] = float64(digit)
		rest.Sub(rest, number(digits[i]))
	}
	return digits
})

// quarterTurns returns a whole number of them, modulo 4, and the at most π/4 radians that x has over.
func quarterTurns(x Value) (quarters, rest Value) {
	exponent := x.Abs().Bitcast(I64).Shr(x.f.Int(52)).Convert(I32).Plus(-1023 - 52 - 2)
	window := exponent.Max(exponent.Const(0)).Div(exponent.Const(digitBits))
	scaled, digits := x.Mul(powerOfTwo(window.Times(-digitBits).Convert(I64), F64)), twoOverPi()
	sum, quarters := single(x.Const(0)), x.Const(0)
	for i := range windowDigits {
		digit := x.Const(digits[i])
		for w := 1; w <= lastWindow; w++ {
			digit = window.Eq(window.Const(float64(w))).Select(x.Const(digits[w+i]), digit)
		}
		product := exactProduct(scaled, digit.Mul(x.Const(math.Ldexp(1, -digitBits*(i+1)))))
		for _, term := range []Value{product.high, product.low} {
			sum = sum.add(single(fraction(term.Mul(x.Const(0.25))).Times(4)))
			whole := sum.high.Round()
			sum.high, quarters = sum.high.Sub(whole), quarters.Add(whole)
		}
	}
	return quarters, exactSum(sum.high, sum.low).mul(pair{x.Const(math.Pi / 2), x.Const(halfPiRest)}).rounded()
}

// sineOfQuarters returns sin(quarters·π/2 + r).
func sineOfQuarters(quarters, r Value) Value {
	square, n := r.Mul(r), cast(quarters, I32)
	sine := fma(taylor(8, func(i int) float64 { return -alternating(i) / factorial(2*i+3) }).At(square), square.Mul(r), r)
	cosine := taylor(10, func(i int) float64 { return alternating(i) / factorial(2*i) }).At(square)
	size := n.And(n.Const(1)).Convert(Bool).Select(cosine, sine)
	return n.And(n.Const(2)).Convert(Bool).Select(size.Neg(), size)
}

func sin64(x Value) Value {
	return x.Abs().Lt(x.Const(0x1p-27)).Select(x, sineOfQuarters(quarterTurns(x)))
}

func cos64(x Value) Value {
	quarters, r := quarterTurns(x)
	return sineOfQuarters(quarters.Plus(1), r)
}

// fmod64 is exact: long division, in digits small enough that a fused multiply-add loses nothing.
func fmod64(x, y Value) Value {
	const digit = 1 << 50
	f, size, least := x.f, x.Abs(), y.Abs()
	defined := size.Lt(x.Const(math.Inf(1))).And(least.Gt(x.Const(0)))
	rest := f.Var(size)
	f.If(defined.And(size.Ge(least)), func() {
		divisor := f.Var(least)
		f.While(func() Value { return divisor.Get().Times(digit).Le(size) }, func() { divisor.Set(divisor.Get().Times(digit)) })
		f.Do(func() Value {
			d := divisor.Get()
			left := fma(rest.Get().Div(d).Floor().Neg(), d, rest.Get())
			rest.Set(left.Lt(x.Const(0)).Select(left.Add(d), left))
			divisor.Set(d.Mul(x.Const(1.0 / digit)))
			return d.Gt(least)
		})
	})
	return defined.Select(rest.Get().CopySign(x), x.Const(math.NaN()))
}
