package decoder

import (
	"fmt"
	"math"

	"github.com/gocompile/gocompile/tensor"
)

// Attention is causal self-attention with grouped queries. Its layers are q_proj, k_proj, v_proj and o_proj.
type Attention struct {
	Heads, KVHeads, HeadDim int
	Scale                   float64 // of q·k; 0 for 1/√HeadDim
	Bias, OutputBias        bool    // of the first three layers, and of o_proj
	Fused                   bool    // qkv_proj has the rows of the first three

	QKNorm     bool  // q_norm and k_norm apply to each head, before RoPE
	RoPE       *RoPE // or nil for none
	UnitQK     bool  // after RoPE, each head of q and k is normed, with no weight
	Sharpening Sharpening

	Window int // a query sees only so many keys, its own included; 0 for no limit
	Chunk  int // a query sees only keys within its own chunk of so many positions; 0 for no limit

	// Sinks adds a learned score for each head to the softmax, whose share goes to no value.
	Sinks bool
	// Gated doubles each head of q_proj. The sigmoid of the second half multiplies the head's result.
	Gated bool
}

// Sharpening multiplies the query at position p by 1 + Scale·ln(1 + ⌊(p+1)/Period⌋), unless Period is 0.
type Sharpening struct{ Period, Scale float64 }

// ReadAttention reads num_attention_heads, num_key_value_heads and head_dim. Without the last two, there are as many
// heads of keys as of queries, and they divide hidden_size.
func ReadAttention(f Fields) Attention {
	a := Attention{Heads: f.Count("num_attention_heads")}
	a.KVHeads, a.HeadDim = a.Heads, f.Size("hidden_size")/a.Heads
	if f.Has("num_key_value_heads") {
		a.KVHeads = f.Count("num_key_value_heads")
	}
	if f.Has("head_dim") {
		a.HeadDim = f.Count("head_dim")
	}
	if a.Heads%a.KVHeads != 0 {
		f.fail("num_key_value_heads", fmt.Sprintf("is %d, which does not divide num_attention_heads, %d", a.KVHeads, a.Heads))
	}
	if a.HeadDim == 0 || a.HeadDim%2 != 0 || a.HeadDim > maxCount {
		f.fail("head_dim", fmt.Sprintf("is %d, but must be an even number from 2 to %d", a.HeadDim, maxCount))
		a.HeadDim = 2
	}
	return a
}

// Build makes Attention a [Part].
func (a Attention) Build(b Builder) Block {
	project := a.projections(b)
	out := b.Linear("o_proj", a.Heads*a.HeadDim, b.Hidden(), a.OutputBias)
	place := a.placement(b)
	mix := b.mixer(a.KVHeads, a.HeadDim, a.HeadDim)
	if mix.window, mix.chunk = a.Window, a.Chunk; a.Scale != 0 {
		mix.scale = a.Scale
	}
	if a.Sinks {
		mix.sinks = b.Parameter("sinks", b.Normal, a.Heads)
	}
	return func(x *tensor.Tensor, at Positions) *tensor.Tensor {
		q, k, v := project(x)
		var gate *tensor.Tensor
		if a.Gated {
			q, gate = q.Narrow(-1, 0, a.HeadDim), q.Narrow(-1, a.HeadDim, a.HeadDim)
		}
		q, k = place(q, k, at)
		mixed := mix.forward(q, k, v, at)
		if a.Gated {
			mixed = mixed.Mul(gate.Sigmoid())
		}
		return out.Forward(mixed.Flatten(2, 3))
	}
}

// projections maps x to heads [batch, seq, heads, width].
func (a Attention) projections(b Builder) func(x *tensor.Tensor) (q, k, v *tensor.Tensor) {
	queries, keys := a.Heads*a.HeadDim, a.KVHeads*a.HeadDim
	if a.Gated {
		queries *= 2
	}
	if a.Fused {
		all := b.adapted("qkv_proj", b.Hidden(), queries+2*keys, a.Bias)
		return func(x *tensor.Tensor) (q, k, v *tensor.Tensor) {
			parts := all.Forward(x).SplitInto([]int{queries, keys, keys}, -1)
			return inHeads(parts[0], a.Heads), inHeads(parts[1], a.KVHeads), inHeads(parts[2], a.KVHeads)
		}
	}
	query := b.adapted("q_proj", b.Hidden(), queries, a.Bias)
	key := b.Linear("k_proj", b.Hidden(), keys, a.Bias)
	value := b.adapted("v_proj", b.Hidden(), keys, a.Bias)
	return func(x *tensor.Tensor) (q, k, v *tensor.Tensor) {
		return inHeads(query.Forward(x), a.Heads), inHeads(key.Forward(x), a.KVHeads), inHeads(value.Forward(x), a.KVHeads)
	}
}

