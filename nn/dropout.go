package nn

import "github.com/gocompile/gocompile/tensor"

// Dropout zeroes each element with probability P and divides the others by 1 - P while
// it is training, and does nothing while it is evaluating. See [SetTraining].
type Dropout struct {
	Mode
	P float64
}

// NewDropout returns a layer that is training.
func NewDropout(p float64) *Dropout { return &Dropout{P: p} }

// Forward returns x itself, and draws no random number, if there is nothing to drop.
func (d *Dropout) Forward(x *tensor.Tensor) *tensor.Tensor {
	if !d.Training() || d.P == 0 {
		return x
	}
	return x.Dropout(d.P)
}

// Members is empty.
func (d *Dropout) Members() Group { return nil }
