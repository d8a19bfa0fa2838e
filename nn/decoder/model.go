// Package decoder is a causal language model put together from parts, for training and sampling.
//
// A [Family] says which parts a config.json calls for. Package families has Llama, Qwen, Gemma and others, and must be
// imported for [Load] to know them. Models load from and save to Hugging Face folders as they are, and compute what
// transformers computes. The parts are written in the public API alone, with plain loops, so they also serve as
// an example of code that compiles well.
package decoder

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
// Norms, RoPE, routing and the delta rule are always computed in F32.
type Model struct {
	config    *Config
	dtype     tensor.DType // of the activations between blocks
	embedding *nn.Embedding
	blocks    []Block
	norm      func(*tensor.Tensor) *tensor.Tensor
	head      *nn.Linear

	ropes []rotary
	slots []slot // what a cache keeps

	roles   map[string]roles    // by layer
	renamed map[string]string   // checkpoints' prefixes for those of the model's own names that differ
	apart   map[string][]string // for a stack of experts' weights, the layers that checkpoints may store it as

	layers nn.Group         // every layer that has weights of its own, by name
	params []*tensor.Tensor // those of layers, listed once rather than at every step
	lora   nn.LoRAConfig    // of the layers' adapters, or zero
	units  []*fsdp.Unit     // the embedding's, each block's and the head's, or nil
	origin origin

	experts     []*experts
	expertRanks int // that divide each layer's experts between them, or 0
}

// A Block is one transformer layer. It maps x [batch, seq, hidden] to the same shape.
type Block func(x *tensor.Tensor, at Positions) *tensor.Tensor

// New returns a model with random weights, initialized as transformers does it, in the
// dtype that c declares or else F32.
func New(c *Config) *Model { return build(c, initialWeights(c.dtype)) }

// NewShapeOnly returns a model whose weights take no memory. A step over it can be
// traced and planned, however large it is, but computes nothing.
func NewShapeOnly(c *Config) *Model {
	m := build(c, shapeOnlyWeights(c.dtype))
	c.quantization.plan(m)
	return m
}

func build(c *Config, weights weightSource) *Model {
	m := &Model{config: c, layers: nn.Group{}, roles: map[string]roles{}, renamed: map[string]string{}, apart: map[string][]string{}}
	b := Builder{model: m, source: weights}
	m.embedding = &nn.Embedding{Weight: b.trained(embeddingWeight, b.Normal, c.vocab, c.hidden)}
	b.add(embeddingName, m.embedding)
	m.norm = b.Norm(normName, c.hidden)
	if c.tied {
		m.head = &nn.Linear{Weight: m.embedding.Weight}
	} else {
		m.head = b.Linear(headName, c.hidden, c.vocab, false)
	}
	for i, layer := range c.architecture.Layers {
		block := layer.build(b.In(layerName(i)))
		m.blocks = append(m.blocks, func(x *tensor.Tensor, at Positions) *tensor.Tensor {
			return m.inUnit(1+i, func() *tensor.Tensor { return block(x, at) })
		})
	}
	m.dtype, m.params = m.embedding.Weight.DType(), nn.Parameters(m)
	return m
}

func layerName(i int) string { return fmt.Sprintf("model.layers.%d", i) }

// tied reports whether the output projection's weight is the embedding's.
func (m *Model) tied() bool { return m.head.Weight == m.embedding.Weight }

// Forward maps token ids [batch, seq] to logits [batch, seq, vocabulary] for the
// token that follows each.
func (m *Model) Forward(ids *tensor.Tensor) *tensor.Tensor { return m.forward(ids, nil, nil) }

// ForwardPacked is [Model.Forward] for rows that hold several documents each. Positions [batch, seq] count
// from 0 within each document. A token sees only its own document, as if that were alone in its row.
func (m *Model) ForwardPacked(ids, positions *tensor.Tensor) *tensor.Tensor {
	likeIDs("ForwardPacked", "positions", ids, positions)
	return m.forward(ids, positions, nil)
}

func likeIDs(op, what string, ids, other *tensor.Tensor) {
	if !slices.Equal(ids.Shape(), other.Shape()) {
		panic(&tensor.Error{Message: fmt.Sprintf("%s: the ids have the shape %v, and the %s %v", op, ids.Shape(), what, other.Shape())})
	}
}

func (m *Model) forward(ids, packed *tensor.Tensor, routing *balance) *tensor.Tensor {
	x, at := m.embed(ids), m.positions(ids.Dim(1), packed, nil)
	at.balance = routing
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
	if scale := m.config.architecture.EmbeddingScale; scale != 0 {
		x = x.Scale(scale)
	}
	return x
}

func (m *Model) logits(x *tensor.Tensor) *tensor.Tensor {
	logits := m.inUnit(1+len(m.blocks), func() *tensor.Tensor { return m.head.Forward(m.norm(x)) })
	if limit := m.config.architecture.LogitCap; limit != 0 {
		logits = logits.Scale(1 / limit).Tanh().Scale(limit)
	}
	return logits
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
