package tensor

import (
	"math"
	"slices"

	"github.com/gocompile/gocompile/graph"
	"github.com/gocompile/gocompile/trace"
)

// SDPAOptions changes what [ScaledDotProductAttention] computes. The zero value is PyTorch's default.
type SDPAOptions struct {
	// Mask broadcasts to the scores [..., Sq, Sk]. Booleans say which keys each query sees, and floats
	// are added to the scaled scores.
	Mask    *Tensor
	Causal  bool     // a query sees no key past its own position
	Scale   *float64 // of q·k; 1/sqrt(D) if nil
	Grouped bool     // each head of k and v, in dimension -3, serves several consecutive heads of q
	Dropout float64  // of the attention weights, which then exist whole except in a compiled function on a CPU
}

// ScaledDotProductAttention is [Attention] with PyTorch's operands: q [..., Sq, D], k [..., Sk, D] and
// v [..., Sk, Dv], whose leading dimensions broadcast, and a mask that is a tensor. It returns [..., Sq, Dv].
func ScaledDotProductAttention(q, k, v *Tensor, o SDPAOptions) *Tensor {
	batch := o.batch(q, k, v)
	scores := slices.Concat(batch, []int{q.Dim(-2), k.Dim(-2)})
	if m := o.Mask; m != nil && (m.in(sdpa).DType().IsInt() || !stretches(m.Shape(), scores)) {
		trace.Failf("%s: the mask is %s%v, where booleans or floats that broadcast to %v are needed", sdpa, m.DType(), m.Shape(), scores)
	}
	if !(o.Dropout >= 0 && o.Dropout <= 1) {
		trace.Failf("%s: %v is not a probability", sdpa, o.Dropout)
	}
	if o.Scale == nil {
		o.Scale = new(1 / math.Sqrt(float64(max(q.Dim(-1), 1))))
	}
	shape := graph.Resized(scores, len(scores)-1, v.Dim(-1))

	// Attention takes one dimension of batch, then one of heads.
	if len(batch) == 0 {
		batch = []int{1}
	}
	outer, heads := batch[:len(batch)-1], batch[len(batch)-1]
	headed := func(t *Tensor, heads, rows, columns int) *Tensor {
		return t.Expand(slices.Concat(outer, []int{heads, rows, columns})...).Reshape(graph.Len(outer), heads, rows, columns)
	}
	if o.Mask != nil {
		o.Mask = headed(o.Mask, heads, q.Dim(-2), k.Dim(-2))
	}
	fused, keyHeads := o.Dropout == 0 && graph.Len(scores)*q.Dim(-1) > 0, heads
	if fused && headsOf(k) == headsOf(v) {
		keyHeads = headsOf(k)
	}
	keyed := func(t *Tensor) *Tensor {
		if own := headsOf(t); own > 1 && own != keyHeads {
			t = t.RepeatInterleave(keyHeads/own, -3)
		}
		return headed(t, keyHeads, t.Dim(-2), t.Dim(-1))
	}
	q, k, v = headed(q, heads, q.Dim(-2), q.Dim(-1)), keyed(k), keyed(v)
	if fused {
		return o.fused(q, k, v).Reshape(shape...)
	}
	return o.explicit(q, k, v).Reshape(shape...)
}

const sdpa = "ScaledDotProductAttention"

func headsOf(t *Tensor) int {
	if t.Rank() < 3 {
		return 1
	}
	return t.Dim(-3)
}

// batch checks the operands, and returns the result's leading dimensions.
func (o SDPAOptions) batch(q, k, v *Tensor) []int {
	productType(sdpa, floats(sdpa, q), floats(sdpa, k), floats(sdpa, v))
	if min(q.Rank(), k.Rank(), v.Rank()) < 2 || q.Dim(-1) != k.Dim(-1) || k.Dim(-2) != v.Dim(-2) {
		trace.Failf("%s: q %v, k %v and v %v, where [... Sq D], [... Sk D] and [... Sk Dv] are needed", sdpa, q.Shape(), k.Shape(), v.Shape())
	}
	batch := q.Shape()[:q.Rank()-2]
	for _, t := range []*Tensor{k, v} {
		own := t.Shape()[:t.Rank()-2]
		if heads := headsOf(t); o.Grouped && heads > 1 {
			if headsOf(q)%heads != 0 {
				trace.Failf("%s: %d heads of queries do not form %d groups", sdpa, headsOf(q), heads)
			}
			own[len(own)-1] = 1
		}
		batch = broadcastShapes(sdpa, batch, own)
	}
	return batch
}

// sees is the [Mask] that the options describe.
func (o SDPAOptions) sees(_, _, query, key *Tensor) *Tensor {
	seen := o.Mask
	switch {
	case seen == nil:
		seen = Ones(Bool)
	case seen.DType().IsFloat():
		seen = seen.Ne(Scalar(math.Inf(-1)))
	}
	if o.Causal {
		return seen.And(key.Le(query))
	}
	return seen
}

func (o SDPAOptions) isBiased() bool { return o.Mask != nil && o.Mask.DType().IsFloat() }

func (o SDPAOptions) fused(q, k, v *Tensor) *Tensor {
	options := []AttentionOption{WithScale(*o.Scale), WithMask(o.sees)}
	if o.isBiased() {
		options = append(options, WithScore(func(score, _, _, _, _ *Tensor) *Tensor { return score.Add(o.Mask.To(score.DType())) }))
	}
	// The kernel takes one width, and columns of zeros change no product.
	width := max(q.Dim(-1), v.Dim(-1))
	wide := func(t *Tensor) *Tensor {
		if t.Dim(-1) == width {
			return t
		}
		return t.Pad([]int{0, width - t.Dim(-1)}, PadOptions{})
	}
	return Attention(wide(q), wide(k), wide(v), options...).Narrow(-1, 0, v.Dim(-1))
}

func (o SDPAOptions) explicit(q, k, v *Tensor) *Tensor {
	scores := q.MatMul(k.T())
	dtype := scores.DType()
	scores = scores.To(graph.Wide(dtype)).Scale(*o.Scale)
	if o.isBiased() {
		scores = scores.Add(o.Mask)
	}
	seen := o.sees(nil, nil, indices(sdpa, q.Dim(-2), 1), indices(sdpa, k.Dim(-2))).Expand(scores.Shape()...)
	blind := seen.Any(-1, KeepDims).Not()
	weights := scores.MaskedFill(seen.Not(), math.Inf(-1)).MaskedFill(blind, 0).Softmax(-1).Mul(blind.Not())
	return weights.Dropout(o.Dropout).To(dtype).MatMul(v)
}
