package cpu

import (
	"fmt"
	"math"
	"slices"
	"testing"

	"github.com/gocompile/gocompile/graph"
	"github.com/gocompile/gocompile/graph/kernel"
)

// attentionRule adds a mask to a sketch, and may change its score and slope.
type attentionRule func(s *sketch)

func unmasked(s *sketch) { s.k.Mask = s.constant(graph.Bool, 1) }

func causal(s *sketch) {
	s.k.Mask = s.op(graph.Le, s.iota(0, s.layout(kernel.SourceDim)), s.iota(0, s.layout(kernel.QueryDim)))
}

func chunked(size float64) attentionRule {
	return func(s *sketch) {
		causal(s)
		chunk := func(dim int) valueID { return s.op(graph.Div, s.iota(0, s.layout(dim)), s.constant(graph.I64, size)) }
		s.k.Mask = s.op(graph.And, s.k.Mask, s.op(graph.Eq, chunk(kernel.SourceDim), chunk(kernel.QueryDim)))
	}
}

// cappedAndBiased has a random mask for each sequence and member of a group, and a score with a slope.
func cappedAndBiased(s *sketch) {
	s.k.Mask = s.load(graph.Bool, s.layout(kernel.BatchDim, kernel.GroupDim, kernel.QueryDim, kernel.SourceDim))
	capped := s.op(graph.Tanh, s.k.Score)
	s.k.Score = s.op(graph.Add, capped, s.load(graph.F32, s.layout(kernel.KeyHeadDim, kernel.SourceDim)))
	s.k.Slope = s.op(graph.Sub, s.k.Slope, s.op(graph.Mul, capped, capped))
}

// gapped is causal, but leaves out every query and key whose position is 1 modulo 4.
func gapped(s *sketch) {
	causal(s)
	for _, dim := range []int{kernel.QueryDim, kernel.SourceDim} {
		residue := s.op(graph.And, s.iota(3, s.layout(dim)), s.constant(graph.I64, 3))
		s.k.Mask = s.op(graph.And, s.k.Mask, s.op(graph.Lt, s.constant(graph.I64, 0), residue))
	}
}

// newAttention returns the backward pass, whose leading operands are those of the forward pass.
func newAttention(t testing.TB, rule attentionRule, dims ...int) *sketch {
	const featureDim = kernel.SourceDim + 1
	s := newSketch(t, kernel.AttentionGrad, dims...)
	s.k.HeadDim = dims[featureDim]
	queries, keys := s.layout(kernel.BatchDim, kernel.QueryDim, kernel.KeyHeadDim, kernel.GroupDim, featureDim), s.layout(kernel.BatchDim, kernel.SourceDim, kernel.KeyHeadDim, featureDim)
	rows := s.layout(kernel.BatchDim, kernel.KeyHeadDim, kernel.GroupDim, kernel.QueryDim)
	for operand, strides := range [][]int{queries, keys, keys, s.layout(), queries, rows, queries, queries, keys, keys} {
		s.operand(graph.F32, strides, operand <= kernel.Scale || operand == kernel.DOut)
	}
	s.buffer(kernel.Scale).floats()[0] = float32(1 / math.Sqrt(float64(s.k.HeadDim)))
	s.k.Score, s.k.Slope = s.instr(kernel.Instr{Op: graph.Score, DType: graph.F32}), s.constant(graph.F32, 1)
	rule(s)
	return s
}

func (s *sketch) forwardCall() kernel.Call {
	forward := *s.k
	forward.Kind = kernel.Attention
	return kernel.NewCall(&forward, s.dims, s.args)
}

