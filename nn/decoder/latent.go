package decoder

import "github.com/gocompile/gocompile/tensor"

// LatentAttention is multi-head latent attention: queries, and keys with their values, each come through a narrow,
// normed layer. A head of queries or keys has a part without positions and one with RoPE. All heads of keys share the latter.
type LatentAttention struct {
	Heads             int
	QueryRank, KVRank int // the narrow layers' widths; with a QueryRank of 0, queries come from one q_proj
	PlainDim          int // the width without positions
	RoPE              *RoPE
	ValueDim          int
	Scale             float64 // of q·k
	Bias              bool    // of the narrow layers and of o_proj
	Norm              Norm    // of the narrow layers
}

// Build makes LatentAttention a [Part].
func (a LatentAttention) Build(b Builder) Block {
	ropeDim := 2 * len(a.RoPE.Frequencies)
	keyDim := a.PlainDim + ropeDim
	query := a.queries(b, a.Heads*keyDim)
	compress := b.Linear("kv_a_proj_with_mqa", b.Hidden(), a.KVRank+ropeDim, a.Bias)
	norm := a.Norm.build(b, "kv_a_layernorm", a.KVRank)
	expand := b.adapted("kv_b_proj", a.KVRank, a.Heads*(a.PlainDim+a.ValueDim), false)
	out := b.Linear("o_proj", a.Heads*a.ValueDim, b.Hidden(), a.Bias)
	rotate, mix := b.rotation(a.RoPE), b.mixer(a.Heads, keyDim, a.ValueDim)
	mix.scale = a.Scale

	return func(x *tensor.Tensor, at Positions) *tensor.Tensor {
		q := inHeads(query(x), a.Heads).SplitInto([]int{a.PlainDim, ropeDim}, -1)
		latent := compress.Forward(x).SplitInto([]int{a.KVRank, ropeDim}, -1)
		kv := inHeads(expand.Forward(norm(latent[0])), a.Heads).SplitInto([]int{a.PlainDim, a.ValueDim}, -1)
		joined := func(plain, placed *tensor.Tensor) *tensor.Tensor {
			return tensor.Cat(-1, plain, rotate(placed, at).To(plain.DType()).Expand(-1, -1, a.Heads, -1))
		}
		return out.Forward(mix.forward(joined(q[0], q[1]), joined(kv[0], latent[1].Unsqueeze(2)), kv[1], at).Flatten(2, 3))
	}
}

func (a LatentAttention) queries(b Builder, width int) func(*tensor.Tensor) *tensor.Tensor {
	if a.QueryRank == 0 {
		return b.adapted("q_proj", b.Hidden(), width, false).Forward
	}
	compress := b.Linear("q_a_proj", b.Hidden(), a.QueryRank, a.Bias)
	norm := a.Norm.build(b, "q_a_layernorm", a.QueryRank)
	expand := b.adapted("q_b_proj", a.QueryRank, width, false)
	return func(x *tensor.Tensor) *tensor.Tensor { return expand.Forward(norm(compress.Forward(x))) }
}
