package optim

import (
	"math"
	"slices"

	"github.com/gocompile/gocompile/graph"
	"github.com/gocompile/gocompile/tensor"
)

// Adafactor keeps the mean square of a matrix's gradient by rows and by columns alone, as PyTorch defines it. Its
// fields may be changed between steps.
type Adafactor struct {
	LR          float64 // the most that a step may be, relative to its parameter's root mean square
	Beta2Decay  float64 // the weight of step t's square in the mean is t to this power
	Eps1        float64 // the least root mean square of a gradient; 0 means the dtype's machine epsilon
	Eps2        float64 // the least root mean square of a parameter
	Clip        float64 // PyTorch's d: the most root mean square of an update
	WeightDecay float64 // decoupled, as AdamW's is

	params   []*tensor.Tensor
	variance averages // of the types that factorsType gives
	steps    stepCounts
}

// NewAdafactor returns an optimizer with PyTorch's defaults: a Beta2Decay of -0.8, an Eps2 of 1e-3, a Clip of 1 and
// no weight decay. The usual lr is 0.01.
func NewAdafactor(params []*tensor.Tensor, lr float64) *Adafactor {
	params = distinct(params)
	return &Adafactor{
		LR: lr, Beta2Decay: -0.8, Eps2: 1e-3, Clip: 1,
		params: params, variance: make(averages, len(params)), steps: newStepCounts(len(params)),
	}
}

// factorsType returns the type of p's mean squares: for each matrix in it, those of its rows and then of its columns.
// A vector has one for each element.
func factorsType(p *tensor.Tensor) graph.Type {
	shape := p.Shape()
	if last := len(shape) - 1; last > 0 {
		shape = slices.Concat(shape[:last-1], []int{shape[last-1] + shape[last]})
	}
	return graph.Type{DType: graph.Wide(p.DType()), Shape: shape}
}

// Step updates each parameter that has a gradient. None may be sharded.
func (o *Adafactor) Step() {
	wantWhole("Adafactor", o.params)
	tensor.NoGrad(func() {
		vote(o.params)
		o.steps.advance(o.params)
		for i, p := range o.params {
			if p.Grad() == nil || p.Len() == 0 {
				continue
			}
			g, value, t := wide(p.Grad()), wide(p), o.steps.taken
			if o.steps.lagging[i] {
				t = o.steps.of(i)
			}
			t = t.To(g.DType())
			update := g.Mul(o.inverseRoot(o.variance.typed(i, p, factorsType(p)), g, t.PowScalar(o.Beta2Decay)))
			rate := atLeast(rootMeanSquare(value), o.Eps2).Mul(t.Rsqrt().Clamp(math.Inf(-1), o.LR))
			rate = rate.Div(atLeast(rootMeanSquare(update).Scale(1/o.Clip), 1))
			r := newRounding(o.steps.taken, i, p)
			r.store(p, value.Scale(1-o.LR*o.WeightDecay).Sub(update.Mul(rate)))
		}
	})
}

// inverseRoot gives g's square a weight in the means, and returns one over the root of each element's estimate.
func (o *Adafactor) inverseRoot(means, g, weight *tensor.Tensor) *tensor.Tensor {
	eps := o.Eps1
	if eps == 0 {
		eps = map[tensor.DType]float64{tensor.F32: 0x1p-23, tensor.F64: 0x1p-52}[g.DType()]
	}
	square, estimate := g.Square(), means
	if g.Rank() < 2 {
		means.CopyFrom(means.LerpBy(square, weight))
	} else {
		means.CopyFrom(means.LerpBy(tensor.Cat(-1, square.Mean(-1), square.Mean(-2)), weight))
		rows, columns := means.Narrow(-1, 0, g.Dim(-2)).Unsqueeze(-1), means.Narrow(-1, g.Dim(-2), g.Dim(-1)).Unsqueeze(-2)
		estimate = rows.Mul(columns).Div(atLeast(rows.Mean(-2, tensor.KeepDims), eps))
	}
	return atLeast(estimate, eps*eps).Rsqrt()
}

// ZeroGrad drops the gradients.
func (o *Adafactor) ZeroGrad() { dropGradients(o.params) }

func atLeast(x *tensor.Tensor, least float64) *tensor.Tensor { return x.Clamp(least, math.Inf(1)) }

func rootMeanSquare(x *tensor.Tensor) *tensor.Tensor { return x.Square().Mean().Sqrt() }
