package tensor_test

import (
	"fmt"
	"math"
	"testing"

	"github.com/gocompile/gocompile/tensor"
)

type scoreChange = func(score, batch, head, query, key T) T

// speltAttention is attention in elementary operations, with a mask in plain Go.
func speltAttention(q, k, v T, scale float64, sees func(b, h, i, j int) bool, change scoreChange) T {
	batch, heads, queries, keys := q.Dim(0), q.Dim(1), q.Dim(2), k.Dim(2)
	shared := tensor.Arange(heads).FloorDiv(tensor.Scalar(heads / k.Dim(1)))
	scores := q.MatMul(k.IndexSelect(1, shared).T()).Scale(scale)
	if change != nil {
		scores = change(scores, tensor.Arange(batch).Reshape(-1, 1, 1, 1), tensor.Arange(heads).Reshape(1, -1, 1, 1),
			tensor.Arange(queries).Reshape(1, 1, -1, 1), tensor.Arange(keys).Reshape(1, 1, 1, -1))
	}
	hidden := tabulate(tensor.Bool, []int{batch, heads, queries, keys}, func(at int) float64 {
		return truth(!sees(at/keys/queries/heads, at/keys/queries%heads, at/keys%queries, at%keys))
	}).tensor()
	return scores.MaskedFill(hidden, -1e30).Softmax(-1).MaskedFill(hidden, 0).MatMul(v.IndexSelect(1, shared))
}

func TestAttentionMasks(t *testing.T) {
	document := func(b, i int) int { return (i + 3*b) / 11 }
	for _, size := range []struct{ batch, heads, shared, queries, keys, width int }{
		{2, 4, 2, 70, 70, 8}, {1, 3, 1, 5, 37, 8}, {1, 1, 1, 1, 1, 1}, {2, 2, 2, 150, 150, 20},
	} {
		ids := tabulate(tensor.I32, []int{size.batch, size.keys}, func(at int) float64 { return float64(document(at/size.keys, at%size.keys)) })
		for name, c := range map[string]struct {
			mask tensor.Mask
			sees func(b, h, i, j int) bool
		}{
			"none":          {nil, func(_, _, _, _ int) bool { return true }},
			"Causal":        {tensor.Causal, func(_, _, i, j int) bool { return j <= i }},
			"Chunked":       {tensor.Chunked(24), func(_, _, i, j int) bool { return j <= i && i/24 == j/24 }},
			"Chunked small": {tensor.Chunked(3), func(_, _, i, j int) bool { return j <= i && i/3 == j/3 }},
			"SlidingWindow": {tensor.SlidingWindow(4), func(_, _, i, j int) bool { return j <= i && i-j < 4 }},
			"Documents":     {tensor.Documents(ids.tensor()), func(b, _, i, j int) bool { return j <= i && document(b, i) == document(b, j) }},
			"own, with wholly masked rows": {
				func(b, h, i, j T) T { return j.Add(h).Add(b).Lt(i) },
				func(b, h, i, j int) bool { return j+h+b < i },
			},
			"all masked": {func(_, _, _, _ T) T { return tensor.Scalar(false) }, func(_, _, _, _ int) bool { return false }},
		} {
			if name == "Documents" && size.queries != size.keys {
				continue
			}
			t.Run(fmt.Sprint(name, size), func(t *testing.T) {
				keys := []int{size.batch, size.shared, size.keys, size.width}
				agree(t, in(noise(1, size.batch, size.heads, size.queries, size.width), noise(2, keys...), noise(3, keys...)),
					func(x []T) T { return tensor.Attention(x[0], x[1], x[2], tensor.WithMask(c.mask)) },
					func(x []T) T { return speltAttention(x[0], x[1], x[2], 1/math.Sqrt(float64(size.width)), c.sees, nil) })
			})
		}
	}
}

