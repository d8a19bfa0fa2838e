package codegen

import (
	"math"
	"math/big"

	"github.com/gocompile/gocompile/graph"
)

// The elementary functions take and return f32 lanes. They have no branch, table or call, treat
// denormals like any other number, and give what C does for zeros, infinities and NaN. Errors are
// stated in units in the last place of the exact result.

var functionsOfOne = map[graph.Op]func(x Value) Value{
	graph.Exp: orLibm("exp", Exp, exp64), graph.Expm1: orLibm("expm1", Expm1, expMinusOne64),
	graph.Log: orLibm("log", Log, log64), graph.Log1p: orLibm("log1p", Log1p, log1p64),
	graph.Sin: orLibm("sin", Sin, sin64), graph.Cos: orLibm("cos", Cos, cos64),
	graph.Erf: orLibm("erf", Erf, erf64), graph.Tanh: orLibm("tanh", Tanh, tanh64), graph.Sigmoid: Sigmoid,
}

var functionsOfTwo = map[graph.Op]func(x, y Value) Value{graph.Pow: power, graph.Fmod: remainder, graph.Atan2: Atan2}

// ln2High is ln 2 cut to 15 bits, so that its product with any f32 exponent is exact.
const (
	ln2High = 0x1.62e4p-1
	ln2Low  = math.Ln2 - ln2High
)

var (
	// (exp(r) - 1) / r
	expSeries = Economize(5, -math.Ln2/2, math.Ln2/2, func(i int) float64 { return 1 / factorial(i+2) }).After(1)
	// (log(1+f) - f) / f²
	logSeries = Economize(9, math.Sqrt2/2-1, math.Sqrt2-1, func(i int) float64 { return -alternating(i) / float64(i+2) })
	// sin(2πt) / t, in t²
	sineSeries = Economize(6, 0, 1.0/16, func(i int) float64 {
		return alternating(i) * math.Pow(2*math.Pi, float64(2*i+1)) / factorial(2*i+1)
	})
	// log2((1+s)/(1-s)) / s, in s²
	log2Series = Economize(6, 0, 0.03, func(i int) float64 { return 2 * math.Log2E / float64(2*i+1) })
	// erf(x)/x - 1, in x²
	erfSeries = Interpolate(7, 0, 1, func(s float64) float64 { return math.Erf(math.Sqrt(s))/math.Sqrt(s) - 1 })
	// log2(1 - erf(1+t))
	erfTailSeries = Interpolate(9, 0, 3, func(t float64) float64 { return math.Log2(math.Erfc(1 + t)) })
	// 2^r
	exp2Series, roughExp2Series = Exp2Series(9, -0.5, 0.5), Exp2Series(6, -0.5, 0.5)
)

// Exp2Series returns a polynomial of n terms for 2^r on [low, high] that is exactly 1 at 0.
func Exp2Series(n int, low, high float64) Polynomial {
	return Economize(n-1, low, high, func(i int) float64 { return math.Pow(math.Ln2, float64(i+1)) / factorial(i+1) }).After(1)
}

// layout returns the integer type as wide as the float e, e's bits of fraction and its exponent bias.
func layout(e Elem) (bits Elem, fraction, bias int) {
	if e == F32 {
		return I32, 23, 127
	}
	return I64, 52, 1023
}

// roundProduct returns the integer nearest to x·c, as a float and as an integer of the same width.
// Adding 1.5·2^fraction leaves it in the low bits, where reading it is defined even for a NaN.
func roundProduct(x Value, c float64) (float, integer Value) {
	bits, fraction, _ := layout(x.Elem)
	shift := x.Const(math.Ldexp(1.5, fraction))
	shifted := x.MulAdd(x.Const(c), shift)
	return shifted.Sub(shift), shifted.Bitcast(bits).Sub(shift.Bitcast(bits))
}

// powerOfTwo returns the float 2^n, which must be normal; one less than the least such n gives 0.
func powerOfTwo(n Value, e Elem) Value {
	_, fraction, bias := layout(e)
	return n.Plus(bias).Shl(n.Const(float64(fraction))).Bitcast(e)
}

// reduceByLn2 returns n, also as a float, and r with x = n·ln 2 + r and |r| <= ln 2 / 2.
func reduceByLn2(x Value) (whole, n, r Value) {
	whole, n = roundProduct(x, math.Log2E)
	return whole, n, whole.MulAdd(x.Const(-ln2Low), whole.MulAdd(x.Const(-ln2High), x))
}

// Exp returns e^x, within 1.5 units.
func Exp(x Value) Value {
	if !x.f.Module.SlowDenormals {
		return expInRange(x.Clamp(x.Const(-105), x.Const(89)))
	}
	zero, vanishes := x.Const(0), x.Lt(x.Const(-104)) // rounding to 0 would be as slow as a denormal
	return vanishes.Select(zero, expInRange(vanishes.Select(zero, x.Const(89).Min(x))))
}

