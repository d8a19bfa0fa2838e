package cpu

import (
	"github.com/gocompile/gocompile/codegen"
	"github.com/gocompile/gocompile/graph"
	"github.com/gocompile/gocompile/graph/kernel"
)

// pairs has in each word the two bf16 at consecutive indices of K. Pairs begin where their region does, and
// an odd region ends in a zero in both factors. AVX-512's instructions that round factors and complete sums
// flush denormals; otherwise they agree with graph.Cast.
var pairs = &packing{
	dtype: graph.BF16, stepDepth: 2, stepUnit: 1, privatePackings: 2, suffix: "_of_pairs",
	wordsAcross: partFrame.pairsAcross, wordsAlong: partFrame.pairsAlong,
	roundSum: func(sum value) value {
		if sum.Func().Module.ModelsBF16 {
			return modelRounding(sum)
		}
		return sum.Func().Intrinsic("llvm.x86.avx512bf16.cvtneps2bf16.512", codegen.BF16.Vector(sum.Lanes), sum)
	},
}

// dotProducts is vdpbf16ps. It takes denormal factors as zero, flushes denormal sums, and adds the later
// index of a pair first.
var dotProducts = &matrixUnit{packing: pairs, tile: tileShape{8, 3}, shortRows: 4, stepCost: 0.2, multiplyAdd: func(a, b, sum value) value {
	if sum.Func().Module.ModelsBF16 {
		return modelDotProduct(a, b, sum)
	}
	return sum.Func().Intrinsic("llvm.x86.avx512bf16.dpbf16ps.512", sum.Type, sum, a.Bitcast(codegen.I32), b.Bitcast(codegen.I32))
}}

func (f partFrame) pairsAcross(k, first value, span codegen.Span) value {
	at := func(k value) *codegen.Body { return f.corner.At(partColumns, k).Across(first, span) }
	exists := k.Plus(1).Lt(f.columns)
	even, odd := f.unrounded(at(k)), f.unrounded(at(exists.Select(k.Plus(1), k)))
	words := pairUp(even, odd).Bitcast(codegen.I32)
	return words.And(exists.Select(f.Int(-1), f.Int(0xffff)).Convert(codegen.I32)).Bitcast(codegen.F32)
}

func (f partFrame) pairsAlong(row *codegen.Body, k, exists value) value {
	along := func(first, lanes int) *codegen.Body {
		span := codegen.Span{Dim: partColumns, Lanes: lanes, Mask: exists}
		if exists.Valid() && lanes < exists.Lanes {
			span.Mask = exists.Slice(first, lanes)
		}
		return row.Across(k.Plus(first), span)
	}
	if in := f.k.Body[f.factor()]; in.Op == graph.Input && f.k.Operands[in.Operand].Steps[partColumns] == kernel.Unit {
		return along(0, 2*f.Lanes).Vector(f.factor()).Bitcast(codegen.F32)
	}
	both := joinAsBF16(f.unrounded(along(0, f.Lanes)), f.unrounded(along(f.Lanes, f.Lanes)))
	return exists.Select(both, both.Const(0)).Bitcast(codegen.F32) // a prologue may make anything of absent lanes
}

// unrounded returns the bf16 factor at point, or the f32 that it is a cast of.
func (f partFrame) unrounded(point *codegen.Body) value {
	from, _ := castFrom(f.k, f.factor(), graph.BF16)
	return point.Vector(from)
}

// castFrom returns the argument of v if v is a cast between f32 and bf16 whose result has type to, and
// otherwise v.
func castFrom(k *kernel.Kernel, v kernel.Value, to graph.DType) (from kernel.Value, ok bool) {
	in := k.Body[v]
	if in.Op != graph.Cast || in.DType != to {
		return v, false
	}
	source := k.Body[in.Args[0]].DType
	if source == graph.F32 && to == graph.BF16 || source == graph.BF16 && to == graph.F32 {
		return in.Args[0], true
	}
	return v, false
}

// joinAsBF16 returns the lanes of low and then those of high, rounded to bf16 if they are f32.
func joinAsBF16(low, high value) value {
	if low.Elem == codegen.F32 && low.Func().Module.ModelsBF16 {
		low, high = modelRounding(low), modelRounding(high)
	}
	if low.Elem == codegen.F32 {
		return low.Func().Intrinsic("llvm.x86.avx512bf16.cvtne2ps2bf16.512", codegen.BF16.Vector(2*low.Lanes), high, low)
	}
	return low.Shuffle(high, 2*low.Lanes, func(i int) int { return i })
}

// pairUp returns the words that pair each lane of even with that of odd.
func pairUp(even, odd value) value {
	both := joinAsBF16(even, odd)
	return both.Shuffle(both, both.Lanes, func(i int) int { return i/2 + i%2*even.Lanes }).Bitcast(codegen.F32)
}