func TestAttentionScoreChanges(t *testing.T) {
	const heads, length = 4, 19
	// Each change is given a bias for every head, which needs a gradient.
	for name, change := range map[string]func(bias, score, head, query, key T) T{
		"soft cap":    func(_, s, _, _, _ T) T { return s.Scale(2).Tanh().Scale(3) },
		"by distance": func(_, s, h, i, j T) T { return s.Sub(i.Sub(j).Mul(h).Scale(0.1)) },
		"looked up":   func(bias, s, h, _, _ T) T { return s.Mul(bias.Detach().Take(h)) },
		"in place":    func(_, s, _, _, _ T) T { return s.ScaleInPlace(2).SiLU() },
		"unchanged":   func(_, s, _, _, _ T) T { return s },
		"detached":    func(_, s, _, _, _ T) T { return s.Mul(s.Detach()) },
		"without the tape": func(_, s, _, _, _ T) (changed T) {
			tensor.NoGrad(func() { changed = s.ScaleInPlace(2).Flip(1) })
			return changed.Mul(s)
		},
		"minus infinity": func(_, s, _, _, j T) T { return s.MaskedFill(j.Eq(tensor.Scalar(2)), -inf) },
		"ignored":        func(_, _, _, _, j T) T { return j.Scale(0.1) },
		"learned":        func(bias, s, _, _, _ T) T { return s.Mul(bias.Reshape(-1, 1, 1)) },
		"checkpointed":   func(bias, s, h, _, _ T) T { return tensor.Checkpoint(func() T { return s.Mul(bias.Take(h)).Tanh() }) },
		"across heads":   func(_, s, _, _, _ T) T { return s.Add(s.Mean(1).Unsqueeze(1)) },
	} {
		t.Run(name, func(t *testing.T) {
			with := func(bias T) scoreChange { return func(s, _, h, i, j T) T { return change(bias, s, h, i, j) } }
			earlier := func(_, _, i, j T) T { return j.Lt(i) }
			agree(t, in(noise(1, 2, heads, length, 8), noise(2, 2, 2, length, 8), noise(3, 2, 2, length, 8), noise(4, heads)),
				func(x []T) T {
					return tensor.Attention(x[0], x[1], x[2], tensor.WithMask(earlier), tensor.WithScale(0.7), tensor.WithScore(with(x[3])))
				},
				func(x []T) T {
					return speltAttention(x[0], x[1], x[2], 0.7, func(_, _, i, j int) bool { return j < i }, with(x[3]))
				})
		})
	}
}

// A change may be undefined where the mask hides it, as a function of the distance back to the key is.
func TestAttentionIgnoresWhatAChangeGivesUnderTheMask(t *testing.T) {
	for name, factor := range map[string]func(gain T) T{"fused": T.Detach, "explicit": T.Clone} {
		t.Run(name, func(t *testing.T) {
			by := func(gain T, distance func(i, j T) T) scoreChange {
				return func(s, _, _, i, j T) T { return s.Mul(factor(gain)).Mul(distance(i, j).AddScalar(1).Rsqrt()) }
			}
			agree(t, in(noise(1, 1, 2, 6, 8), noise(2, 1, 2, 6, 8), noise(3, 1, 2, 6, 8), noise(4, 2, 1, 1)),
				func(x []T) T {
					return tensor.Attention(x[0], x[1], x[2], tensor.WithMask(tensor.Causal), tensor.WithScale(1), tensor.WithScore(by(x[3], T.Sub)))
				},
				func(x []T) T {
					return speltAttention(x[0], x[1], x[2], 1, func(_, _, i, j int) bool { return j <= i }, by(x[3], func(i, j T) T { return i.Sub(j).Abs() }))
				})
		})
	}
}

func TestAttentionIgnoresWhatMaskedKeysHold(t *testing.T) {
	padding := func(_, _, _, j T) T { return j.Lt(tensor.Scalar(5)) }
	poisoned := func(x T) T { return tensor.Cat(2, x, tensor.Full(tensor.F32, nan, 1, 2, 3, 8)) }
	for name, change := range map[string]scoreChange{
		"fused":    nil,
		"explicit": func(s, _, _, _, _ T) T { return s.Flip(1).Flip(1) },
	} {
		t.Run(name, func(t *testing.T) {
			agree(t, in(noise(1, 1, 2, 4, 8), noise(2, 1, 2, 5, 8), noise(3, 1, 2, 5, 8)),
				func(x []T) T {
					return tensor.Attention(x[0], poisoned(x[1]), poisoned(x[2]), tensor.WithMask(padding), tensor.WithScore(change))
				},
				func(x []T) T { return tensor.Attention(x[0], x[1], x[2]) })
		})
	}
}

func TestAttentionOnHalvesChangesItsScoresInF32(t *testing.T) {
	for name, change := range map[string]scoreChange{
		"fused":    func(s, _, _, _, _ T) T { return s.AddScalar(300) },
		"explicit": func(s, _, _, _, _ T) T { return s.AddScalar(300).Flip(1).Flip(1) },
	} {
		t.Run(name, func(t *testing.T) {
			tensor.Seed(1)
			x := tensor.Randn(3, 1, 2, 6, 8).To(tensor.BF16).Unbind(0)
			q, k, v := x[0], x[1], x[2]
			got := tensor.Attention(q, k, v, tensor.WithScore(change))
			want := tensor.Attention(q.To(tensor.F32), k.To(tensor.F32), v.To(tensor.F32), tensor.WithScore(change)).To(tensor.BF16)
			if got.DType() != tensor.BF16 || got.Ne(want).Any().Item() != 0 {
				t.Errorf("got %v, want %v", got, want)
			}
		})
	}
}
