// Package llama is Llama and the text model of Llama 4, for training.
//
// It loads and saves Hugging Face folders as they are, and computes what
// transformers computes. The models are written in the public API alone, with
// plain loops, so they also serve as an example of code that compiles well.
package llama

import (
	"fmt"
	"slices"

	"github.com/gocompile/gocompile/nn"
	"github.com/gocompile/gocompile/tensor"
)

// A Model is a causal language model with f32 weights.
type Model struct {
	config    *Config
	embedding *nn.Embedding
	blocks    []Block
	norm      *nn.RMSNorm
	head      *nn.Linear

	frequencies *tensor.Tensor // [headDim/2]: RoPE's radians per position

	layers  nn.Group       // every layer that has weights of its own, by its checkpoint name
	params  []nn.Parameter // those of layers, listed once rather than at every step
	adapted bool           // the layers have LoRA adapters
	origin  origin
}

// A Block is one transformer layer. It maps x [batch, seq, hidden] to the same shape.
type Block func(x *tensor.Tensor, at Positions) *tensor.Tensor

// New returns a model with random weights, initialized as transformers does it.
func New(c *Config) *Model { return build(c, randomWeights(c.initSpread)) }

// NewShapeOnly returns a model whose weights take no memory. A step over it can be
// traced and planned, however large it is, but computes nothing.
func NewShapeOnly(c *Config) *Model { return build(c, shapeOnlyWeights) }

func build(c *Config, weights weightSource) *Model {
	b := builder{c, weights, nn.Group{}}
	m := &Model{
		config:      c,
		embedding:   b.embedding(embeddingName),
		norm:        b.norm("model.norm"),
		frequencies: tensor.FromSlice(c.rope.frequencies(c.headDim)),
		layers:      b.layers,
	}
	if c.tied {
		m.head = &nn.Linear{Weight: m.embedding.Weight}
	} else {
		m.head = b.linear(headName, c.hidden, c.vocab, false)
	}
	for i, layer := range c.layers {
		m.blocks = append(m.blocks, b.block(fmt.Sprintf("model.layers.%d", i), layer).forward)
	}
	m.params = m.layers.NamedParameters()
	return m
}

// Forward maps token ids [batch, seq] to logits [batch, seq, vocabulary] for the
// token that follows each.
func (m *Model) Forward(ids *tensor.Tensor) *tensor.Tensor {
	x := m.embedding.Forward(ids)
	if pad := m.config.padID; pad >= 0 {
		x = tensor.Where(ids.Eq(tensor.Scalar(pad)).Unsqueeze(-1), x.Detach(), x)
	}
	at := m.positions(ids.Dim(1))
	for _, block := range m.blocks {
		x = block(x, at)
	}
	return m.head.Forward(m.norm.Forward(x))
}

// WrapBlocks replaces each block with what wrap makes of it: a compiled version,
// say, or one under [tensor.Checkpoint]. A later call wraps the earlier wrappers.
func (m *Model) WrapBlocks(wrap func(Block) Block) {
	for i, block := range m.blocks {
		m.blocks[i] = wrap(block)
	}
}

// NamedParameters lists the weights under transformers' names for a text model,
// such as "model.layers.0.self_attn.q_proj.weight". A tied weight is listed once,
// as the embedding's.
func (m *Model) NamedParameters() []nn.Parameter { return slices.Clone(m.params) }

// Parameters lists the weights of [Model.NamedParameters], frozen ones included.
func (m *Model) Parameters() []*tensor.Tensor {
	tensors := make([]*tensor.Tensor, len(m.params))
	for i, p := range m.params {
		tensors[i] = p.Tensor
	}
	return tensors
}