func inHeads(x *tensor.Tensor, heads int) *tensor.Tensor {
	return x.Reshape(x.Dim(0), x.Dim(1), heads, x.Dim(2)/heads)
}

// placement norms queries and keys and applies their positions, in F32.
func (a Attention) placement(b Builder) func(q, k *tensor.Tensor, at Positions) (_, _ *tensor.Tensor) {
	var queryNorm, keyNorm func(*tensor.Tensor) *tensor.Tensor
	if a.QKNorm {
		queryNorm, keyNorm = b.Norm("q_norm", a.HeadDim), b.Norm("k_norm", a.HeadDim)
	}
	rotate, eps := b.rotation(a.RoPE), b.model.config.architecture.Norm.Eps
	return func(q, k *tensor.Tensor, at Positions) (_, _ *tensor.Tensor) {
		if a.QKNorm {
			q, k = queryNorm(q.To(tensor.F32)), keyNorm(k.To(tensor.F32))
		}
		if q, k = rotate(q, at), rotate(k, at); a.UnitQK {
			q, k = q.RMSNorm(eps), k.RMSNorm(eps)
		}
		if s := a.Sharpening; s.Period != 0 {
			periods := at.position.AddScalar(1).Div(tensor.Scalar(s.Period)).Floor()
			q = q.Mul(periods.Log1p().Scale(s.Scale).AddScalar(1))
		}
		return q, k
	}
}

// A mixer is the core of every kind of attention: the cache, the mask and the softmax.
type mixer struct {
	keys, values  history
	scale         float64
	window, chunk int
	sinks         *tensor.Tensor // [heads], or nil
}

func (b Builder) mixer(heads, keyDim, valueDim int) *mixer {
	return &mixer{keys: b.history(heads, keyDim), values: b.history(heads, valueDim), scale: 1 / math.Sqrt(float64(keyDim))}
}

// forward takes and returns [batch, seq, heads, width]. Values may be of another width than keys.
func (m *mixer) forward(q, k, v *tensor.Tensor, at Positions) *tensor.Tensor {
	q, k = q.To(v.DType()), k.To(v.DType())
	k, v = m.keys.extend(k, at), m.values.extend(v, at)
	mask, valueDim := at.mask(m.window, m.chunk), v.Dim(3)
	if m.sinks != nil {
		q, k, v, mask = withSinks(q, k, v, mask, m.sinks.To(tensor.F32).Scale(1/m.scale))
	}
	width := max(k.Dim(3), valueDim)
	byHead := func(x *tensor.Tensor) *tensor.Tensor { return widenedTo(width, x).Transpose(1, 2) }
	mixed := tensor.Attention(byHead(q), byHead(k), byHead(v), tensor.WithMask(mask), tensor.WithScale(m.scale)).Transpose(1, 2)
	if valueDim < width {
		return mixed.Narrow(3, 0, valueDim)
	}
	return mixed
}

// widenedTo appends zeros to the last dimension.
func widenedTo(width int, x *tensor.Tensor) *tensor.Tensor {
	if x.Dim(-1) == width {
		return x
	}
	return x.Pad([]int{0, width - x.Dim(-1)}, tensor.PadOptions{})
}

// withSinks appends a key that every query sees, whose product with a query of head h is sinks[h] and whose value is
// zero. So sinks learn through the fused kernel, where a learned score would need the whole score matrix.
//
//	query (q, high, low)    key (k, 0, 0)    sink (0, 1, 1)
//
// High and low add up to the sink with twice a half's digits.
func withSinks(q, k, v *tensor.Tensor, mask tensor.Mask, sinks *tensor.Tensor) (_, _, _ *tensor.Tensor, _ tensor.Mask) {
	const added = 8 // columns, so that rows of halves stay aligned to 16 bytes
	dtype, width, keys := q.DType(), q.Dim(3), k.Dim(1)
	high := sinks.To(dtype)
	low := sinks.Sub(high).Detach().To(dtype)
	q = tensor.Cat(3, q, widenedTo(added, tensor.Stack(1, high, low)).Expand(q.Dim(0), q.Dim(1), q.Dim(2), added))
	sink := tensor.Arange(width + added).Ge(tensor.Scalar(width)).To(dtype)
	k = tensor.Cat(1, widenedTo(width+added, k), sink.Expand(k.Dim(0), 1, k.Dim(2), width+added))
	v = v.Pad([]int{0, width + added - v.Dim(3), 0, 0, 0, 1}, tensor.PadOptions{})
	return q, k, v, func(batch, head, query, key *tensor.Tensor) *tensor.Tensor {
		return mask(batch, head, query, key).Or(key.Eq(tensor.Scalar(keys)))
	}
}
