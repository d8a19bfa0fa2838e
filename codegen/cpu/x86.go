package cpu

import (
	"github.com/gocompile/gocompile/codegen"
	"github.com/gocompile/gocompile/graph"
)

// extensions are the instructions that LLVM would not find from portable IR. Those that a target lacks are nil.
type extensions struct {
	scale        func(x, n value) value       // x·2^floor(n); it may decline, with the zero value
	aboveFloor   func(x value) value          // x - floor(x), and 0 for an infinity
	permute      func(x, indices value) value // the floats that indices name, modulo the lanes there are
	awaitStreams func(f *codegen.Func)        // orders stores that bypass the caches before all later ones
}

const avx512Lanes = 16

var avx2Extensions = &extensions{permute: permuteBy("llvm.x86.avx2.permps"), awaitStreams: storeFence}

var avx512Extensions = &extensions{
	scale: func(x, n value) value {
		if x.Lanes != avx512Lanes {
			return value{}
		}
		return avx512("scalef", x, n)
	},
	aboveFloor: func(x value) value {
		const roundDownQuietly = 9
		return avx512("reduce", x, x.Func().Const(codegen.I32.Scalar(), roundDownQuietly))
	},
	permute: permuteBy("llvm.x86.avx512.permvar.sf.512"), awaitStreams: storeFence,
}

// avx512 calls an intrinsic on all lanes, in the current rounding mode.
func avx512(name string, x, y value) value {
	const currentRounding = 4
	f := x.Func()
	everyLane, rounding := f.Const(codegen.I16.Scalar(), -1), f.Const(codegen.I32.Scalar(), currentRounding)
	return f.Intrinsic("llvm.x86.avx512.mask."+name+".ps.512", x.Type, x, y, x, everyLane, rounding)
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

// permuteBy returns the permutation that an intrinsic makes of f32, extended to narrower floats.
func permuteBy(intrinsic string) func(x, indices value) value {
	return func(x, indices value) value {
		if !x.Elem.IsNarrow() {
			return x.Func().Intrinsic(intrinsic, x.Type, x, indices)
		}
		bits := codegen.I16
		if x.Elem.IsFloat8() {
			bits = codegen.I8
		}
		padded := x.Bitcast(bits).Convert(codegen.I32).Bitcast(codegen.F32)
		return permuteBy(intrinsic)(padded, indices).Bitcast(codegen.I32).Convert(bits).Bitcast(x.Elem)
	}
}

// lookUp picks from a table of graph.Levels floats, which is one vector or two. For other vectors it returns the zero value.
func (t Target) lookUp(table, indices value) value {
	if t.permute == nil || indices.Lanes != t.Lanes {
		return value{}
	}
	from := func(first int) value { return t.permute(table.Skip(first).LoadVector(t.Lanes, value{}), indices) }
	if t.Lanes == graph.Levels {
		return from(0)
	}
	return indices.Lt(indices.Const(float64(t.Lanes))).Select(from(0), from(t.Lanes))
}

func storeFence(f *codegen.Func) { f.Intrinsic("llvm.x86.sse.sfence", codegen.Type{}) }

// canStream reports whether the target has stores that bypass the caches.
func (e *extensions) canStream() bool { return e.awaitStreams != nil }
