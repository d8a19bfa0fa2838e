// Package float8 makes linear layers multiply in 8-bit floats, which Hopper's tensor cores do at twice
// the rate of bf16. The CPU computes the same numbers by widening, and gains no speed.
//
// Weights, gradients and results keep their dtypes. Only the factors of the three products are cast:
// inputs and weights to [tensor.E4M3], and gradients to [tensor.E5M2]. Each is first multiplied by its
// scale, the format's largest value over max(amax, 1e-12), where amax is the largest size among the
// elements that share the scale.
package float8

import (
	"cmp"

	"github.com/gocompile/gocompile/graph"
	"github.com/gocompile/gocompile/tensor"
	"github.com/gocompile/gocompile/trace"
)

// Scaling says which elements of a factor share a scale.
type Scaling int

// The scalings.
const (
	// Tensorwise gives each factor one scale. It is the faster.
	Tensorwise Scaling = iota
	// Rowwise gives one to each vector along the dimension that a product sums over, so an outlier
	// costs only its own row precision.
	Rowwise
)

var graphScalings = [...]int{Tensorwise: graph.Tensorwise, Rowwise: graph.Rowwise}

func (s Scaling) check(op string) {
	if s != Tensorwise && s != Rowwise {
		trace.Failf("%s: the scaling is %d, not Tensorwise or Rowwise", op, s)
	}
}

// Linear returns x [..., in] times the transpose of weight [out, in], with it and both products of its
// gradient in float8. The result has x's dtype, or the one that [tensor.Autocast] sets. Sizes may be
// any, but see [Convert].
//
// A piece of [tensor.Tensor.SplitBy] has scales of its own, and a loop over the pieces is compiled to
// grouped products.
func Linear(x, weight *tensor.Tensor, scaling Scaling) *tensor.Tensor {
	scaling.check(linearOp)
	return linear(x, weight, scaling, knownAmax{})
}

const linearOp = "float8.Linear"

func linear(x, weight *tensor.Tensor, scaling Scaling, amax knownAmax) *tensor.Tensor {
	switch {
	case x == nil || weight == nil:
		trace.Failf("%s: the tensor is nil", linearOp)
	case x.Rank() == 0 || weight.Rank() != 2 || x.Dim(-1) != weight.Dim(1):
		trace.Failf("%s: %v by a weight of %v, where [... in] and [out in] are needed", linearOp, x.Shape(), weight.Shape())
	case !isCastable(x.DType()) || !isCastable(weight.DType()):
		trace.Failf("%s: %s by a weight of %s, where each must be f32, bf16 or f16", linearOp, x.DType(), weight.DType())
	}
	in, w := (*trace.Tensor)(x), (*trace.Tensor)(weight.T())
	if rows, ok := trace.RowsOf(2, in); ok {
		return (*tensor.Tensor)(rows.Close(record(rows.Open(in), w, scaling, amax)))
	}
	return (*tensor.Tensor)(record(in, w, scaling, amax))
}

func isCastable(d tensor.DType) bool { return d == tensor.F32 || graph.IsHalf(d) }

// rowwiseType returns the dtype from which a rowwise weight is cast.
func rowwiseType(own graph.DType) graph.DType {
	if own == graph.F32 {
		return cmp.Or(trace.Autocast(), own)
	}
	return own
}

// record multiplies all the rows of x by w [in, out].
//
// Autocast rounds a rowwise weight first, and a tensorwise one is cast straight to float8. An all-gather does the same.
func record(x, w *trace.Tensor, scaling Scaling, amax knownAmax) *trace.Tensor {
	dtype, weightType := cmp.Or(trace.Autocast(), x.DType()), w.DType()
	if scaling == Rowwise {
		weightType = rowwiseType(weightType)
	}
	r := trace.Begin(linearOp, x, w)
	shape, last := x.Shape(), x.Rank()-1
	args := []*graph.Node{r.Cast(r.ReadReshaped(x, graph.Len(shape[:last]), shape[last]), dtype), r.ReadAs(w, weightType, w.Shape())}
	if amax.all != nil {
		args = append(args, amax.over(r, []int{1, 1}))
	}
	product := r.Emit(graph.Float8MatMul, graph.Type{}, graph.Attr{Index: graphScalings[scaling]}, args...)
	return r.ResultAs(product, graph.Resized(shape, last, w.Dim(1)))
}
