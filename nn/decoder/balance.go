package decoder

import "github.com/gocompile/gocompile/tensor"

// ForwardBalanced is [Model.ForwardPacked], or [Model.Forward] if positions is nil, and also returns the routers'
// load-balancing loss as transformers defines it. Over all layers and tokens, that is the number of experts times the
// sum, for each expert, of how often it is chosen times its mean softmax. With even loads it is the number of
// experts that a token goes to, and in a model with none it is 0.
//
// The booleans counted [batch, seq] are false for padding, or are nil if there is none.
func (m *Model) ForwardBalanced(ids, positions, counted *tensor.Tensor) (logits, loss *tensor.Tensor) {
	if counted == nil {
		counted = tensor.Ones(tensor.Bool, ids.Shape()...)
	}
	likeIDs("ForwardBalanced", "counted tokens", ids, counted)
	if positions != nil {
		likeIDs("ForwardBalanced", "positions", ids, positions)
	}
	b := &balance{counted: counted.Reshape(-1, 1).To(tensor.F32)}
	return m.forward(ids, positions, b), b.loss()
}

// RouterLoss is the weight that transformers would give the loss of [Model.ForwardBalanced]: router_aux_loss_coef
// if output_router_logits is set, and else 0.
func (m *Model) RouterLoss() float64 { return m.config.routerLoss }

// HasRouters reports whether any layer is a mixture of experts.
func (m *Model) HasRouters() bool {
	for name := range m.roles {
		if m.has(name, router) {
			return true
		}
	}
	return false
}

// A balance collects what the routers of one forward pass did.
type balance struct {
	counted              *tensor.Tensor   // [tokens, 1]: 1, or 0 for padding
	loads, probabilities []*tensor.Tensor // [experts] for each layer, summed over the tokens
}

// add does nothing to a nil balance.
func (b *balance) add(logits, chosen *tensor.Tensor) {
	if b != nil {
		b.loads = append(b.loads, chosen.Reshape(-1).BincountWeighted(b.counted.Expand(chosen.Shape()...).Reshape(-1), logits.Dim(1)))
		b.probabilities = append(b.probabilities, logits.Softmax(-1).Mul(b.counted).Sum(0))
	}
}

func (b *balance) loss() *tensor.Tensor {
	if len(b.loads) == 0 {
		return tensor.Zeros(tensor.F32)
	}
	tokens := b.counted.Sum().Maximum(tensor.Scalar(1.0))
	mean := func(layers []*tensor.Tensor) *tensor.Tensor { return tensor.Stack(0, layers...).Mean(0).Div(tokens) }
	return mean(b.loads).Mul(mean(b.probabilities)).Sum().Scale(float64(b.loads[0].Len()))
}
