package nn

import (
	"slices"

	"github.com/gocompile/gocompile/tensor"
)

// Embedding is a table of vectors, looked up by id.
type Embedding struct {
	Weight *tensor.Tensor // [count, width]
}

// NewEmbedding returns a table of count vectors, drawn from the standard normal distribution.
func NewEmbedding(count, width int) *Embedding {
	return &Embedding{Weight: tensor.Randn(count, width).RequireGrad()}
}

// Forward maps integer ids [...] to their vectors [..., width].
func (e *Embedding) Forward(ids *tensor.Tensor) *tensor.Tensor {
	shape := append(slices.Clip(ids.Shape()), e.Weight.Dim(1))
	return e.Weight.IndexSelect(0, ids.Reshape(ids.Len())).Reshape(shape...)
}

// Members has "weight".
func (e *Embedding) Members() Group { return Group{"weight": Parameter(e.Weight)} }
