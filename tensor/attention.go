package tensor

import (
	"math"
	"slices"

	"github.com/gocompile/gocompile/graph"
	"github.com/gocompile/gocompile/trace"
)

// AttentionOption changes what [Attention] computes.
type AttentionOption func(*attention)

type attention struct {
	mask  Mask
	scale float64
	score func(score, batch, head, query, key *Tensor) *Tensor
}

// WithMask limits which keys each query sees. Without it, all do.
func WithMask(mask Mask) AttentionOption { return func(a *attention) { a.mask = mask } }

// WithScale sets the factor of q·k. Without it, that is 1/sqrt(D).
func WithScale(scale float64) AttentionOption { return func(a *attention) { a.scale = scale } }

// WithScore changes the scaled scores [B, H, Sq, Sk] before the softmax. The indices are a [Mask]'s.
// A change that is elementwise in the score becomes part of the attention kernel. One that is not, or
// that uses a tensor which needs a gradient, is computed on the whole score matrix.
func WithScore(change func(score, batch, head, query, key *Tensor) *Tensor) AttentionOption {
	return func(a *attention) { a.score = change }
}

// Attention returns softmax(scale · q·kᵀ)·v for q [B, H, Sq, D] and k and v [B, Hkv, Sk, D], where
// each of the Hkv heads serves H/Hkv consecutive heads of q. It never stores the scores, and skips
// blocks that are wholly masked. Masked positions contribute nothing, whatever they hold, and a query
// that sees no key gives zeros.
//
// The result is [B, H, Sq, D], laid out so that Transpose(1, 2) makes it contiguous.
func Attention(q, k, v *Tensor, options ...AttentionOption) *Tensor {
	qs, ks := floats("Attention", q).Shape(), floats("Attention", k).Shape()
	if vs := floats("Attention", v).Shape(); len(qs) != 4 || len(ks) != 4 || !slices.Equal(ks, vs) ||
		qs[0] != ks[0] || qs[3] != ks[3] || ks[1] == 0 || qs[1]%ks[1] != 0 {
		trace.Failf("Attention: q %v, k %v and v %v, where [B H Sq D] and twice [B Hkv Sk D] are needed, with H a multiple of Hkv", qs, ks, vs)
	}
	dtype := productType("Attention", q.in("Attention"), k.in("Attention"), v.in("Attention"))
	a := attention{scale: 1 / math.Sqrt(float64(qs[3]))}
	for _, option := range options {
		option(&a)
	}
	scores := trace.CheckShape("Attention", F32, []int{qs[0], qs[1], qs[2], ks[2]})
	out := trace.Region(func() *trace.Tensor { return a.record(q, k, v, dtype, scores) })
	return (*Tensor)(out).Transpose(1, 2)
}

func (a attention) record(q, k, v *Tensor, dtype DType, scores []int) *trace.Tensor {
	const op = "Attention"
	wide := graph.Wide(dtype)
	batch, head := indices(op, scores[0], 1, 1, 1), indices(op, 1, scores[1], 1, 1)
	query, key := indices(op, 1, 1, scores[2], 1), indices(op, 1, 1, 1, scores[3])
	operands := []*trace.Tensor{q.Transpose(1, 2).in(op), k.Transpose(1, 2).in(op), v.Transpose(1, 2).in(op)}

	seen := full(op, Bool, 1, nil)
	if a.mask != nil {
		seen = a.mask(batch, head, query, key)
	}
	operands = append(operands, overScores("mask", seen, Bool, scores))
	if a.score != nil {
		r := trace.Begin(op)
		score := r.Result(r.Score(graph.Type{DType: wide, Shape: scores}))
		changed := a.score((*Tensor)(score).Clone(), batch, head, query, key) // it may write to its copy
		operands = append(operands, score, overScores("changed score", changed, wide, scores))
	}

	r := trace.Begin(op, operands...)
	var args []node
	for _, x := range operands[:3] {
		args = append(args, r.Cast(r.Read(x), dtype))
	}
	args = append(args, r.Scalar(graph.Type{DType: wide}, graph.FloatBits(wide, a.scale)))
	for _, x := range operands[3:] {
		args = append(args, r.ReadAs(x, x.DType(), scores))
	}
	return r.Result(r.Apply(graph.FlexAttention, args...))
}

func overScores(what string, t *Tensor, dtype DType, scores []int) *trace.Tensor {
	x := t.in("Attention")
	if x.DType() != dtype || !stretches(x.Shape(), scores) {
		trace.Failf("Attention: the %s is %s%v, which does not broadcast to %s%v", what, x.DType(), x.Shape(), dtype, scores)
	}
	return x
}
