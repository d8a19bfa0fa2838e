package codegen

import (
	"math"

	"github.com/gocompile/gocompile/graph"
)

// Unless the target has instructions for it, a float8 is converted by integer arithmetic on its bits.
// Narrowing gives the very bits that graph.FloatBits does.

const float8Sign = 0x80

// widenFloat8 returns x as f32, which is exact. It goes by way of f16, whose upper byte an e5m2 is,
// and in which an e4m3 with its exponent's field unchanged is 256 times too small.
func widenFloat8(x Value) Value {
	if hook := x.f.Module.ConvertFloat8; hook != nil {
		return hook(x, F32)
	}
	bits := x.Bitcast(I8).Convert(I16)
	n := bits.integer
	if x.Elem == E5M2 {
		return widen(bits.Shl(n(8)).Bitcast(F16))
	}
	// The sign was extended, and so has reached the top bit of the exponent too.
	half := bits.Shl(n(7)).And(n(^(1 << 14)))
	isNaN := bits.And(n(float8Sign - 1)).Eq(n(graph.Float8NaN))
	wide := widen(isNaN.Select(n(f16Infinity|f16Quiet), half).Bitcast(F16))
	return wide.Mul(wide.Const(256))
}

// narrowFloat8 rounds the f32 x to the nearest float8 of type to, and ties to the even one. It saturates.
func narrowFloat8(x Value, to Elem) Value {
	if hook := x.f.Module.ConvertFloat8; hook != nil {
		return hook(x, to)
	}
	format := graph.FormatOf(elems[to].dtype)
	size := x.Abs().Min(x.Const(format.Max))
	bits := size.Bitcast(I32)
	n := bits.integer
	normal := roundOff(bits.Plus((format.Bias-127)<<23), 23-format.Fraction)
	// The last place of aligner is the least float8, so adding it rounds a denormal and aligns its bits.
	aligner := x.Const(math.Ldexp(format.LeastNormal(), 23-format.Fraction))
	denormal := size.Add(aligner).Bitcast(I32).Sub(aligner.Bitcast(I32))
	magnitude := size.Lt(x.Const(format.LeastNormal())).Select(denormal, normal)
	signed := magnitude.Or(x.Bitcast(I32).Shr(n(24)).And(n(float8Sign)))
	return x.IsNaN().Select(n(graph.Float8NaN), signed).Convert(I8).Bitcast(to)
}
