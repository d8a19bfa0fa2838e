package cpu

import "github.com/gocompile/gocompile/codegen"

// This file holds the x86 instructions that LLVM would not find from portable IR. Only AVX-512 has
// vectors of 16 floats.
const avx512Lanes = 16

// avx512 calls an intrinsic on all lanes, in the current rounding mode.
func avx512(name string, x, y value) value {
	const currentRounding = 4
	f := x.Func()
	everyLane, rounding := f.Const(codegen.I16.Scalar(), -1), f.Const(codegen.I32.Scalar(), currentRounding)
	return f.Intrinsic("llvm.x86.avx512.mask."+name+".ps.512", x.Type, x, y, x, everyLane, rounding)
}

// scaleByPowerOfTwo returns x·2^floor(n), or the zero value for vectors that have no such instruction.
func scaleByPowerOfTwo(x, n value) value {
	if x.Lanes != avx512Lanes {
		return value{}
	}
	return avx512("scalef", x, n)
}

// aboveFloor returns x - floor(x) for 16 floats, and 0 for an infinity.
func aboveFloor(x value) value {
	const roundDownQuietly = 9
	return avx512("reduce", x, x.Func().Const(codegen.I32.Scalar(), roundDownQuietly))
}

// convertF16 converts 8 or 16 lanes of f16 to f32 or back, on a processor with F16C. For other
// vectors it returns the zero value.
func convertF16(x value) value {
	const nearestEven, currentRounding = 0, 4
	f, halves, floats := x.Func(), codegen.F16.Vector(x.Lanes), codegen.F32.Vector(x.Lanes)
	everyLane, i32 := f.Const(codegen.I16.Scalar(), -1), codegen.I32.Scalar()
	switch x.Type {
	case codegen.F16.Vector(avx512Lanes):
		return f.Intrinsic("llvm.x86.avx512.mask.vcvtph2ps.512", floats, x, f.Const(floats, 0), everyLane, f.Const(i32, currentRounding))
	case codegen.F32.Vector(avx512Lanes):
		return f.Intrinsic("llvm.x86.avx512.mask.vcvtps2ph.512", halves, x, f.Const(i32, nearestEven), f.Const(halves, 0), everyLane)
	case codegen.F16.Vector(8):
		return f.Intrinsic("llvm.x86.vcvtph2ps.256", floats, x)
	case codegen.F32.Vector(8):
		return f.Intrinsic("llvm.x86.vcvtps2ph.256", halves, x, f.Const(i32, nearestEven))
	}
	return value{}
}

// permute returns those of 8 or 16 floats, of f32 or narrower, that indices name, modulo the lanes there are.
func permute(x, indices value) value {
	if x.Elem.IsNarrow() {
		bits := codegen.I16
		if x.Elem.IsFloat8() {
			bits = codegen.I8
		}
		padded := x.Bitcast(bits).Convert(codegen.I32).Bitcast(codegen.F32)
		return permute(padded, indices).Bitcast(codegen.I32).Convert(bits).Bitcast(x.Elem)
	}
	if x.Lanes == avx512Lanes {
		return x.Func().Intrinsic("llvm.x86.avx512.permvar.sf.512", x.Type, x, indices)
	}
	return x.Func().Intrinsic("llvm.x86.avx2.permps", x.Type, x, indices)
}

// canStream reports whether the target has stores that bypass the caches, and awaitStreams.
func (t Target) canStream() bool { return t.Lanes >= 8 }

// awaitStreams orders such stores before all later ones, by which another thread may learn of them.
func awaitStreams(f *codegen.Func) { f.Intrinsic("llvm.x86.sse.sfence", codegen.Type{}) }
