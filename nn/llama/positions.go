package llama

import (
	"math"

	"github.com/gocompile/gocompile/tensor"
)

// Positions tells a [Block] where each token stands. A forward pass computes it
// once for all blocks; a wrapper only hands it on.
type Positions struct {
	// RoPE turns pairs of a head's elements. Both tables broadcast against
	// [batch, seq, heads, 2, headDim/2], and sin is negated for a pair's first.
	cos, sin *tensor.Tensor
	// adjacent pairs elements 2i and 2i+1, as Llama 4 does, not i and i + headDim/2.
	adjacent bool
	// temperature broadcasts against [batch, seq, 1, 1], and scales the queries of layers that have no RoPE.
	temperature *tensor.Tensor
	// packed [batch, seq] has each token's position in its document, or is nil if a row is one document.
	packed *tensor.Tensor
	// past has the block's keys and values of earlier calls, or is nil. With it, packed gives the tokens' rows there.
	past *layerCache
}

// positions counts from the start of each row, unless packed gives the positions.
func (m *Model) positions(seq int, packed *tensor.Tensor) Positions {
	var position *tensor.Tensor
	if packed == nil {
		position = tensor.Arange(seq).To(tensor.F32).Reshape(seq, 1, 1)
	} else {
		position = packed.To(tensor.F32).Reshape(-1, seq, 1, 1)
	}
	angles := position.Unsqueeze(-1).Mul(m.frequencies)
	at := Positions{
		cos:      angles.Cos(),
		sin:      angles.Sin().Mul(tensor.FromSlice([]float32{-1, 1}, 2, 1)),
		adjacent: m.config.llama4,
		packed:   packed,
	}
	if t := m.config.temperature; t.on {
		periods := position.AddScalar(1).Div(tensor.Scalar(t.period)).Floor()
		at.temperature = periods.Log1p().Scale(t.scale).AddScalar(1)
	}
	return at
}

// mask is causal within each document, and within its chunks of the given size unless that is 0.
func (at Positions) mask(chunk int) tensor.Mask {
	var causal tensor.Mask = tensor.Causal
	if chunk > 0 {
		causal = tensor.Chunked(chunk)
	}
	switch {
	case at.packed == nil:
		return causal
	case at.past != nil:
		return func(batch, head, _, key *tensor.Tensor) *tensor.Tensor {
			return causal(batch, head, at.packed.Reshape(1, 1, -1, 1), key)
		}
	}
	reach := at.packed.To(tensor.I64) // how far back each token sees
	if chunk > 0 {
		reach = reach.Remainder(tensor.Scalar(chunk))
	}
	return func(_, _, query, key *tensor.Tensor) *tensor.Tensor {
		return key.Le(query).And(query.Sub(key).Le(reach.Unsqueeze(1).Unsqueeze(3)))
	}
}

// rotate applies RoPE to x [batch, seq, heads, headDim]: each pair (a, b) becomes
// (a·cos - b·sin, b·cos + a·sin), in F32.
//
// The result always holds the pairs' first elements, then their second ones.
// Queries and keys meet only in dot products, which any common order leaves alone.
func (at Positions) rotate(x *tensor.Tensor) *tensor.Tensor {
	batch, seq, heads, half := x.Dim(0), x.Dim(1), x.Dim(2), x.Dim(3)/2
	x = x.To(at.cos.DType())
	var pairs *tensor.Tensor
	if at.adjacent {
		pairs = x.Reshape(batch, seq, heads, half, 2).Transpose(-2, -1)
	} else {
		pairs = x.Reshape(batch, seq, heads, 2, half)
	}
	return pairs.Mul(at.cos).Add(pairs.Flip(-2).Mul(at.sin)).Flatten(-2, -1)
}

// temperatureConfig sharpens attention a little after every period positions.
type temperatureConfig struct {
	on            bool
	period, scale float64
}

// The values of rope_type.
const ropePlain, ropeLinear, ropeLlama3 = "default", "linear", "llama3"

// ropeConfig sets RoPE's frequencies. Linear scaling divides all of them by factor.
// Llama 3's scaling divides those that make fewer than lowTurns turns within the
// original context, keeps those that make more than highTurns, and blends between.
type ropeConfig struct {
	kind                         string
	theta, factor                float64
	context, lowTurns, highTurns float64
}

func (r ropeConfig) frequencies(headDim int) []float32 {
	frequencies := make([]float32, headDim/2)
	for i := range frequencies {
		frequencies[i] = float32(r.scale(math.Pow(r.theta, -2*float64(i)/float64(headDim))))
	}
	return frequencies
}

func (r ropeConfig) scale(frequency float64) float64 {
	turns := r.context * frequency / (2 * math.Pi)
	switch {
	case r.kind == ropePlain, r.kind == ropeLlama3 && turns >= r.highTurns:
		return frequency
	case r.kind == ropeLinear, turns <= r.lowTurns:
		return frequency / r.factor
	}
	kept := (turns - r.lowTurns) / (r.highTurns - r.lowTurns)
	return frequency * (kept + (1-kept)/r.factor)
}
