package decoder

import (
	"github.com/gocompile/gocompile/nn"
	"github.com/gocompile/gocompile/tensor"
)

// A Norm is a kind of RMS norm.
type Norm struct {
	Eps float64
	// ZeroCentered scales by one plus the weight, which starts at zero.
	ZeroCentered bool
}

// ReadNorm reads rms_norm_eps.
func ReadNorm(f Fields) Norm { return Norm{Eps: f.Positive("rms_norm_eps")} }

func (n Norm) build(b Builder, name string, width int) func(*tensor.Tensor) *tensor.Tensor {
	if !n.ZeroCentered {
		norm := &nn.RMSNorm{Weight: b.trained(name+".weight", tensor.Ones, width), Eps: n.Eps}
		b.add(name, norm)
		return norm.Forward
	}
	weight := b.Parameter(name+".weight", tensor.Zeros, width)
	return func(x *tensor.Tensor) *tensor.Tensor {
		return x.To(tensor.F32).RMSNorm(n.Eps).Mul(weight.To(tensor.F32).AddScalar(1)).To(x.DType())
	}
}
