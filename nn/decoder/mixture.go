package decoder

import (
	"strings"

	"github.com/gocompile/gocompile/tensor"
)

// A Mixture sends each token through the experts that its router chooses, and adds up their results.
type Mixture struct {
	Router  Router
	Experts Experts
	// WeightInputs applies the router's weights to the experts' inputs, not to their results.
	WeightInputs bool

	// Shared, unless it is nil, is an expert that every token goes through.
	Shared     Part
	SharedName string

	// StoredName is what checkpoints call the mixture, if transformers renames it as it loads them.
	StoredName string
}

// Build makes Mixture a [Part].
func (m Mixture) Build(b Builder) Block {
	if m.StoredName != "" {
		layer := b.prefix[:strings.LastIndexByte(b.prefix[:len(b.prefix)-1], '.')+1]
		b.model.renamed[b.prefix] = layer + m.StoredName + "."
	}
	route := m.Router.build(b, m.Experts.Count)
	shared := func(x *tensor.Tensor, _ Positions) *tensor.Tensor { return tensor.Zeros(x.DType(), x.Shape()...) }
	if m.Shared != nil {
		shared = m.Shared.Build(b.In(m.SharedName))
	}
	experts := m.Experts.build(b.In("experts"))

	return func(x *tensor.Tensor, at Positions) *tensor.Tensor {
		tokens := x.Flatten(0, 1)
		chosen, weights := route(tokens, at)
		chosen = chosen.Reshape(-1)

		// Sorting the choices by expert makes each expert's rows one piece.
		order := chosen.ArgSort(0)
		token := order
		if m.Router.PerToken > 1 {
			token = order.FloorDiv(tensor.Scalar(m.Router.PerToken))
		}
		weights = weights.Reshape(-1).IndexSelect(0, order).Unsqueeze(1)
		rows, counts := tokens.IndexSelect(0, token), chosen.Bincount(m.Experts.Count)
		if m.WeightInputs {
			rows = experts.forward(rows.Mul(weights).To(x.DType()), counts)
		} else {
			rows = experts.weighted(rows, counts, weights)
		}
		return shared(tokens, at).To(rows.DType()).IndexAdd(0, token, rows).To(x.DType()).Reshape(x.Shape()...)
	}
}
