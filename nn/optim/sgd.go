package optim

import "github.com/gocompile/gocompile/tensor"

// SGD is stochastic gradient descent, as PyTorch defines it. Its fields may be
// changed between steps.
type SGD struct {
	LR          float64
	Momentum    float64
	WeightDecay float64 // this share of each parameter is added to its gradient

	params   []*tensor.Tensor
	velocity averages
	taken    *tensor.Tensor // rank 0: the steps, on which rounding depends
}

// NewSGD returns an optimizer with no momentum and no weight decay.
func NewSGD(params []*tensor.Tensor, lr float64) *SGD {
	params = distinct(params)
	return &SGD{LR: lr, params: params, velocity: make(averages, len(params)), taken: tensor.Zeros(tensor.I64)}
}

// Step updates each parameter that has a gradient.
func (o *SGD) Step() {
	tensor.NoGrad(func() {
		vote(o.params)
		o.taken.AddInPlace(tensor.Scalar(1))
		for i, p := range o.params {
			if p.Grad() == nil {
				continue
			}
			g, value, r := wide(p.Grad()), wide(p), newRounding(o.taken, i, p)
			if o.WeightDecay != 0 {
				g = g.Add(value.Scale(o.WeightDecay))
			}
			if o.Momentum != 0 {
				g = wide(o.velocity.of(i, p)).Scale(o.Momentum).Add(g)
				r.store(o.velocity[i], g)
			}
			r.store(p, value.Sub(g.Scale(o.LR)))
		}
	})
}

// ZeroGrad drops the gradients.
func (o *SGD) ZeroGrad() { dropGradients(o.params) }
