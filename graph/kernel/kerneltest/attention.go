package kerneltest

import (
	"math"
	"testing"

	"github.com/gocompile/gocompile/graph"
	"github.com/gocompile/gocompile/graph/kernel"
)

// AttentionRule adds a mask to a sketch, and may change its score and slope.
type AttentionRule func(s *Sketch)

// Unmasked includes every position.
func Unmasked(s *Sketch) { s.Kernel.Mask = s.Constant(graph.Bool, 1) }

// Causal includes the keys up to a query's own position.
func Causal(s *Sketch) {
	s.Kernel.Mask = s.Op(graph.Le, s.Iota(0, s.Layout(kernel.SourceDim)), s.Iota(0, s.Layout(kernel.QueryDim)))
}

// Chunked is Causal within chunks of a size.
func Chunked(size float64) AttentionRule {
	return func(s *Sketch) {
		Causal(s)
		chunk := func(dim int) kernel.Value {
			return s.Op(graph.Div, s.Iota(0, s.Layout(dim)), s.Constant(graph.I64, size))
		}
		s.Kernel.Mask = s.Op(graph.And, s.Kernel.Mask, s.Op(graph.Eq, chunk(kernel.SourceDim), chunk(kernel.QueryDim)))
	}
}

// CappedAndBiased has a random mask for each sequence and member of a group, and a score with a slope.
func CappedAndBiased(s *Sketch) {
	s.Kernel.Mask = s.Load(graph.Bool, s.Layout(kernel.BatchDim, kernel.GroupDim, kernel.QueryDim, kernel.SourceDim))
	capped := s.Op(graph.Tanh, s.Kernel.Score)
	s.Kernel.Score = s.Op(graph.Add, capped, s.Load(graph.F32, s.Layout(kernel.KeyHeadDim, kernel.SourceDim)))
	s.Kernel.Slope = s.Op(graph.Sub, s.Kernel.Slope, s.Op(graph.Mul, capped, capped))
}

// Gapped is causal, but leaves out every query and key whose position is 1 modulo 4.
func Gapped(s *Sketch) {
	Causal(s)
	for _, dim := range []int{kernel.QueryDim, kernel.SourceDim} {
		residue := s.Op(graph.And, s.Iota(3, s.Layout(dim)), s.Constant(graph.I64, 3))
		s.Kernel.Mask = s.Op(graph.And, s.Kernel.Mask, s.Op(graph.Lt, s.Constant(graph.I64, 0), residue))
	}
}

// NewAttention returns the backward pass, whose leading operands are those of the forward pass.
func NewAttention(t testing.TB, rule AttentionRule, dims ...int) *Sketch {
	const featureDim = kernel.SourceDim + 1
	s := New(t, kernel.AttentionGrad, dims...)
	s.Kernel.HeadDim = dims[featureDim]
	queries, keys := s.Layout(kernel.BatchDim, kernel.QueryDim, kernel.KeyHeadDim, kernel.GroupDim, featureDim), s.Layout(kernel.BatchDim, kernel.SourceDim, kernel.KeyHeadDim, featureDim)
	rows := s.Layout(kernel.BatchDim, kernel.KeyHeadDim, kernel.GroupDim, kernel.QueryDim)
	for operand, strides := range [][]int{queries, keys, keys, s.Layout(), queries, rows, queries, queries, keys, keys} {
		s.Operand(graph.F32, strides, operand <= kernel.Scale || operand == kernel.DOut)
	}
	s.Buffer(kernel.Scale).Floats()[0] = float32(1 / math.Sqrt(float64(s.Kernel.HeadDim)))
	s.Kernel.Score, s.Kernel.Slope = s.Instr(kernel.Instr{Op: graph.Score, DType: graph.F32}), s.Constant(graph.F32, 1)
	rule(s)
	return s
}

// ForwardCall returns the forward pass of an attention.
func (s *Sketch) ForwardCall() kernel.Call {
	forward := *s.Kernel
	forward.Kind = kernel.Attention
	return kernel.NewCall(&forward, s.Dims, s.Args)
}

// expectAttention performs both passes by their definition.
func (s *Sketch) expectAttention(after []Buffer) {
	given, want := map[int][]float64{}, map[int][]float64{}
	for _, operand := range []int{kernel.Q, kernel.K, kernel.V, kernel.DOut} {
		for i := range s.Buffer(operand).Len() {
			given[operand] = append(given[operand], s.Buffer(operand).Float(i))
		}
	}
	for _, operand := range []int{kernel.Out, kernel.LSE, kernel.DQ, kernel.DK, kernel.DV} {
		want[operand] = make([]float64, s.Buffer(operand).Len())
	}
	index, values := make([]int, len(s.Dims)), make([]graph.Bits, len(s.Kernel.Body))
	scale := float64(s.Buffer(kernel.Scale).Floats()[0])
	in := func(operand int) []float64 { return given[operand][s.Offset(operand, index...):][:s.Kernel.HeadDim] }
	dot := func(x, y int) (sum float64) {
		ys := in(y)
		for d, x := range in(x) {
			sum += x * ys[d]
		}
		return sum
	}
	add := func(into int, factor float64, from int) {
		sums := want[into][s.Offset(into, index...):]
		for d, x := range in(from) {
			sums[d] += factor * x
		}
	}
	type position struct {
		key                   int
		score, slope, dWeight float64
	}
	s.ForPoints(index, 0, kernel.SourceDim, func() {
		var row []position
		highest, total, delta := math.Inf(-1), 0.0, 0.0
		s.ForPoints(index, kernel.SourceDim, kernel.SourceDim+1, func() {
			values[0] = graph.FloatBits(graph.F32, scale*dot(kernel.Q, kernel.K))
			if s.evaluate(values, len(values), index); values[s.Kernel.Mask] != 0 {
				p := position{index[kernel.SourceDim], values[s.Kernel.Score].Float(graph.F32), values[s.Kernel.Slope].Float(graph.F32), dot(kernel.DOut, kernel.V)}
				row, highest = append(row, p), max(highest, p.score)
			}
		})
		for _, p := range row {
			total += math.Exp(p.score - highest)
		}
		lse := highest + math.Log(total)
		want[kernel.LSE][s.Offset(kernel.LSE, index...)] = lse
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
	for operand, values := range want {
		for i, x := range values {
			after[s.Args[operand].Buffer].SetFloat(i, x)
		}
	}
}

// NarrowHeads gives every operand with a head dimension the type dtype.
func (s *Sketch) NarrowHeads(dtype graph.DType) *Sketch {
	for operand := kernel.Q; operand <= kernel.DV; operand++ {
		if operand == kernel.Scale || operand == kernel.LSE {
			continue
		}
		wide := s.Buffer(operand)
		narrow := NewBuffer(s.T, dtype, wide.Len())
		for i, x := range wide.Floats() {
			narrow.Set(i, graph.FloatBits(dtype, float64(x)))
		}
		s.Kernel.Operands[operand].DType, s.Buffers[s.Args[operand].Buffer] = dtype, narrow
	}
	return s
}
