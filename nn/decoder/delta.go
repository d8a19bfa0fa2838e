package decoder

import (
	"math"

	"github.com/gocompile/gocompile/tensor"
)

// DeltaRule is linear attention by the gated delta rule. Each head keeps a matrix S [KeyDim, ValueDim], which every
// token decays, corrects towards its own value, and then reads:
//
//	S ← α·S    S ← S + kᵀ·β·(v - k·S)    result = q·S
//
// Queries, keys and values first go through a short causal convolution, and the result through a gated norm.
type DeltaRule struct {
	KeyHeads, ValueHeads int // each head of queries and keys serves ValueHeads/KeyHeads consecutive heads of values
	KeyDim, ValueDim     int
	Taps                 int // of the convolution
	Activation           Activation
	Norm                 Norm // of each head's result
}

// Build makes DeltaRule a [Part].
func (d DeltaRule) Build(b Builder) Block {
	keys, values := d.KeyHeads*d.KeyDim, d.ValueHeads*d.ValueDim
	project := b.adapted("in_proj_qkv", b.Hidden(), 2*keys+values, false)
	gate := b.Linear("in_proj_z", b.Hidden(), values, false)
	strength := b.exactLinear("in_proj_b", b.Hidden(), d.ValueHeads, false)
	interval := b.exactLinear("in_proj_a", b.Hidden(), d.ValueHeads, false)
	intervalBias, logRate := b.Parameter("dt_bias", tensor.Ones, d.ValueHeads), b.Parameter("A_log", logUniform, d.ValueHeads)
	convolve := b.causalConvolution("conv1d.weight", 2*keys+values, d.Taps)
	norm := d.Norm.build(b, "norm", d.ValueDim)
	out := b.Linear("out_proj", values, b.Hidden(), false)
	matrices := b.state(d.ValueHeads, d.KeyDim, d.ValueDim)

	unit := func(x *tensor.Tensor) *tensor.Tensor {
		x = inHeads(x, d.KeyHeads)
		return x.Mul(x.Square().Sum(-1, tensor.KeepDims).AddScalar(1e-6).Rsqrt()).RepeatInterleave(d.ValueHeads/d.KeyHeads, 2)
	}
	return func(x *tensor.Tensor, at Positions) *tensor.Tensor {
		qkv := d.Activation(convolve(project.Forward(x), at)).SplitInto([]int{keys, keys, values}, -1)
		tokens := deltaTokens{
			q: unit(qkv[0]).Scale(1 / math.Sqrt(float64(d.KeyDim))), k: unit(qkv[1]), v: inHeads(qkv[2], d.ValueHeads),
			beta:     strength(x).Sigmoid(),
			logDecay: interval(x).Add(intervalBias).Softplus(1, 20).Mul(logRate.To(tensor.F32).Exp().Neg()),
			reach:    at.documents(),
		}
		var read, after *tensor.Tensor
		tensor.Autocast(tensor.F32, func() { read, after = tokens.run(matrices.get(x.Dim(0), at)) })
		matrices.set(after, at)
		gated := norm(read).Mul(inHeads(gate.Forward(x), d.ValueHeads).To(tensor.F32).SiLU())
		return out.Forward(gated.To(x.DType()).Flatten(2, 3))
	}
}

// logUniform draws the logarithms of rates from 0.01 to 16.
func logUniform(dtype tensor.DType, shape ...int) *tensor.Tensor {
	return tensor.Rand(shape...).Scale(15.99).AddScalar(0.01).Log().To(dtype)
}

// causalConvolution mixes each channel of x [batch, seq, channels] with its own last values within the document, in F32.
func (b Builder) causalConvolution(name string, channels, taps int) Block {
	weight, recent := b.Parameter(name, b.Normal, channels, 1, taps), b.state(taps-1, channels)
	return func(x *tensor.Tensor, at Positions) (sum *tensor.Tensor) {
		seq, reach := x.Dim(1), at.documents()
		all := tensor.Cat(1, recent.get(x.Dim(0), at).To(x.DType()), x)
		recent.set(all.Narrow(1, seq, taps-1), at)
		for tap := range taps {
			seen := all.Narrow(1, tap, seq).To(tensor.F32)
			if back := taps - 1 - tap; reach != nil && back > 0 {
				seen = seen.MaskedFill(reach.Lt(tensor.Scalar(back)).Unsqueeze(-1), 0)
			}
			if term := seen.Mul(weight.Select(2, tap).Reshape(channels)); sum == nil {
				sum = term
			} else {
				sum = sum.Add(term)
			}
		}
		return sum
	}
}
