package cpu

import (
	"fmt"
	"math"
	"slices"
	"testing"

	"github.com/gocompile/gocompile/graph"
	"github.com/gocompile/gocompile/graph/kernel"
	"github.com/gocompile/gocompile/graph/kernel/kerneltest"
)

const attentionTolerance = 1e-5

func TestAttentionAtEachLength(t *testing.T) {
	onEachTarget(t, func(t *testing.T, target Target) {
		for _, n := range append(edgeSizes(target), 7, 9, blockRows-1, blockRows, blockRows+1, 70) {
			kerneltest.NewAttention(t, kerneltest.Causal, 2, 2, 2, n, n, 8).Check(on(target), attentionTolerance)
			kerneltest.NewAttention(t, kerneltest.Unmasked, 2, 2, 2, n, 37, 8).Check(on(target), attentionTolerance)
			kerneltest.NewAttention(t, kerneltest.Unmasked, 2, 2, 2, 37, n, 8).Check(on(target), attentionTolerance)
		}
	})
}

func TestAttentionAtEachHeadSize(t *testing.T) {
	onEachTarget(t, func(t *testing.T, target Target) {
		for _, size := range []int{1, 3, 16, 17, 64, 128} {
			kerneltest.NewAttention(t, kerneltest.Causal, 1, 2, 2, 45, 45, size).Check(on(target), attentionTolerance)
		}
	})
}

func TestAttentionOnHalvesRoundsOnlyItsResults(t *testing.T) {
	onEachTarget(t, func(t *testing.T, target Target) {
		for size, dtype := range map[int]graph.DType{8: graph.BF16, 17: graph.F16} { // which no target multiplies as they are
			wide := kerneltest.NewAttention(t, kerneltest.Causal, 1, 2, 2, 45, 45, size)
			narrow := kerneltest.NewAttention(t, kerneltest.Causal, 1, 2, 2, 45, 45, size).NarrowHeads(dtype)
			compare := func(call func(*kerneltest.Sketch) kernel.Call, inputs, results []int) {
				for _, operand := range inputs {
					for i := range wide.Buffer(operand).Len() {
						wide.Buffer(operand).Floats()[i] = float32(narrow.Buffer(operand).Get(i).Float(dtype))
					}
				}
				run(t, target, call(wide), wide.Buffers)
				run(t, target, call(narrow), narrow.Buffers)
				for _, operand := range results {
					got := narrow.Buffer(operand)
					for i, x := range wide.Buffer(operand).Floats() {
						if got.Get(i) != graph.FloatBits(got.DType, float64(x)) {
							t.Fatalf("%v operand %d[%d] = %s, want %v", dtype, operand, i, got.Get(i).Format(got.DType), x)
						}
					}
				}
			}
			compare((*kerneltest.Sketch).ForwardCall, []int{kernel.Q, kernel.K, kernel.V}, []int{kernel.Out, kernel.LSE})
			compare((*kerneltest.Sketch).Call, []int{kernel.Out, kernel.DOut}, []int{kernel.DQ, kernel.DK, kernel.DV})
		}
	})
}

// onEachUnitOfBF16 runs a test on the targets that multiply bf16 as it is.
func onEachUnitOfBF16(t *testing.T, test func(t *testing.T, target Target)) {
	onEachGEMMTarget(t, func(t *testing.T, target Target) {
		if target.MultipliesBF16() {
			test(t, target)
		}
	})
}

// Each weight is rounded by up to 2^-9, and so is each result.
const bf16AttentionTolerance = 0.02

func TestBF16Attention(t *testing.T) {
	onEachUnitOfBF16(t, func(t *testing.T, target Target) {
		check := func(rule kerneltest.AttentionRule, dims ...int) {
			s := kerneltest.NewAttention(t, rule, dims...).NarrowHeads(graph.BF16)
			if target.Multiplier(s.Call().Kernel) != BF16Dot {
				t.Errorf("sizes %v are multiplied in f32", dims)
			}
			s.Check(on(target), bf16AttentionTolerance)
		}
		for _, n := range []int{1, 2, 15, 17, blockRows, blockRows + 1, 100} {
			check(kerneltest.Causal, 2, 2, 2, n, n, 64)
		}
		check(kerneltest.CappedAndBiased, 2, 2, 3, 35, 70, 17)
		check(kerneltest.CappedAndBiased, 2, 2, 3, 70, 35, 17)
		check(kerneltest.Chunked(50), 1, 1, 2, 130, 130, 80)
	})
}

// The first query of a causal mask has one key, whose weight is 1 whatever its score.
func TestBF16AttentionToOneKeyHasNoGradient(t *testing.T) {
	onEachUnitOfBF16(t, func(t *testing.T, target Target) {
		s := kerneltest.NewAttention(t, kerneltest.Causal, 2, 2, 2, 5, 5, 64).NarrowHeads(graph.BF16)
		s.Check(on(target), bf16AttentionTolerance)
		for d := range s.Kernel.HeadDim {
			if got := s.Buffer(kernel.DQ).Float(d); got != 0 {
				t.Fatalf("DQ[%d] = %v", d, got)
			}
		}
	})
}

