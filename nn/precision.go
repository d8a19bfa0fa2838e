package nn

import (
	"github.com/gocompile/gocompile/graph"
	"github.com/gocompile/gocompile/tensor"
	"github.com/gocompile/gocompile/trace"
)

// SetDType converts the weights that m trains to a float dtype, and drops their
// gradients. Frozen weights keep theirs. Pointers to the weights stay good, but views
// of them do not. Call it outside compiled functions, and before an optimizer's first step.
func SetDType(m Module, dtype tensor.DType) {
	switch {
	case !dtype.IsFloat():
		trace.Failf("SetDType: %s is not a float dtype", dtype)
	case trace.IsRecording():
		trace.Failf("SetDType: a failed call could not undo it; call it outside the compiled function")
	}
	for _, weight := range NamedParameters(m) {
		if !weight.RequiresGrad() {
			continue
		}
		if weight.SetGrad(nil); weight.DType() == dtype {
			continue
		}
		converted := tensor.ShapeOnly(dtype, weight.Shape()...)
		if !weight.IsShapeOnly() {
			tensor.NoGrad(func() { converted = weight.To(dtype) })
			weight.Free()
		}
		(*trace.Tensor)(weight).Replace((*trace.Tensor)(converted))
	}
}

// inPrecisionOf calls a product of x and weights. Unless an Autocast says otherwise, it
// is taken in x's dtype, whatever the weights are stored in. Converting inside the product,
// rather than before it, leaves the tape no copy of them.
func inPrecisionOf(x *tensor.Tensor, product func() *tensor.Tensor) (y *tensor.Tensor) {
	if graph.Wide(x.DType()) != tensor.F32 || trace.Autocast() != graph.None {
		return product()
	}
	tensor.Autocast(x.DType(), func() { y = product() })
	return y
}

// project returns x·weightᵀ.
func project(x, weight *tensor.Tensor) *tensor.Tensor {
	if x.DType() == weight.DType() {
		return x.MatMul(weight.T())
	}
	return inPrecisionOf(x, func() *tensor.Tensor { return x.MatMul(weight.T()) })
}
