package main

import (
	"slices"

	"github.com/gocompile/gocompile"
	"github.com/gocompile/gocompile/nn"
	"github.com/gocompile/gocompile/tensor"
)

type block struct {
	norm      *nn.LayerNorm
	attention *nn.MultiheadAttention
	mlp       nn.Sequential
}

func newBlock(width, heads int) *block {
	gelu := nn.Func(func(x *tensor.Tensor) *tensor.Tensor { return x.GELU(tensor.GELUTanh) })
	return &block{
		norm:      nn.NewLayerNorm(width, 1e-5),
		attention: nn.NewMultiheadAttention(width, heads),
		mlp:       nn.Sequential{nn.NewLayerNorm(width, 1e-5), nn.NewLinear(width, 4*width), gelu, nn.NewLinear(4*width, width)},
	}
}

func (b *block) Members() nn.Group {
	return nn.Group{"norm": b.norm, "attention": b.attention, "mlp": b.mlp}
}

func (b *block) Forward(x *tensor.Tensor) *tensor.Tensor {
	h := b.norm.Forward(x)
	x = x.Add(b.attention.Forward(h, h, h, tensor.SDPAOptions{Causal: true}))
	return x.Add(b.mlp.Forward(x))
}

type gpt struct {
	tokens, positions *nn.Embedding
	layers            nn.Sequential
}

func newGPT(width, heads, depth int) *gpt {
	m := &gpt{tokens: nn.NewEmbedding(vocabulary, width), positions: nn.NewEmbedding(length, width)}
	for range depth {
		m.layers = append(m.layers, newBlock(width, heads))
	}
	m.layers = append(m.layers, nn.NewLayerNorm(width, 1e-5), nn.NewLinear(width, vocabulary))
	return m
}

func (m *gpt) Members() nn.Group {
	return nn.Group{"tokens": m.tokens, "positions": m.positions, "layers": m.layers}
}

// Forward maps bytes [batch, length] to the logits of each one's successor.
func (m *gpt) Forward(ids *tensor.Tensor) *tensor.Tensor {
	return m.layers.Forward(m.tokens.Forward(ids).Add(m.positions.Weight))
}

// sample returns count bytes that might follow a prompt of the model's length.
func (m *gpt) sample(prompt []byte, count int) []byte {
	next := gocompile.Compile(func(ids *tensor.Tensor) (id *tensor.Tensor) {
		tensor.NoGrad(func() {
			gumbel := tensor.Rand(vocabulary).Log().Neg().Log().Neg() // the largest logit plus this is a draw from their softmax
			id = m.Forward(ids).Select(1, -1).Add(gumbel).ArgMax(-1)
		})
		return id
	})
	text := slices.Clone(prompt)
	for i := range count {
		text = append(text, byte(next(tensor.FromBytes(text[i:], 1, length)).Item()))
	}
	return text[length:]
}
