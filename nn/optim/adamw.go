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

	params           []*tensor.Tensor
	mean, meanSquare averages // of each gradient
	steps            stepCounts
}

// NewAdamW returns an optimizer with PyTorch's defaults: betas of 0.9 and 0.999,
// an epsilon of 1e-8 and a weight decay of 0.01.
func NewAdamW(params []*tensor.Tensor, lr float64) *AdamW {
	params = distinct(params)
	return &AdamW{
		LR: lr, Beta1: 0.9, Beta2: 0.999, Eps: 1e-8, WeightDecay: 0.01,
		params:     params,
		mean:       make(averages, len(params)),
		meanSquare: make(averages, len(params)),
		steps:      newStepCounts(len(params)),
	}
}

// Step updates each parameter that has a gradient.
func (o *AdamW) Step() { o.step(0, o.WeightDecay) }

// step adds one share of each parameter to its gradient, and shrinks the parameter by another.
func (o *AdamW) step(penalty, decay float64) {
	tensor.NoGrad(func() {
		vote(o.params)
		o.steps.advance(o.params)
		shared := map[tensor.DType]correction{}
		for i, p := range o.params {
			if p.Grad() == nil {
				continue
			}
			g := wide(p.Grad())
			if penalty != 0 {
				g = g.Add(wide(p).Scale(penalty))
			}
			c, known := shared[g.DType()]
			if o.steps.lagging[i] {
				c = o.correctionAt(o.steps.of(i).To(g.DType()))
			} else if !known {
				c = o.correctionAt(o.steps.taken.To(g.DType()))
				shared[g.DType()] = c
			}
			mean := wide(o.mean.of(i, p)).Lerp(g, 1-o.Beta1)
			meanSquare := wide(o.meanSquare.of(i, p)).Lerp(g.Square(), 1-o.Beta2)
			change := mean.Mul(c.rate).Div(meanSquare.Sqrt().Add(c.eps))

			r := newRounding(o.steps.taken, i, p)
			r.store(o.mean[i], mean)
			r.store(o.meanSquare[i], meanSquare)
			r.store(p, wide(p).Scale(1-o.LR*decay).Sub(change))
		}
	})
}

// ZeroGrad drops the gradients.
func (o *AdamW) ZeroGrad() { dropGradients(o.params) }

// Adam has [AdamW]'s fields, but its WeightDecay is a share of each parameter that is added to its gradient.
type Adam AdamW

// NewAdam returns an optimizer with PyTorch's defaults, which are AdamW's with no weight decay.
func NewAdam(params []*tensor.Tensor, lr float64) *Adam {
	o := (*Adam)(NewAdamW(params, lr))
	o.WeightDecay = 0
	return o
}

// Step updates each parameter that has a gradient.
func (o *Adam) Step() { (*AdamW)(o).step(o.WeightDecay, 0) }

// ZeroGrad drops the gradients.
func (o *Adam) ZeroGrad() { dropGradients(o.params) }

// A correction makes up for the moments' start at zero. Folding it into the rate
// and the epsilon, both of rank 0, spares each element two divisions.
type correction struct {
	rate *tensor.Tensor // LR · √(1 - Beta2ᵗ) / (1 - Beta1ᵗ)
	eps  *tensor.Tensor // Eps · √(1 - Beta2ᵗ)
}

func (o *AdamW) correctionAt(t *tensor.Tensor) correction {
	root := oneMinusPower(o.Beta2, t).Sqrt()
	return correction{rate: root.Scale(o.LR).Div(oneMinusPower(o.Beta1, t)), eps: root.Scale(o.Eps)}
}

// oneMinusPower is 1 - betaᵗ. The plain subtraction would cancel three of f32's
// seven digits at beta = 0.999; 1 - e⁻ˣ = 2h/(1+h), with h = tanh(x/2), cancels none.
func oneMinusPower(beta float64, t *tensor.Tensor) *tensor.Tensor {
	h := t.Scale(-math.Log(beta) / 2).Tanh()
	return h.Scale(2).Div(h.AddScalar(1))
}