func TestAttentionRules(t *testing.T) {
	onEachTarget(t, func(t *testing.T, target Target) {
		kerneltest.NewAttention(t, kerneltest.Chunked(100), 1, 1, 2, 270, 270, 8).Check(on(target), attentionTolerance)
		kerneltest.NewAttention(t, kerneltest.CappedAndBiased, 2, 2, 3, 35, 41, 12).Check(on(target), attentionTolerance)
	})
}

func TestAttentionWithHugeScores(t *testing.T) {
	onEachTarget(t, func(t *testing.T, target Target) {
		s := kerneltest.NewAttention(t, kerneltest.Causal, 2, 2, 2, 40, 40, 8)
		for i := range s.Buffer(kernel.Q).Floats() {
			s.Buffer(kernel.Q).Floats()[i] *= 1e4
		}
		run(t, target, s.ForwardCall(), s.Buffers)
		want := s.Expected()[s.Args[kernel.Out].Buffer]
		for i, got := range s.Buffer(kernel.Out).Floats() {
			if !kerneltest.Near(float64(got), want.Float(i), 1e-2) {
				t.Fatalf("out[%d] = %v, want %v", i, got, want.Float(i))
			}
		}
	})
}

func TestMaskedPositionsContributeNothing(t *testing.T) {
	onEachGEMMTarget(t, func(t *testing.T, target Target) {
		if target.bf16 != amxModel {
			for _, size := range []int{2, 8, 20} {
				checkMaskedPositions(t, target, graph.F32, size, attentionTolerance)
			}
		}
		if target.MultipliesBF16() {
			checkMaskedPositions(t, target, graph.BF16, 64, bf16AttentionTolerance)
		}
	})
}

func checkMaskedPositions(t *testing.T, target Target, dtype graph.DType, size int, tolerance float64) {
	const n = 40
	build := func() *kerneltest.Sketch {
		return kerneltest.NewAttention(t, kerneltest.Gapped, 1, 1, 1, n, n, size).NarrowHeads(dtype)
	}
	clean := build()
	clean.Check(on(target), tolerance)
	for _, operand := range []int{kernel.Q, kernel.K, kernel.V, kernel.DOut} {
		s := build()
		s.Buffer(operand).SetFloat(1*size, math.NaN())
		s.Buffer(operand).SetFloat(37*size+1, math.Inf(1))
		s.Check(on(target), tolerance)
		for _, result := range []int{kernel.Out, kernel.DQ, kernel.DK, kernel.DV} {
			if !slices.Equal(s.Buffer(result).Bytes, clean.Buffer(result).Bytes) {
				t.Errorf("masked elements of operand %d changed operand %d, in %v", operand, result, dtype)
			}
		}
	}
}

func TestNaNReachesOnlyTheQueriesThatSeeIt(t *testing.T) {
	onEachTarget(t, func(t *testing.T, target Target) {
		for _, operand := range []int{kernel.K, kernel.V} {
			s := kerneltest.NewAttention(t, kerneltest.Causal, 2, 2, 2, 40, 40, 8)
			s.Buffer(operand).Floats()[s.Offset(operand, 0, 1, 0, 0, 21, 3)] = float32(math.NaN())
			s.Check(on(target), attentionTolerance)
		}
	})
}

// peaked spreads the scores of a row over a few hundred, as a trained model's can be, and makes the gradient as
// small as that of a mean.
func peaked(s *kerneltest.Sketch) *kerneltest.Sketch {
	for operand, factor := range map[int]float64{kernel.Q: 100, kernel.DOut: 1e-6} {
		for b, i := s.Buffer(operand), 0; i < b.Len(); i++ {
			b.SetFloat(i, factor*b.Float(i))
		}
	}
	return s
}

// BenchmarkAttention counts the operations of the positions that the mask includes.
func BenchmarkAttention(b *testing.B) {
	for _, c := range []struct {
		rule kerneltest.AttentionRule
		span int
		dims []int
	}{
		{kerneltest.Causal, 256, []int{8, 4, 2, 256, 256, 8}},
		{kerneltest.Causal, 512, []int{2, 4, 2, 512, 512, 64}},
		{kerneltest.Chunked(128), 128, []int{4, 2, 2, 256, 256, 64}},
		{kerneltest.Causal, 16, []int{1, 4, 2, 16, 16, 8}},
		{kerneltest.Causal, 1024, []int{1, 2, 2, 1024, 1024, 128}},
	} {
		for _, values := range []string{"f32", "peaked", "bf16"} {
			s := kerneltest.NewAttention(b, c.rule, c.dims...)
			switch values {
			case "peaked":
				peaked(s)
			case "bf16":
				s.NarrowHeads(graph.BF16)
			}
			product := float64(c.dims[kernel.BatchDim] * c.dims[kernel.KeyHeadDim] * c.dims[kernel.GroupDim] * c.dims[kernel.QueryDim] * (c.span + 1) * s.Kernel.HeadDim)
			b.Run(fmt.Sprint(values, "/forward", c.dims), func(b *testing.B) { measure(b, s.ForwardCall(), s.Buffers, 2*product, "GFLOP/s") })
			b.Run(fmt.Sprint(values, "/backward", c.dims), func(b *testing.B) { measure(b, s.Call(), s.Buffers, 5*product, "GFLOP/s") })
		}
	}
}
