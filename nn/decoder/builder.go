package decoder

import (
	"github.com/gocompile/gocompile/internal/quantize"
	"github.com/gocompile/gocompile/nn"
	"github.com/gocompile/gocompile/tensor"
)

const embeddingName, normName, headName = "model.embed_tokens", "model.norm", "lm_head"

// An Init makes the first values of a weight, for a model that has no stored ones. [tensor.Zeros] is one.
type Init func(dtype tensor.DType, shape ...int) *tensor.Tensor

// A weightSource supplies the weight that has the given name and shape.
type weightSource func(name string, initial Init, shape []int) *tensor.Tensor

func shapeOnlyWeights(dtype tensor.DType) weightSource {
	return func(_ string, _ Init, shape []int) *tensor.Tensor { return tensor.ShapeOnly(dtype, shape...) }
}

func initialWeights(dtype tensor.DType) weightSource {
	return func(_ string, initial Init, shape []int) *tensor.Tensor { return initial(dtype, shape...) }
}

// A Builder makes the weights of a [Part]: loaded, random or shape-only, as the model's are. It files each in the
// model under its full name, which is all that saving, sharding, LoRA and float8 need.
type Builder struct {
	model  *Model
	source weightSource
	prefix string
}

// In returns the builder of a part within this one.
func (b Builder) In(name string) Builder {
	b.prefix += name + "."
	return b
}

// Hidden is the width of the residual stream.
func (b Builder) Hidden() int { return b.model.config.hidden }

// Normal is the [Init] of a matrix: normal numbers, with the config's initializer_range as their spread.
func (b Builder) Normal(dtype tensor.DType, shape ...int) *tensor.Tensor {
	weight := tensor.Randn(shape...).ScaleInPlace(b.model.config.initSpread)
	if dtype != weight.DType() {
		defer weight.Free()
	}
	return weight.To(dtype)
}

// Linear returns a layer with the tensors name.weight and maybe name.bias.
func (b Builder) Linear(name string, in, out int, bias bool) *nn.Linear {
	l := &nn.Linear{Weight: b.trained(name+".weight", b.Normal, out, in)}
	if bias {
		l.Bias = b.trained(name+".bias", tensor.Zeros, out)
	}
	b.add(name, l)
	return l
}

// Norm returns a norm of the architecture's kind, with the tensor name.weight.
func (b Builder) Norm(name string, width int) func(*tensor.Tensor) *tensor.Tensor {
	return b.model.config.architecture.Norm.build(b, name, width)
}

// Parameter returns a weight that belongs to no layer, and that [tensor.Autocast] does not round.
func (b Builder) Parameter(name string, initial Init, shape ...int) *tensor.Tensor {
	weight := b.trained(name, initial, shape...)
	b.add(name, nn.Parameter(weight))
	b.mark(name, exact)
	return weight
}

// buffer is [Builder.Parameter] for a tensor that is never trained.
func (b Builder) buffer(name string, initial Init, shape ...int) *tensor.Tensor {
	b.mark(name, buffer)
	return b.Parameter(name, initial, shape...).Freeze()
}

func (b Builder) trained(name string, initial Init, shape ...int) *tensor.Tensor {
	weight := b.source(b.prefix+name, initial, shape)
	if quantize.Is(weight) {
		return weight
	}
	return weight.RequireGrad()
}

func (b Builder) add(name string, layer nn.Module) { b.model.layers[b.prefix+name] = layer }

// roles are what sets some layers apart from the others.
type roles uint8

const (
	exact          roles = 1 << iota // it is neither multiplied in float8 nor gathered in a half
	buffer                           // it is saved in its own dtype
	router                           // to PEFT it is a bare weight, and no linear layer
	adaptByDefault                   // it is a LoRA target if none is given
)

func (b Builder) mark(name string, r roles) { b.model.roles[b.prefix+name] |= r }

func (m *Model) has(name string, r roles) bool { return m.roles[name]&r != 0 }

// adapted is [Builder.Linear] for a default target of LoRA.
func (b Builder) adapted(name string, in, out int, bias bool) *nn.Linear {
	b.mark(name, adaptByDefault)
	return b.Linear(name, in, out, bias)
}

// exactLinear returns a linear layer that computes in F32, whatever the model does.
func (b Builder) exactLinear(name string, in, out int, bias bool) func(*tensor.Tensor) *tensor.Tensor {
	b.mark(name, exact)
	l := b.Linear(name, in, out, bias)
	return func(x *tensor.Tensor) (y *tensor.Tensor) {
		tensor.Autocast(tensor.F32, func() { y = l.Forward(x) })
		return y
	}
}
