package tensor

import (
	"slices"

	"github.com/gocompile/gocompile/graph"
	"github.com/gocompile/gocompile/trace"
)

// LayerNorm gives x a mean of 0 and a variance of 1 over its last dims dimensions, with eps added to
// the variance. It then multiplies by weight and adds bias, which have those dimensions' shape, or are nil.
func LayerNorm(x *Tensor, dims int, weight, bias *Tensor, eps float64) *Tensor {
	return normalize("LayerNorm", x, dims, weight, bias, func(rows *Tensor) *Tensor {
		return rows.Sub(rows.Mean(-1, KeepDims)).RMSNorm(eps)
	})
}

// RMSNorm is [Tensor.RMSNorm] over the last dims dimensions of x, times weight, which has their shape
// or is nil. Halves are rounded once, after the weight.
func RMSNorm(x *Tensor, dims int, weight *Tensor, eps float64) *Tensor {
	return normalize("RMSNorm", x, dims, weight, nil, func(rows *Tensor) *Tensor { return rows.RMSNorm(eps) })
}

// normalize merges the last dims dimensions for a formula that works along one.
func normalize(op string, x *Tensor, dims int, weight, bias *Tensor, formula func(rows *Tensor) *Tensor) *Tensor {
	rank := floats(op, x).Rank()
	if dims < 1 || dims > rank {
		trace.Failf("%s: over the last %d dimensions of %v", op, dims, x.Shape())
	}
	last := make([]int, dims)
	for d := range last {
		last[d] = x.Dim(d - dims)
	}
	wide := graph.Wide(x.DType())
	parameter := func(name string, t *Tensor) *Tensor {
		if !slices.Equal(floats(op, t).Shape(), last) {
			trace.Failf("%s: a %s of shape %v for the last dimensions of %v, which are %v", op, name, t.Shape(), x.Shape(), last)
		}
		return t.To(wide)
	}
	y := x.To(wide)
	if dims == 1 {
		y = formula(y) // which asks nothing of a piece's rows
	} else {
		y = formula(y.Flatten(-dims, -1)).Reshape(x.Shape()...)
	}
	if weight != nil {
		y = y.Mul(parameter("weight", weight))
	}
	if bias != nil {
		y = y.Add(parameter("bias", bias))
	}
	return y.To(x.DType())
}
