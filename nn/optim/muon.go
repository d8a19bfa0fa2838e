package optim

import (
	"math"

	"github.com/gocompile/gocompile/tensor"
	"github.com/gocompile/gocompile/trace"
)

// Muon steps each matrix along its Nesterov momentum, made nearly orthogonal, as PyTorch defines it. It is for hidden
// layers' weights: give embeddings, heads and vectors to an [AdamW]. Its fields may be changed between steps.
type Muon struct {
	LR          float64
	Momentum    float64
	WeightDecay float64 // decoupled, as AdamW's is
	// RMS, unless it is 0, scales each update to about this root mean square. PyTorch's "match_rms_adamw" is 0.2.
	RMS float64

	params   []*tensor.Tensor
	velocity averages
	taken    *tensor.Tensor // rank 0: the steps, on which rounding depends
}

// NewMuon returns an optimizer with PyTorch's defaults: a momentum of 0.95 and a weight decay of 0.1. It panics unless
// every parameter that needs a gradient is a matrix.
func NewMuon(params []*tensor.Tensor, lr float64) *Muon {
	params = distinct(params)
	for i, p := range params {
		if p.RequiresGrad() {
			wantMatrix("NewMuon", i, p)
		}
	}
	return &Muon{LR: lr, Momentum: 0.95, WeightDecay: 0.1, params: params, velocity: make(averages, len(params)), taken: tensor.Zeros(tensor.I64)}
}

func wantMatrix(op string, i int, p *tensor.Tensor) {
	if p.Rank() != 2 {
		trace.Failf("%s: parameter %d has the shape %v, and Muon takes only matrices; give it to another optimizer", op, i, p.Shape())
	}
}

// Step updates each parameter that has a gradient. None may be sharded.
func (o *Muon) Step() {
	wantWhole("Muon", o.params)
	for i, p := range o.params {
		if p.Grad() != nil {
			wantMatrix("Step", i, p)
		}
	}
	tensor.NoGrad(func() {
		vote(o.params)
		o.taken.AddInPlace(tensor.Scalar(1))
		for i, p := range o.params {
			if p.Grad() == nil {
				continue
			}
			rows, columns := float64(p.Dim(0)), float64(max(p.Dim(1), 1))
			gain := math.Sqrt(max(1, rows/columns))
			if o.RMS != 0 {
				gain = o.RMS * math.Sqrt(max(rows, columns))
			}
			g, value, r := wide(p.Grad()), wide(p), newRounding(o.taken, i, p)
			velocity := wide(o.velocity.of(i, p)).Lerp(g, 1-o.Momentum)
			change := orthogonal(g.Lerp(velocity, o.Momentum)).To(value.DType()).Scale(o.LR * gain)
			r.store(o.velocity[i], velocity)
			r.store(p, value.Scale(1-o.LR*o.WeightDecay).Sub(change))
		}
	})
}

// ZeroGrad drops the gradients.
func (o *Muon) ZeroGrad() { dropGradients(o.params) }

// orthogonal takes a matrix's singular values towards 1 by Newton-Schulz iterations in BF16, with the quintic of
// Jordan and others (2024).
func orthogonal(x *tensor.Tensor) *tensor.Tensor {
	const a, b, c, iterations, leastNorm = 3.4445, -4.7750, 2.0315, 5, 1e-7
	if x.Dim(0) > x.Dim(1) {
		return orthogonal(x.T()).T()
	}
	x = x.To(tensor.BF16)
	x = x.Div(x.Norm(2).Clamp(leastNorm, math.Inf(1)))
	tensor.Autocast(tensor.BF16, func() { // whatever the caller's is
		for range iterations {
			gram := x.MatMul(x.T())
			polynomial := wide(gram).Scale(b).Add(wide(gram.MatMul(gram)).Scale(c))
			x = wide(x).Scale(a).Add(polynomial.MatMul(x)).To(tensor.BF16)
		}
	})
	return x
}
