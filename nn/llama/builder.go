package llama

import (
	"strings"

	"github.com/gocompile/gocompile/nn"
	"github.com/gocompile/gocompile/tensor"
)

const embeddingName, headName = "model.embed_tokens", "lm_head"

// A weightSource supplies the weight that has the given checkpoint name and shape.
type weightSource func(name string, shape []int) *tensor.Tensor

func shapeOnlyWeights(dtype tensor.DType) weightSource {
	return func(_ string, shape []int) *tensor.Tensor { return tensor.ShapeOnly(dtype, shape...) }
}

func randomWeights(dtype tensor.DType, spread float64) weightSource {
	return func(name string, shape []int) *tensor.Tensor {
		switch {
		case strings.HasSuffix(name, "norm.weight"):
			return tensor.Ones(dtype, shape...)
		case strings.HasSuffix(name, ".bias"):
			return tensor.Zeros(dtype, shape...)
		}
		weight := tensor.Randn(shape...).ScaleInPlace(spread)
		if dtype != weight.DType() {
			defer weight.Free()
		}
		return weight.To(dtype)
	}
}

// A builder makes a model's layers from one source of weights, and files each in
// layers under its checkpoint name.
type builder struct {
	*Config
	source weightSource
	layers nn.Group
}

func (b builder) weight(name string, shape ...int) *tensor.Tensor {
	return b.source(name, shape).RequireGrad()
}

func (b builder) embedding(name string) *nn.Embedding {
	e := &nn.Embedding{Weight: b.weight(name+".weight", b.vocab, b.hidden)}
	b.layers[name] = e
	return e
}

func (b builder) norm(name string) *nn.RMSNorm {
	n := &nn.RMSNorm{Weight: b.weight(name+".weight", b.hidden), Eps: b.normEps}
	b.layers[name] = n
	return n
}

func (b builder) linear(name string, in, out int, bias bool) *nn.Linear {
	l := &nn.Linear{Weight: b.weight(name+".weight", out, in)}
	if bias {
		l.Bias = b.weight(name+".bias", out)
	}
	b.layers[name] = l
	return l
}
