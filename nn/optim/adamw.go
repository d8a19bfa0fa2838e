package optim

import (
	"math"

	"github.com/gocompile/gocompile/tensor"
)

// AdamW is Adam with decoupled weight decay, as PyTorch defines it. Its fields may
// be changed between steps.
type AdamW struct {
	LR           float64
	Beta1, Beta2 float64 // how much of the mean and of the mean square each step keeps
	Eps          float64
	WeightDecay  float64

	params  []*tensor.Tensor
	moments []moments
	steps   stepCounts
}

// moments are running averages of one gradient, nil until it first has one.
type moments struct{ mean, meanSquare *tensor.Tensor }

// NewAdamW returns an optimizer with PyTorch's defaults: betas of 0.9 and 0.999,
// an epsilon of 1e-8 and a weight decay of 0.01.
func NewAdamW(params []*tensor.Tensor, lr float64) *AdamW {
	params = distinct(params)
	return &AdamW{
		LR: lr, Beta1: 0.9, Beta2: 0.999, Eps: 1e-8, WeightDecay: 0.01,
		params:  params,
		moments: make([]moments, len(params)),
		steps:   newStepCounts(len(params)),
	}
}

// Step updates each parameter that has a gradient.
func (o *AdamW) Step() {
	tensor.NoGrad(func() {
		o.steps.advance(o.params)
		shared := o.correctionAt(o.steps.taken)
		for i, p := range o.params {
			g := p.Grad()
			if g == nil {
				continue
			}
			c := shared
			if o.steps.lagging[i] {
				c = o.correctionAt(o.steps.of(i))
			}
			m := &o.moments[i]
			if m.mean == nil {
				m.mean, m.meanSquare = zerosLike(p), zerosLike(p)
			}
			m.mean.LerpInPlace(g, 1-o.Beta1)
			m.meanSquare.LerpInPlace(g.Square(), 1-o.Beta2)
			spread := m.meanSquare.Sqrt().Add(c.eps)
			p.ScaleInPlace(1 - o.LR*o.WeightDecay).SubInPlace(m.mean.Mul(c.rate).Div(spread))
		}
	})
}

// ZeroGrad drops the gradients.
func (o *AdamW) ZeroGrad() { dropGradients(o.params) }

// A correction makes up for the moments' start at zero. Folding it into the rate
// and the epsilon, both of rank 0, spares each element two divisions.
type correction struct {
	rate *tensor.Tensor // LR · √(1 - Beta2ᵗ) / (1 - Beta1ᵗ)
	eps  *tensor.Tensor // Eps · √(1 - Beta2ᵗ)
}

func (o *AdamW) correctionAt(step *tensor.Tensor) correction {
	t := step.To(tensor.F32)
	root := oneMinusPower(o.Beta2, t).Sqrt()
	return correction{rate: root.Scale(o.LR).Div(oneMinusPower(o.Beta1, t)), eps: root.Scale(o.Eps)}
}

// oneMinusPower is 1 - betaᵗ. The plain subtraction would cancel three of f32's
// seven digits at beta = 0.999; 1 - e⁻ˣ = 2h/(1+h), with h = tanh(x/2), cancels none.
func oneMinusPower(beta float64, t *tensor.Tensor) *tensor.Tensor {
	h := t.Scale(-math.Log(beta) / 2).Tanh()
	return h.Scale(2).Div(h.AddScalar(1))
}
