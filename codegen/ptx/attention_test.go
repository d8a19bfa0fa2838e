package ptx_test

import (
	"flag"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/gocompile/gocompile/tensor"
)

var attentionSweep = flag.Bool("attention-sweep", false, "try attention at every edge of its tiles, which takes minutes")

// attentionCase is a forward and a backward pass on seeded inputs.
type attentionCase struct {
	dtype                                        tensor.DType
	batch, heads, keyHeads, queries, keys, width int

	options func() []tensor.AttentionOption
	change  func(operand int, values []float64)                // of q, k, v or dOut, before they become a tensor
	view    func(operand int, x *tensor.Tensor) *tensor.Tensor // of q, k or v
}

func masked(mask tensor.Mask) func() []tensor.AttentionOption {
	return func() []tensor.AttentionOption { return []tensor.AttentionOption{tensor.WithMask(mask)} }
}

func newAttentionCase(dtype tensor.DType, queries, keys, width int) attentionCase {
	return attentionCase{dtype: dtype, batch: 1, heads: 2, keyHeads: 1, queries: queries, keys: keys, width: width, options: masked(tensor.Causal)}
}

func (c attentionCase) String() string {
	return fmt.Sprintf("%v,%dx%d:%d,%dx%d,%d", c.dtype, c.batch, c.heads, c.keyHeads, c.queries, c.keys, c.width)
}

// results returns the output, and the gradients of q, k and v.
func (c attentionCase) results() []*tensor.Tensor {
	rng := rand.New(rand.NewPCG(1, 2))
	input := func(operand, heads, rows int) *tensor.Tensor {
		values := make([]float64, c.batch*heads*rows*c.width)
		for i := range values {
			values[i] = 2*rng.Float64() - 1
		}
		if c.change != nil {
			c.change(operand, values)
		}
		return tensor.FromSliceAs(c.dtype, values, c.batch, heads, rows, c.width)
	}
	leaves := []*tensor.Tensor{input(0, c.heads, c.queries), input(1, c.keyHeads, c.keys), input(2, c.keyHeads, c.keys)}
	var x [3]*tensor.Tensor
	for i, leaf := range leaves {
		if x[i] = leaf.RequireGrad(); c.view != nil {
			x[i] = c.view(i, x[i])
		}
	}
	// The default scale would leave the weights nearly even, which hides mistakes.
	options := append([]tensor.AttentionOption{tensor.WithScale(4 / math.Sqrt(float64(c.width)))}, c.options()...)
	out := tensor.Attention(x[0], x[1], x[2], options...)
	out.BackwardWith(input(3, c.heads, c.queries).Narrow(3, 0, out.Dim(3)))
	return []*tensor.Tensor{out, leaves[0].Grad(), leaves[1].Grad(), leaves[2].Grad()}
}

// The tensor cores take weights and their gradients as halves, which the CPU leaves in f32.
var attentionTolerance = map[tensor.DType]float64{tensor.F32: 1e-5, tensor.F16: 4e-3, tensor.BF16: 1.6e-2}

func (c attentionCase) check(t *testing.T) {
	t.Helper()
	plain := c.dtype == tensor.F32 || c.width > 128
	for _, sm := range []string{"90", "80"} {
		if plain && sm == "80" {
			continue
		}
		t.Run(c.String()+",sm"+sm, func(t *testing.T) {
			t.Setenv("GOCOMPILE_SM", sm)
			symbols := agree(t, attentionTolerance[c.dtype], c.results)
			if launchedAny(symbols, "attention_plain") != plain || launchedAny(symbols, "attention_mma") != (sm == "80") {
				t.Errorf("the kernels are %v", symbols)
			}
		})
	}
}

func TestAttentionAtEachLength(t *testing.T) {
	lengths := [][2]int{{2, 65}, {64, 63}, {129, 128}}
	if *attentionSweep {
		edges := []int{1, 31, 33, 63, 64, 65, 127, 128, 129, 257}
		for i, n := range edges {
			lengths = append(lengths, [2]int{n, n}, [2]int{n, edges[(i+3)%len(edges)]}, [2]int{edges[(i+3)%len(edges)], n})
		}
	}
	for _, dtype := range []tensor.DType{tensor.F32, tensor.F16} {
		for _, n := range lengths {
			c := newAttentionCase(dtype, n[0], n[1], 16)
			c.check(t)
			c.options = masked(nil)
			c.check(t)
		}
	}
}

func TestAttentionAtEachHeadSize(t *testing.T) {
	sizes := map[tensor.DType][]int{tensor.F32: {3, 40}, tensor.F16: {17}, tensor.BF16: {64, 128}}
	if *attentionSweep {
		for dtype := range sizes {
			sizes[dtype] = []int{1, 4, 8, 12, 16, 17, 32, 40, 64, 80, 96, 127, 128, 136, 256}
		}
	}
	for _, dtype := range []tensor.DType{tensor.F32, tensor.F16, tensor.BF16} {
		for _, size := range sizes[dtype] {
			newAttentionCase(dtype, 130, 140, size).check(t)
		}
	}
}

// A warp looks up 32 steps at once, and a ring has at most 4 stages.
func TestAttentionOverManySteps(t *testing.T) {
	for _, dtype := range []tensor.DType{tensor.F32, tensor.F16} {
		for _, n := range [][2]int{{3, 34 * 64}, {34 * 64, 3}} {
			c := newAttentionCase(dtype, n[0], n[1], 16)
			c.heads, c.options = 1, masked(func(_, _, query, key *tensor.Tensor) *tensor.Tensor {
				far := query.Add(key)
				return far.Lt(tensor.ScalarFor(far, 330)).LogicalOr(far.Gt(tensor.ScalarFor(far, 2000)))
			})
			c.check(t)
		}
	}
}

