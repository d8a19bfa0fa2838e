package nn

import (
	"math"

	"github.com/gocompile/gocompile/tensor"
	"github.com/gocompile/gocompile/trace"
)

// Linear is the affine map x·Weightᵀ + Bias.
type Linear struct {
	Weight  *tensor.Tensor // [out, in]
	Bias    *tensor.Tensor // [out], or nil for none
	Adapter *LoRA          // added to the result, or nil for none

	product *Product // or nil for the usual one; a pointer, so that layers can be compared
}

// A Product is another way to multiply x [..., in] by the transpose of weight [out, in], such as in float8.
type Product func(x, weight *tensor.Tensor) *tensor.Tensor

// SetProduct makes the layer compute x·Weightᵀ with p, or in the usual way if p is nil.
func (l *Linear) SetProduct(p Product) {
	if trace.Assign(&l.product, nil); p != nil {
		l.product = &p
	}
}

// NewLinear returns a layer with a bias, initialized as PyTorch does it: uniformly
// within ±1/√in.
func NewLinear(in, out int) *Linear {
	return &Linear{Weight: uniformWeight(in, out, in), Bias: uniformWeight(in, out)}
}

func uniformWeight(fanIn int, shape ...int) *tensor.Tensor {
	return uniformWithin(1/math.Sqrt(float64(max(fanIn, 1))), shape...)
}

func uniformWithin(bound float64, shape ...int) *tensor.Tensor {
	return tensor.Rand(shape...).Scale(2 * bound).AddScalar(-bound).RequireGrad()
}

// Forward maps x [..., in] to [..., out]. It computes in x's dtype or the one that
// [tensor.Autocast] sets, whichever of F16, BF16 and F32 the weights have.
func (l *Linear) Forward(x *tensor.Tensor) *tensor.Tensor {
	product := project
	if l.product != nil {
		product = *l.product
	}
	y := product(x, l.Weight)
	if l.Bias != nil {
		y = y.Add(l.Bias).To(y.DType())
	}
	if l.Adapter != nil {
		y = y.Add(l.Adapter.Forward(x))
	}
	return y
}

// Members has "weight", "bias" and, with no name, the adapter.
func (l *Linear) Members() Group {
	members := weightAndBias(l.Weight, l.Bias)
	if l.Adapter != nil {
		members[""] = l.Adapter
	}
	return members
}

func weightAndBias(weight, bias *tensor.Tensor) Group {
	return Group{"weight": Parameter(weight), "bias": Parameter(bias)}
}

// AddLoRA freezes the weight and the bias, and gives the layer a new adapter to train instead.
func (l *Linear) AddLoRA(c LoRAConfig) {
	l.Weight.Freeze()
	if l.Bias != nil {
		l.Bias.Freeze()
	}
	trace.Assign(&l.Adapter, NewLoRA(l.Weight, c))
}

// MergeLoRA folds the adapter, if there is one, into the weight, which stays frozen
// and keeps its dtype. A half loses any change that is too small for it. A quantized weight is widened.
func (l *Linear) MergeLoRA() {
	if l.Adapter != nil {
		(*trace.Tensor)(l.Weight).Widen()
		tensor.NoGrad(func() { l.Weight.AddInPlace(l.Adapter.Delta()) })
		trace.Assign(&l.Adapter, nil)
	}
}
