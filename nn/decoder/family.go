package decoder

import (
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/gocompile/gocompile/tensor"
)

// A Family turns the config.json of one model_type into an [Architecture].
type Family struct {
	ModelType string
	// Defaults is a JSON object with transformers' values for the fields that a config may leave out.
	Defaults string
	// Read reads all but the fields that every family has: vocab_size, hidden_size, tie_word_embeddings,
	// pad_token_id, initializer_range and attention_dropout.
	Read func(Fields) Architecture

	// Multimodal says that the text model's fields are in text_config.
	Multimodal bool
	// Renamed says that transformers renames the text model's tensors to model.language_model.* as it
	// loads them. Adapters go by those names.
	Renamed bool
}

var (
	families     = map[string]Family{}
	familiesLock sync.Mutex
)

// Register makes a family known to [ParseConfig] and [Load]. Package families registers those that come
// with gocompile. It panics if the model type is taken, or the defaults are not a JSON object.
func Register(f Family) {
	familiesLock.Lock()
	defer familiesLock.Unlock()
	if _, taken := families[f.ModelType]; taken {
		panic("decoder.Register: there is a family " + f.ModelType + " already")
	}
	if _, err := parseFields([]byte(f.Defaults)); err != nil {
		panic(fmt.Sprintf("decoder.Register: the defaults of %s: %v", f.ModelType, err))
	}
	families[f.ModelType] = f
}

// familyOf returns the family that a config names, or fails.
func familyOf(root Fields) Family {
	familiesLock.Lock()
	defer familiesLock.Unlock()
	if len(families) == 0 {
		root.Refuse("model_type", `no family is registered: import _ "github.com/gocompile/gocompile/nn/families"`)
	}
	return families[root.OneOf("model_type", slices.Sorted(maps.Keys(families))...)]
}

// An Architecture lists a decoder's parts. Tokens go through an embedding, the layers, a norm and the
// output projection.
type Architecture struct {
	Layers []Layer
	Norm   Norm // the kind of every norm that the parts do not say otherwise of

	EmbeddingScale float64 // multiplies the embedding's vectors, unless it is 0
	LogitCap       float64 // unless it is 0, logits become LogitCap·tanh(logits/LogitCap)
}

// A Layer is one block of the decoder. Its parts add to the residual stream in turn.
type Layer []Residual

// A Residual computes x + After(Part(Before(x))). The strings are the names of the tensors within the
// layer, as transformers has them. Before and After are norms, and After may be empty for none.
type Residual struct {
	Before string
	Name   string
	Part   Part
	After  string
}

// PreNorm returns the usual layer: a part that mixes tokens and then one that does not, each after a norm.
func PreNorm(mixerName string, mixer Part, feedForwardName string, feedForward Part) Layer {
	return Layer{
		{Before: "input_layernorm", Name: mixerName, Part: mixer},
		{Before: "post_attention_layernorm", Name: feedForwardName, Part: feedForward},
	}
}

// A Part describes a piece of a layer: [Attention], [LatentAttention], [DeltaRule], [MLP] or [Mixture].
// One that is defined elsewhere must treat each token apart, or leave the mixing to one of these.
type Part interface {
	// Build makes the part's weights, and returns its forward pass.
	Build(Builder) Block
}

func (l Layer) build(b Builder) Block {
	steps := make([]Block, len(l))
	for i, r := range l {
		steps[i] = r.build(b)
	}
	return func(x *tensor.Tensor, at Positions) *tensor.Tensor {
		for _, step := range steps {
			x = x.Add(step(x, at))
		}
		return x
	}
}

func (r Residual) build(b Builder) Block {
	before, part := b.Norm(r.Before, b.Hidden()), r.Part.Build(b.In(r.Name))
	if r.After == "" {
		return func(x *tensor.Tensor, at Positions) *tensor.Tensor { return part(before(x), at) }
	}
	after := b.Norm(r.After, b.Hidden())
	return func(x *tensor.Tensor, at Positions) *tensor.Tensor { return after(part(before(x), at)) }
}
