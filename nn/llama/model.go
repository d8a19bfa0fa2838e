// Package llama is Llama and the text model of Llama 4, for training and sampling.
//
// It loads and saves Hugging Face folders as they are, and computes what
// transformers computes. The models are written in the public API alone, with
// plain loops, so they also serve as an example of code that compiles well.
package llama

import (
	"fmt"
	"maps"
	"slices"

	"github.com/gocompile/gocompile/nn"
	"github.com/gocompile/gocompile/nn/fsdp"
	"github.com/gocompile/gocompile/tensor"
)

// A Model is a causal language model. Its weights may be F32, BF16 or F16, in any mix. It
// computes in the dtype of its embedding until [Model.SetDType], and follows [tensor.Autocast].
// Norms, RoPE and routing are always computed in F32.
type Model struct {
	config    *Config
	dtype     tensor.DType // of the activations between blocks
	embedding *nn.Embedding
	blocks    []Block
	norm      *nn.RMSNorm
	head      *nn.Linear

	frequencies *tensor.Tensor // [headDim/2]: RoPE's radians per position

	layers nn.Group         // every layer that has weights of its own, by its checkpoint name
	params []*tensor.Tensor // those of layers, listed once rather than at every step
	lora   nn.LoRAConfig    // of the layers' adapters, or zero
	units  []*fsdp.Unit     // the embedding's, each block's and the head's, or nil
	origin origin
}

// A Block is one transformer layer. It maps x [batch, seq, hidden] to the same shape.
type Block func(x *tensor.Tensor, at Positions) *tensor.Tensor

// New returns a model with random weights, initialized as transformers does it, in the
// dtype that c declares or else F32.
func New(c *Config) *Model { return build(c, randomWeights(c.dtype, c.initSpread)) }

// NewShapeOnly returns a model whose weights take no memory. A step over it can be
// traced and planned, however large it is, but computes nothing.
func NewShapeOnly(c *Config) *Model { return build(c, shapeOnlyWeights(c.dtype)) }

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
		blk := b.block(fmt.Sprintf("model.layers.%d", i), layer)
		m.blocks = append(m.blocks, func(x *tensor.Tensor, at Positions) *tensor.Tensor {
			return m.inUnit(1+i, func() *tensor.Tensor { return blk.forward(x, at) })
		})
	}
	m.dtype, m.params = m.embedding.Weight.DType(), nn.Parameters(m)
	return m
}

// tied reports whether the output projection's weight is the embedding's.
func (m *Model) tied() bool { return m.head.Weight == m.embedding.Weight }

// Forward maps token ids [batch, seq] to logits [batch, seq, vocabulary] for the
// token that follows each.
func (m *Model) Forward(ids *tensor.Tensor) *tensor.Tensor { return m.forward(ids, nil) }

// ForwardPacked is [Model.Forward] for rows that hold several documents each. Positions [batch, seq] count
// from 0 within each document. A token sees only its own document, as if that were alone in its row.
func (m *Model) ForwardPacked(ids, positions *tensor.Tensor) *tensor.Tensor {
	if !slices.Equal(ids.Shape(), positions.Shape()) {
		panic(&tensor.Error{Message: fmt.Sprintf("ForwardPacked: the ids have the shape %v, and the positions %v", ids.Shape(), positions.Shape())})
	}
	return m.forward(ids, positions)
}

func (m *Model) forward(ids, packed *tensor.Tensor) *tensor.Tensor {
	x, at := m.embed(ids), m.positions(ids.Dim(1), packed)
	for _, block := range m.blocks {
		x = block(x, at)
	}
	return m.logits(x)
}

func (m *Model) embed(ids *tensor.Tensor) *tensor.Tensor {
	x := m.inUnit(0, func() *tensor.Tensor { return m.embedding.Forward(ids).To(m.dtype) })
	if pad := m.config.padID; pad >= 0 {
		x = tensor.Where(ids.Eq(tensor.Scalar(pad)).Unsqueeze(-1), x.Detach(), x)
	}
	return x
}

func (m *Model) logits(x *tensor.Tensor) *tensor.Tensor {
	return m.inUnit(1+len(m.blocks), func() *tensor.Tensor { return m.head.Forward(m.norm.Forward(x)) })
}

// WrapBlocks replaces each block with what wrap makes of it: a compiled version,
// say, or one under [tensor.Checkpoint]. A later call wraps the earlier wrappers.
func (m *Model) WrapBlocks(wrap func(Block) Block) {
	for i, block := range m.blocks {
		m.blocks[i] = wrap(block)
	}
}

// SetDType converts the weights that are trained to dtype, as [nn.SetDType] does, and
// makes it that of the activations. It panics unless dtype is F32, BF16 or F16. Frozen weights keep
// their own, so call it after [Model.AddLoRA].
func (m *Model) SetDType(dtype tensor.DType) {
	if torchNames[dtype] == "" {
		panic(&tensor.Error{Message: fmt.Sprintf("SetDType: the dtype is %s, not f32, bf16 or f16", dtype)})
	}
	nn.SetDType(m, dtype)
	m.dtype = dtype
}

// Members has the layers under transformers' names for a text model, such as
// "model.layers.0.self_attn.q_proj". A tied weight is the embedding's alone.
func (m *Model) Members() nn.Group { return maps.Clone(m.layers) }

// Parameters is [nn.Parameters] of the model, and cheap enough to call at every step.
func (m *Model) Parameters() []*tensor.Tensor { return slices.Clone(m.params) }
