package codegen

// Halves are converted by integer arithmetic on their bits. LLVM's own conversions call into
// compiler-rt on processors that lack an instruction, and x86's instruction for bf16 flushes
// denormals. Narrowing gives the very bits that graph.FloatBits does, a NaN's payload included.

const (
	f16Shift    = 23 - 10          // the bits of fraction that an f16 lacks
	f16Rebias   = (127 - 15) << 23 // what an f32's exponent field has over an f16's
	f16Infinity = 0x7c00
	f16Quiet    = 0x0200
	f16Sign     = 0x8000
	bf16Quiet   = 0x0040
)

// widen returns the halves x as f32, which is exact.
func widen(x Value) Value {
	if hook := x.f.Module.ConvertF16; hook != nil && x.Elem == F16 {
		if wide := hook(x); wide.Valid() {
			return wide
		}
	}
	t := I32.Vector(x.Lanes)
	bits := Value{t, x.f, x.f.block.NewZExt(x.ir, t.llvm())}
	n := bits.integer
	if x.Elem == BF16 {
		return bits.Shl(n(16)).Bitcast(F32)
	}
	magnitude := bits.And(n(f16Sign - 1))
	normal := magnitude.Shl(n(f16Shift)).Plus(f16Rebias)
	denormal := magnitude.Convert(F32).Mul(x.f.Const(F32.Scalar(), 0x1p-24)).Bitcast(I32)
	wide := magnitude.Lt(n(1<<10)).Select(denormal, normal)
	wide = magnitude.Ge(n(f16Infinity)).Select(normal.Plus(f16Rebias), wide)
	wide = magnitude.Gt(n(f16Infinity)).Select(wide.Or(n(f16Quiet<<f16Shift)), wide)
	return wide.Or(bits.And(n(f16Sign)).Shl(n(16))).Bitcast(F32)
}

// narrow rounds the f32 x to the nearest half of type to, and ties to the even one.
func narrow(x Value, to Elem) Value {
	if hook := x.f.Module.ConvertF16; hook != nil && to == F16 {
		if half := hook(x); half.Valid() {
			return half
		}
	}
	if hook := x.f.Module.NarrowBF16; hook != nil && to == BF16 {
		return hook(x)
	}
	bits := x.Bitcast(I32)
	n := bits.integer
	upper := bits.Shr(n(16))
	if to == BF16 {
		return x.IsNaN().Select(upper.Or(n(bf16Quiet)), roundOff(bits, 16)).Convert(I16).Bitcast(BF16)
	}
	size, half := x.Abs(), x.Const(0.5)
	normal := roundOff(size.Bitcast(I32).Plus(-f16Rebias), f16Shift).Min(n(f16Infinity))
	// The last place of 0.5 is the least f16, so adding it rounds a denormal and aligns its bits.
	denormal := size.Add(half).Bitcast(I32).Sub(half.Bitcast(I32))
	nan := bits.Shr(n(f16Shift)).And(n(f16Sign - 1)).Or(n(f16Infinity | f16Quiet))
	magnitude := x.IsNaN().Select(nan, size.Lt(x.Const(0x1p-14)).Select(denormal, normal))
	return magnitude.Or(upper.And(n(f16Sign))).Convert(I16).Bitcast(F16)
}

// roundOff drops the low bits of the integer x, rounding to nearest even.
func roundOff(x Value, bits int) Value {
	shift := x.integer(int64(bits))
	odd := x.Shr(shift).And(x.integer(1))
	return x.Plus(1<<(bits-1) - 1).Add(odd).Shr(shift)
}