func expInRange(x Value) Value {
	whole, n, r := reduceByLn2(x)
	power := expSeries.After(1).At(r)
	if scale := x.f.Module.Scale; scale != nil {
		if result := scale(power, whole); result.Valid() {
			return result
		}
	}
	half := n.Sar(n.Const(1)) // 2^n itself may be out of range
	return power.Mul(powerOfTwo(half, F32)).Mul(powerOfTwo(n.Sub(half), F32))
}

// Exp2 returns 2^x for x from -125 to 127, within 6 units. Unlike the others it trades accuracy and range for speed.
func Exp2(x Value) Value {
	_, fraction, bias := layout(F32)
	shift := x.Const(math.Ldexp(1.5, fraction) + float64(bias)) // see roundProduct; this leaves the biased exponent
	shifted := x.Add(shift)
	bits := shifted.Bitcast(I32)
	return roughExp2Series.At(x.Sub(shifted.Sub(shift))).Mul(bits.Shl(bits.Const(float64(fraction))).Bitcast(F32))
}

// Sigmoid returns 1 / (1 + e^-x), within 3 units. It takes f64 as well.
func Sigmoid(x Value) Value {
	if x.f.Module.SlowDenormals {
		x = x.Const(40).Min(x) // the result is 1 from there on
	}
	small := orLibm("exp", Exp, exp64)(x.Abs().Neg())
	n, d := x.Lt(x.Const(0)).Select(small, x.Const(1)), small.Plus(1)
	guess := x.f.Module.Reciprocal
	if guess == nil || x.Elem != F32 {
		return n.Div(d)
	}
	// Newton's steps round as a division does, but for its checks of range: n is tiny only where d is 1.
	r := guess(d)
	r = r.MulAdd(d.Neg().MulAdd(r, x.Const(1)), r)
	q := n.Mul(r)
	return d.Neg().MulAdd(q, n).MulAdd(r, q)
}

// smallExpm1 returns e^r - 1 for the r that reduceByLn2 gives.
func smallExpm1(r Value) Value { return expSeries[1:].At(r).MulAdd(r.Mul(r), r) }

// Expm1 returns e^x - 1, within 2 units.
func Expm1(x Value) Value {
	_, n, r := reduceByLn2(x.Clamp(x.Const(-20), x.Const(89)))
	scale := powerOfTwo(n.Plus(-1), F32) // 2^n itself may be out of range
	half := smallExpm1(r).MulAdd(scale, scale.Sub(x.Const(0.5)))
	return x.Abs().Lt(x.Const(0x1p-25)).Select(x, half.Times(2))
}

// Erf returns the error function, within 1.5 units. From 4 on it rounds to 1.
func Erf(x Value) Value {
	size := x.Const(4).Min(x.Abs())
	near := erfSeries.At(size.Mul(size)).MulAdd(size, size)
	far := x.Const(1).Sub(Exp2(erfTailSeries.At(size.Plus(-1))))
	return size.Lt(x.Const(1)).Select(near, far).CopySign(x)
}

// Tanh returns the hyperbolic tangent, within 3 units. It is m / (m + 2) for m = e^2|x| - 1.
func Tanh(x Value) Value {
	_, n, r := reduceByLn2(x.Const(10).Min(x.Abs()).Times(2))
	scale := powerOfTwo(n, F32)
	m := smallExpm1(r).MulAdd(scale, scale.Plus(-1))
	return m.Div(m.Plus(2)).CopySign(x)
}

// splitExponent returns m and e with x = m·2^e and m in [√½, √2), for a positive normal x.
func splitExponent(x Value) (m, e Value) {
	integer, fraction, _ := layout(x.Elem)
	bits := x.Bitcast(integer)
	shift := bits.Const(float64(fraction))
	n := bits.Sub(x.Const(math.Sqrt2 / 2).Bitcast(integer)).Sar(shift)
	return bits.Sub(n.Shl(shift)).Bitcast(x.Elem), n.Convert(I32).Convert(x.Elem)
}

// finishLog returns result where x is positive and finite, and the logarithm of x elsewhere.
func finishLog(x, result Value) Value {
	zero := x.Const(0)
	result = x.Lt(x.Const(math.Inf(1))).Select(result, x)
	result = x.Lt(zero).Select(x.Const(math.NaN()), result)
	return x.Eq(zero).Select(x.Const(math.Inf(-1)), result)
}

// logOfParts returns log(m·2^e) + small, for the parts that splitExponent gives.
func logOfParts(m, e, small Value) Value {
	f := m.Plus(-1)
	rest := logSeries.At(f).MulAdd(f.Mul(f), e.MulAdd(e.Const(ln2Low), small))
	return e.MulAdd(e.Const(ln2High), f.Add(rest))
}

// Log returns the natural logarithm, within 1.5 units.
func Log(x Value) Value {
	denormal := x.Lt(x.Const(0x1p-126))
	m, e := splitExponent(denormal.Select(x.Times(1<<23), x))
	return finishLog(x, logOfParts(m, denormal.Select(e.Plus(-23), e), x.Const(0)))
}

