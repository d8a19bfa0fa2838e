package decoder

import (
	"fmt"
	"math"

	"github.com/gocompile/gocompile/tensor"
)

// A Router chooses each token's experts, and weights them by their scores. It computes in F32: in a half, close
// scores would tie, and all go to the first of their experts.
type Router struct {
	Name     string // of its linear layer
	Bias     bool
	PerToken int

	Sigmoid   bool    // scores are the logits' sigmoids, not their softmax
	Normalize bool    // the chosen scores are divided by their sum
	Scale     float64 // multiplies the weights, unless it is 0

	// Correction names a stored tensor that is added to the scores for the choice alone, and is not trained.
	Correction string
	// With Groups, the experts form so many runs, and only the KeptGroups whose two best scores add up
	// to the most may be chosen from.
	Groups, KeptGroups int
}

// ReadRouter reads num_experts_per_tok.
func ReadRouter(f Fields, name string, experts int) Router {
	return Router{Name: name, PerToken: f.within("num_experts_per_tok", 1, experts)}
}

// ReadGroups reads n_group and topk_group.
func (r *Router) ReadGroups(f Fields, experts int) {
	r.Groups = f.Count("n_group")
	r.KeptGroups = f.within("topk_group", 1, r.Groups)
	if size := experts / r.Groups; experts%r.Groups != 0 || size < 2 {
		f.Refuse("n_group", fmt.Sprintf("must divide the %d experts into groups of 2 or more", experts))
	} else if r.KeptGroups*size < r.PerToken {
		f.Refuse("topk_group", fmt.Sprintf("that leaves fewer than %d experts to choose from", r.PerToken))
	}
}

// A route maps tokens [n, hidden] to their experts and the weights of those, both [n, PerToken].
type route func(tokens *tensor.Tensor, at Positions) (chosen, weights *tensor.Tensor)

func (r Router) build(b Builder, experts int) route {
	b.mark(r.Name, router)
	project := b.exactLinear(r.Name, b.Hidden(), experts, r.Bias)
	var correction *tensor.Tensor
	if r.Correction != "" {
		zeros := func(_ tensor.DType, shape ...int) *tensor.Tensor { return tensor.Zeros(tensor.F32, shape...) }
		correction = b.buffer(r.Name+"."+r.Correction, zeros, experts)
	}
	return func(tokens *tensor.Tensor, at Positions) (chosen, weights *tensor.Tensor) {
		logits := project(tokens)
		chosen, weights = r.choose(logits, correction)
		at.balance.add(logits, chosen)
		if r.Scale != 0 {
			weights = weights.Scale(r.Scale)
		}
		return chosen, weights
	}
}

func (r Router) choose(logits, correction *tensor.Tensor) (chosen, weights *tensor.Tensor) {
	// Scores rise with the logits, so that often only the chosen ones need be computed.
	if byLogits := correction == nil && r.Groups <= 1; byLogits && r.Sigmoid != r.Normalize {
		weights, chosen = logits.TopK(r.PerToken, -1)
		return chosen, r.score(weights)
	}
	scores := r.score(logits)
	merit := scores.Detach()
	if correction != nil {
		merit = merit.Add(correction)
	}
	if r.KeptGroups < r.Groups {
		merit = r.withinBestGroups(merit)
	}
	_, chosen = merit.TopK(r.PerToken, -1)
	if weights = scores.Gather(1, chosen); r.Normalize {
		weights = weights.Div(weights.Sum(-1, tensor.KeepDims).AddScalar(1e-20))
	}
	return chosen, weights
}

func (r Router) score(logits *tensor.Tensor) *tensor.Tensor {
	if r.Sigmoid {
		return logits.Sigmoid()
	}
	return logits.Softmax(-1)
}

func (r Router) withinBestGroups(merit *tensor.Tensor) *tensor.Tensor {
	grouped := merit.Reshape(merit.Dim(0), r.Groups, merit.Dim(1)/r.Groups)
	best, _ := grouped.TopK(2, -1)
	_, kept := best.Sum(-1).TopK(r.KeptGroups, -1)
	dropped := tensor.Arange(r.Groups).Unsqueeze(1).Ne(kept.Unsqueeze(1)).All(-1, tensor.KeepDims)
	return grouped.MaskedFill(dropped, math.Inf(-1)).Reshape(merit.Shape()...)
}