// attentionByDefinition returns the outputs and the gradients, by operand.
func (s *sketch) attentionByDefinition() map[int][]float64 {
	want := map[int][]float64{}
	for _, operand := range []int{kernel.Out, kernel.LSE, kernel.DQ, kernel.DK, kernel.DV} {
		want[operand] = make([]float64, s.buffer(operand).len())
	}
	index, values := make([]int, len(s.dims)), make([]graph.Bits, len(s.k.Body))
	scale := float64(s.buffer(kernel.Scale).floats()[0])
	in := func(operand int) []float32 {
		return s.buffer(operand).floats()[s.offset(operand, index...):][:s.k.HeadDim]
	}
	dot := func(x, y int) (sum float64) {
		ys := in(y)
		for d, x := range in(x) {
			sum += float64(x) * float64(ys[d])
		}
		return sum
	}
	add := func(into int, factor float64, from int) {
		sums := want[into][s.offset(into, index...):]
		for d, x := range in(from) {
			sums[d] += factor * float64(x)
		}
	}
	type position struct {
		key                   int
		score, slope, dWeight float64
	}
	s.forPoints(index, 0, kernel.SourceDim, func() {
		var row []position
		highest, total, delta := math.Inf(-1), 0.0, 0.0
		s.forPoints(index, kernel.SourceDim, kernel.SourceDim+1, func() {
			values[0] = graph.FloatBits(graph.F32, scale*dot(kernel.Q, kernel.K))
			if s.evaluate(values, len(values), index); values[s.k.Mask] != 0 {
				p := position{index[kernel.SourceDim], values[s.k.Score].Float(graph.F32), values[s.k.Slope].Float(graph.F32), dot(kernel.DOut, kernel.V)}
				row, highest = append(row, p), max(highest, p.score)
			}
		})
		for _, p := range row {
			total += math.Exp(p.score - highest)
		}
		lse := highest + math.Log(total)
		want[kernel.LSE][s.offset(kernel.LSE, index...)] = lse
		for _, p := range row {
			delta += math.Exp(p.score-lse) * p.dWeight
		}
		for _, p := range row {
			index[kernel.SourceDim] = p.key
			weight := math.Exp(p.score - lse)
			dScore := weight * (p.dWeight - delta) * p.slope * scale
			add(kernel.Out, weight, kernel.V)
			add(kernel.DV, weight, kernel.DOut)
			add(kernel.DQ, dScore, kernel.K)
			add(kernel.DK, dScore, kernel.Q)
		}
	})
	return want
}

func (s *sketch) checkAttention(target Target) {
	const tolerance = 1e-5
	s.t.Helper()
	run(s.t, target, s.forwardCall(), s.buffers)
	run(s.t, target, s.call(), s.buffers)
	for operand, want := range s.attentionByDefinition() {
		for i, got := range s.buffer(operand).floats() {
			if !near(float64(got), want[i], tolerance*max(1, math.Abs(want[i]))) {
				s.t.Fatalf("operand %d[%d] = %v, want %v, at sizes %v of\n%v", operand, i, got, want[i], s.dims, s.k)
			}
		}
	}
}

func TestAttentionAtEachLength(t *testing.T) {
	onEachTarget(t, func(t *testing.T, target Target) {
		for _, n := range append(edgeSizes(target), 7, 9, blockRows-1, blockRows, blockRows+1, 70) {
			newAttention(t, causal, 2, 2, 2, n, n, 8).checkAttention(target)
			newAttention(t, unmasked, 2, 2, 2, n, 37, 8).checkAttention(target)
			newAttention(t, unmasked, 2, 2, 2, 37, n, 8).checkAttention(target)
		}
	})
}

func TestAttentionAtEachHeadSize(t *testing.T) {
	onEachTarget(t, func(t *testing.T, target Target) {
		for _, size := range []int{1, 3, 16, 17, 64, 128} {
			newAttention(t, causal, 1, 2, 2, 45, 45, size).checkAttention(target)
		}
	})
}

// narrowHeads gives every operand with a head dimension the type dtype.
func (s *sketch) narrowHeads(dtype graph.DType) *sketch {
	for operand := kernel.Q; operand <= kernel.DV; operand++ {
		if operand == kernel.Scale || operand == kernel.LSE {
			continue
		}
		wide := s.buffer(operand)
		narrow := newBuffer(s.t, dtype, wide.len())
		for i, x := range wide.floats() {
			narrow.set(i, graph.FloatBits(dtype, float64(x)))
		}
		s.k.Operands[operand].DType, s.buffers[s.args[operand].Buffer] = dtype, narrow
	}
	return s
}

func TestAttentionOnHalvesRoundsOnlyItsResults(t *testing.T) {
	onEachTarget(t, func(t *testing.T, target Target) {
		for size, dtype := range map[int]graph.DType{8: graph.BF16, 17: graph.F16} {
			wide := newAttention(t, causal, 1, 2, 2, 45, 45, size)
			narrow := newAttention(t, causal, 1, 2, 2, 45, 45, size).narrowHeads(dtype)
			compare := func(call func(*sketch) kernel.Call, inputs, results []int) {
				for _, operand := range inputs {
					for i := range wide.buffer(operand).len() {
						wide.buffer(operand).floats()[i] = float32(narrow.buffer(operand).get(i).Float(dtype))
					}
				}
				run(t, target, call(wide), wide.buffers)
				run(t, target, call(narrow), narrow.buffers)
				for _, operand := range results {
					got := narrow.buffer(operand)
					for i, x := range wide.buffer(operand).floats() {
						if got.get(i) != graph.FloatBits(got.dtype, float64(x)) {
							t.Fatalf("%v operand %d[%d] = %s, want %v", dtype, operand, i, got.get(i).Format(got.dtype), x)
						}
					}
				}
			}
			compare((*sketch).forwardCall, []int{kernel.Q, kernel.K, kernel.V}, []int{kernel.Out, kernel.LSE})
			compare((*sketch).call, []int{kernel.Out, kernel.DOut}, []int{kernel.DQ, kernel.DK, kernel.DV})
		}
	})
}

