package decoder

import (
	"slices"

	"github.com/gocompile/gocompile/tensor"
)

// A RoPE turns pairs of a head's first elements by angles that grow with the position. Layers that share one
// share its sines and cosines.
type RoPE struct {
	Frequencies []float32 // radians per position, for each pair
	Adjacent    bool      // a pair is the elements 2i and 2i+1, not i and i + len(Frequencies)
	Scale       float64   // multiplies the turned elements, unless it is 0

	// Long, if set, replaces Frequencies throughout a batch or a sequence that is longer than LongPast.
	Long     []float32
	LongPast int

	// ScoreScale is what YaRN's mscale_all_dim asks q·k to be multiplied by, in the families that heed it.
	ScoreScale float64
}

// A rotary is a RoPE with its frequencies as tensors.
type rotary struct {
	*RoPE
	short, long *tensor.Tensor
}

// turns broadcast against [batch, seq, heads, 2, pairs]. The sine is negated for a pair's first element.
type turns struct{ cos, sin *tensor.Tensor }

// rotation returns a function that applies r, which may be nil, to x [batch, seq, heads, width].
func (b Builder) rotation(r *RoPE) Block {
	if r == nil {
		return func(x *tensor.Tensor, _ Positions) *tensor.Tensor { return x }
	}
	m := b.model
	i := slices.IndexFunc(m.ropes, func(known rotary) bool { return known.RoPE == r })
	if i < 0 {
		i, m.ropes = len(m.ropes), append(m.ropes, rotary{RoPE: r, short: tensor.FromSlice(r.Frequencies)})
		if r.Long != nil {
			m.ropes[i].long = tensor.FromSlice(r.Long)
		}
	}
	return func(x *tensor.Tensor, at Positions) *tensor.Tensor { return r.rotate(x, at.turns[i]) }
}

func (r rotary) turnsAt(position, last *tensor.Tensor) turns {
	frequencies := r.short
	if r.long != nil {
		if last == nil {
			last = position.Max()
		}
		frequencies = tensor.Where(last.Ge(tensor.Scalar(r.LongPast)), r.long, r.short)
	}
	angles := position.Unsqueeze(-1).Mul(frequencies)
	t := turns{angles.Cos(), angles.Sin().Mul(tensor.FromSlice([]float32{-1, 1}, 2, 1))}
	if r.Scale != 0 {
		t = turns{t.cos.Scale(r.Scale), t.sin.Scale(r.Scale)}
	}
	return t
}

// rotate makes each pair (a, b) into (a·cos - b·sin, b·cos + a·sin), in F32.
//
// The result always holds the pairs' first elements, then their second ones.
// Queries and keys meet only in dot products, which any common order leaves alone.
func (r *RoPE) rotate(x *tensor.Tensor, by turns) *tensor.Tensor {
	batch, seq, heads, half := x.Dim(0), x.Dim(1), x.Dim(2), len(r.Frequencies)
	x = x.To(by.cos.DType())
	if rest := x.Dim(3) - 2*half; rest > 0 {
		parts := x.SplitInto([]int{2 * half, rest}, 3)
		return tensor.Cat(3, r.rotate(parts[0], by), parts[1])
	}
	var pairs *tensor.Tensor
	if r.Adjacent {
		pairs = x.Reshape(batch, seq, heads, half, 2).Transpose(-2, -1)
	} else {
		pairs = x.Reshape(batch, seq, heads, 2, half)
	}
	return pairs.Mul(by.cos).Add(pairs.Flip(-2).Mul(by.sin)).Flatten(-2, -1)
}
