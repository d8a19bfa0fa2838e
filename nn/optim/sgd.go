package optim

import "github.com/gocompile/gocompile/tensor"

// SGD is stochastic gradient descent, as PyTorch defines it. Its fields may be
// changed between steps.
type SGD struct {
	LR          float64
	Momentum    float64
	WeightDecay float64 // this share of each parameter is added to its gradient

	params   []*tensor.Tensor
	velocity []*tensor.Tensor // nil until a step with momentum needs it
}

// NewSGD returns an optimizer with no momentum and no weight decay.
func NewSGD(params []*tensor.Tensor, lr float64) *SGD {
	params = distinct(params)
	return &SGD{LR: lr, params: params, velocity: make([]*tensor.Tensor, len(params))}
}

// Step updates each parameter that has a gradient.
func (o *SGD) Step() {
	tensor.NoGrad(func() {
		for i, p := range o.params {
			g := p.Grad()
			if g == nil {
				continue
			}
			if o.WeightDecay != 0 {
				g = g.Add(p.Scale(o.WeightDecay))
			}
			if o.Momentum != 0 {
				if o.velocity[i] == nil {
					o.velocity[i] = zerosLike(p)
				}
				g = o.velocity[i].ScaleInPlace(o.Momentum).AddInPlace(g)
			}
			p.SubInPlace(g.Scale(o.LR))
		}
	})
}

// ZeroGrad drops the gradients.
func (o *SGD) ZeroGrad() { dropGradients(o.params) }