func TestAttentionRules(t *testing.T) {
	onEachTarget(t, func(t *testing.T, target Target) {
		newAttention(t, chunked(100), 1, 1, 2, 270, 270, 8).checkAttention(target)
		newAttention(t, cappedAndBiased, 2, 2, 3, 35, 41, 12).checkAttention(target)
	})
}

func TestAttentionWithHugeScores(t *testing.T) {
	onEachTarget(t, func(t *testing.T, target Target) {
		s := newAttention(t, causal, 2, 2, 2, 40, 40, 8)
		for i := range s.buffer(kernel.Q).floats() {
			s.buffer(kernel.Q).floats()[i] *= 1e4
		}
		run(t, target, s.forwardCall(), s.buffers)
		want := s.attentionByDefinition()[kernel.Out]
		for i, got := range s.buffer(kernel.Out).floats() {
			if !near(float64(got), want[i], 1e-2) {
				t.Fatalf("out[%d] = %v, want %v", i, got, want[i])
			}
		}
	})
}

func TestMaskedPositionsContributeNothing(t *testing.T) {
	onEachTarget(t, func(t *testing.T, target Target) {
		for _, size := range []int{2, 8, 20} {
			const n = 40
			clean := newAttention(t, gapped, 1, 1, 1, n, n, size)
			clean.checkAttention(target)
			for _, operand := range []int{kernel.Q, kernel.K, kernel.V, kernel.DOut} {
				s := newAttention(t, gapped, 1, 1, 1, n, n, size)
				s.buffer(operand).floats()[1*size] = float32(math.NaN())
				s.buffer(operand).floats()[37*size+1] = float32(math.Inf(1))
				s.checkAttention(target)
				for _, result := range []int{kernel.Out, kernel.DQ, kernel.DK, kernel.DV} {
					if !slices.Equal(s.buffer(result).floats(), clean.buffer(result).floats()) {
						t.Errorf("masked elements of operand %d changed operand %d", operand, result)
					}
				}
			}
		}
	})
}

func TestNaNReachesOnlyTheQueriesThatSeeIt(t *testing.T) {
	onEachTarget(t, func(t *testing.T, target Target) {
		for _, operand := range []int{kernel.K, kernel.V} {
			s := newAttention(t, causal, 2, 2, 2, 40, 40, 8)
			s.buffer(operand).floats()[s.offset(operand, 0, 1, 0, 0, 21, 3)] = float32(math.NaN())
			s.checkAttention(target)
		}
	})
}

// BenchmarkAttention counts the operations of the positions that the mask includes.
func BenchmarkAttention(b *testing.B) {
	for _, c := range []struct {
		rule attentionRule
		span int
		dims []int
	}{
		{causal, 256, []int{8, 4, 2, 256, 256, 8}},
		{causal, 512, []int{2, 4, 2, 512, 512, 64}},
		{chunked(128), 128, []int{4, 2, 2, 256, 256, 64}},
		{causal, 16, []int{1, 4, 2, 16, 16, 8}},
		{causal, 1024, []int{1, 2, 2, 1024, 1024, 128}},
	} {
		s := newAttention(b, c.rule, c.dims...)
		product := float64(c.dims[kernel.BatchDim] * c.dims[kernel.KeyHeadDim] * c.dims[kernel.GroupDim] * c.dims[kernel.QueryDim] * (c.span + 1) * s.k.HeadDim)
		b.Run(fmt.Sprint("forward", c.dims), func(b *testing.B) { measure(b, s.forwardCall(), s.buffers, 2*product, "GFLOP/s") })
		b.Run(fmt.Sprint("backward", c.dims), func(b *testing.B) { measure(b, s.call(), s.buffers, 5*product, "GFLOP/s") })
	}
}