// Log1p returns log(1 + x), within 1.5 units.
func Log1p(x Value) Value {
	sum := x.Plus(1)
	lost := x.Sub(sum.Plus(-1))
	m, e := splitExponent(sum)
	return sum.Eq(x.Const(1)).Select(x, finishLog(sum, logOfParts(m, e, lost.Div(sum))))
}

// turnsPerRadian is 1/2π in pieces of 28 bits, whose products with an f32 are exact in f64. There
// are enough to leave 60 bits after the point for the greatest f32.
var turnsPerRadian = func() (pieces [7]float64) {
	rest, _ := new(big.Float).SetPrec(256).SetString("3.14159265358979323846264338327950288419716939937510582097494459")
	rest.Quo(big.NewFloat(0.5), rest)
	for i := range pieces {
		piece := new(big.Float).SetPrec(28).Set(rest)
		pieces[i], _ = piece.Float64()
		rest.Sub(rest, piece)
	}
	return pieces
}()

// turns returns the angle x as a fraction of a turn, in f64. Whole turns drop out of each product
// exactly, so no argument is too large.
func turns(x Value) Value {
	x = x.Convert(F64)
	sum := fraction(x.Mul(x.Const(turnsPerRadian[0])))
	for _, piece := range turnsPerRadian[1:] {
		sum = sum.Add(fraction(x.Mul(x.Const(piece))))
	}
	return sum
}

// fraction returns x less the nearest integer.
func fraction(x Value) Value { return x.Sub(x.Round()) }

// sineOfTurns returns sin(2πt) as an f32.
func sineOfTurns(t Value) Value {
	t = fraction(t)
	t = t.Abs().Min(t.Const(0.5).Sub(t.Abs())).CopySign(t)
	return sineSeries.At(t.Mul(t)).Mul(t).Convert(F32)
}

// Sin returns the sine of any finite x, within 1 unit or 1e-14.
func Sin(x Value) Value { return x.Eq(x.Const(0)).Select(x, sineOfTurns(turns(x))) }

// Cos returns the cosine of any finite x, within 1 unit or 1e-14.
func Cos(x Value) Value {
	t := turns(x)
	return sineOfTurns(t.Add(t.Const(0.25)))
}

// Pow returns x^y, within 0.51 units. It is 2^(y·log2|x|) in f64.
func Pow(x, y Value) Value {
	x, y = unify(x, y)
	base := x.Abs().Convert(F64)
	m, e := splitExponent(base)
	s := m.Plus(-1).Div(m.Plus(1))
	power := finishLog(base, log2Series.At(s.Mul(s)).MulAdd(s, e)).Mul(y.Convert(F64))
	power = power.Clamp(power.Const(-200), power.Const(200))
	whole, n := roundProduct(power, 1)
	return finishPow(x, y, exp2Series.At(power.Sub(whole)).Mul(powerOfTwo(n, F64)).Convert(F32))
}

// finishPow returns x^y, given the result for |x| where that is not 1 and y is not 0.
func finishPow(x, y, result Value) Value {
	zero, one, half := x.Const(0), x.Const(1), y.Mul(y.Const(0.5))
	result = x.Abs().Eq(one).Or(y.Eq(zero)).Select(one, result)
	integral := y.Round().Eq(y)
	result = integral.And(half.Round().Ne(half)).Select(result.CopySign(x), result)
	undefined := x.Lt(zero).And(x.Gt(x.Const(math.Inf(-1)))).And(integral.Not())
	return undefined.Select(x.Const(math.NaN()), result)
}

// Atan2 returns the angle of the point (x, y), within 3 units. It takes f64 as well. Symmetry brings
// the point to within π/8 of the first axis or of the diagonal.
func Atan2(y, x Value) Value {
	y, x = unify(y, x)
	zero, one := x.Const(0), x.Const(1)
	low, high := x.Abs().Min(y.Abs()), x.Abs().Max(y.Abs())
	slope := low.Eq(zero).Select(zero, low.Eq(high).Select(one, low.Div(high)))
	diagonal := slope.Gt(x.Const(math.Sqrt2 - 1))
	t := diagonal.Select(slope.Plus(-1).Div(slope.Plus(1)), slope)

	term := func(i int) float64 { return -alternating(i) / float64(2*i+3) } // of (atan(t) - t) / t³, in t²
	series := Economize(5, 0, 3-2*math.Sqrt2, term)
	if x.Elem == F64 {
		series = taylor(20, term)
	}
	angle := series.At(t.Mul(t)).MulAdd(t.Mul(t).Mul(t), t).Add(diagonal.Select(x.Const(math.Pi/4), zero))
	angle = y.Abs().Gt(x.Abs()).Select(x.Const(math.Pi/2).Sub(angle), angle)
	angle = one.CopySign(x).Lt(zero).Select(x.Const(math.Pi).Sub(angle), angle)
	return x.IsNaN().Or(y.IsNaN()).Select(x.Add(y), angle.CopySign(y))
}