// cappedAndBiased has a random mask for each sequence and head, and a score with a slope and some -Inf.
func (c attentionCase) cappedAndBiased() []tensor.AttentionOption {
	seen := tensor.Rand(c.batch, c.heads, c.queries, c.keys).Lt(tensor.Scalar[float32](0.7))
	bias := tensor.Randn(c.heads, 1, c.keys)
	bias = bias.MaskedFill(bias.Gt(tensor.Scalar[float32](1)), math.Inf(-1))
	return []tensor.AttentionOption{
		tensor.WithMask(func(_, _, _, _ *tensor.Tensor) *tensor.Tensor { return seen }),
		tensor.WithScore(func(score, _, _, _, _ *tensor.Tensor) *tensor.Tensor { return score.Tanh().Scale(2).Add(bias) }),
	}
}

func TestAttentionRules(t *testing.T) {
	widths := []int{16}
	if *attentionSweep {
		widths = append(widths, 64, 128)
	}
	for _, dtype := range []tensor.DType{tensor.F32, tensor.F16} {
		for _, width := range widths {
			c := newAttentionCase(dtype, 270, 270, width)
			c.heads, c.options = 1, masked(tensor.Chunked(150))
			c.check(t)

			c = newAttentionCase(dtype, 140, 140, width)
			c.batch, c.options = 2, func() []tensor.AttentionOption {
				ids := tensor.Arange(140).FloorDiv(tensor.FromSlice([]int64{64, 25}, 2, 1))
				return []tensor.AttentionOption{tensor.WithMask(tensor.Documents(ids)), tensor.WithScale(-0.3)}
			}
			c.check(t)

			c = newAttentionCase(dtype, 35, 70, width)
			c.batch, c.heads, c.keyHeads = 2, 4, 2
			c.options = c.cappedAndBiased
			c.check(t)
		}
	}
}

// Dividing by a number that is only known at run time is a call, which the products must not be in flight over.
func TestAttentionWithLongScalarCode(t *testing.T) {
	if !*attentionSweep {
		t.Skip("needs -attention-sweep")
	}
	c := newAttentionCase(tensor.BF16, 140, 140, 128)
	c.options = func() []tensor.AttentionOption {
		periods := tensor.FromSlice([]int64{3, 7})
		return []tensor.AttentionOption{
			tensor.WithMask(func(_, head, query, key *tensor.Tensor) *tensor.Tensor {
				return query.Sub(key).Remainder(periods.Take(head)).Ne(tensor.ScalarFor(key, 1))
			}),
			tensor.WithScore(func(score, _, head, query, key *tensor.Tensor) *tensor.Tensor {
				distance := query.Sub(key).Abs().FloorDiv(periods.Take(head)).To(tensor.F32)
				return score.Scale(0.2).Tanh().Scale(5).Sub(distance.Log1p())
			}),
		}
	}
	c.check(t)
}

func TestAttentionOnViewsThatTMACannotRead(t *testing.T) {
	c := newAttentionCase(tensor.F16, 20, 30, 19)
	c.batch, c.view = 2, func(operand int, x *tensor.Tensor) *tensor.Tensor {
		if x = x.Narrow(3, operand, 16); operand == 1 {
			return x.Narrow(0, 0, 1).Expand(x.Shape()...)
		}
		return x.Flip(2)
	}
	c.check(t)
}

func TestAttentionWithHugeScores(t *testing.T) {
	for _, dtype := range []tensor.DType{tensor.F32, tensor.BF16} {
		c := newAttentionCase(dtype, 70, 70, 16)
		c.options = func() []tensor.AttentionOption {
			return []tensor.AttentionOption{tensor.WithMask(tensor.Causal), tensor.WithScale(1e12)}
		}
		agree(t, 0, func() []*tensor.Tensor { return c.results()[:1] })

		// The usual scale is folded into the exponent, whatever the size of the products.
		c.options = masked(tensor.Causal)
		c.view = func(operand int, x *tensor.Tensor) *tensor.Tensor { return x.Scale([]float64{1e12, 1, 1}[operand]) }
		agree(t, 0, func() []*tensor.Tensor { return c.results()[:1] })
	}
}

// gapped is causal, but leaves out every query and key whose position is 1 modulo 4.
func gapped(batch, head, query, key *tensor.Tensor) *tensor.Tensor {
	kept := func(x *tensor.Tensor) *tensor.Tensor { return x.And(tensor.ScalarFor(x, 3)).Ne(tensor.ScalarFor(x, 1)) }
	return tensor.Causal(batch, head, query, key).And(kept(query)).And(kept(key))
}

func TestMaskedPositionsContributeNothing(t *testing.T) {
	for _, dtype := range []tensor.DType{tensor.F32, tensor.F16} {
		c := newAttentionCase(dtype, 70, 70, 16)
		c.options = masked(gapped)
		c.check(t)
		clean, _ := runOn(t, "sim", c.results)
		c.change = func(_ int, values []float64) { values[1*c.width], values[65*c.width+1] = math.NaN(), math.Inf(1) }
		spoilt, _ := runOn(t, "sim", c.results)
		for i := range clean {
			if !slices.Equal(spoilt[i], clean[i]) {
				t.Errorf("%v: masked elements changed result %d", dtype, i)
			}
		}
	}
}

func TestNaNReachesOnlyWhatSeesIt(t *testing.T) {
	for _, dtype := range []tensor.DType{tensor.F32, tensor.F16} {
		for spoilt := range 4 {
			c := newAttentionCase(dtype, 70, 70, 16)
			c.options = masked(tensor.SlidingWindow(9))
			c.change = func(operand int, values []float64) {
				if operand == spoilt {
					values[len(values)-10*c.width+3] = math.NaN()
				}
			}
			c.check(t)
		}
	}
}
