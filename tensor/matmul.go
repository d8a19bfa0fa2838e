package tensor

import (
	"slices"

	"github.com/gocompile/gocompile/graph"
	"github.com/gocompile/gocompile/trace"
)

// MatMul returns the matrix product over the last two dimensions, and broadcasts the others. A vector
// counts as one row on the left, or as one column on the right, which the result does not have.
func (t *Tensor) MatMul(other *Tensor) *Tensor {
	x, y := floats("MatMul", t), floats("MatMul", other)
	if x.Rank() == 0 || y.Rank() == 0 {
		trace.Failf("MatMul: %v by %v: both need a dimension", x.Shape(), y.Shape())
	}
	if a, b := x.Dim(x.Rank()-1), y.Dim(max(y.Rank()-2, 0)); a != b {
		trace.Failf("MatMul: %v by %v: inner sizes %d and %d differ", x.Shape(), y.Shape(), a, b)
	}
	productType("MatMul", x, y)
	switch {
	case y.Rank() == 1:
		return t.MatMul(other.Unsqueeze(1)).Select(-1, 0)
	case x.Rank() == 1:
		return t.Unsqueeze(0).MatMul(other).Select(-2, 0)
	case y.Rank() > 2:
		return (*Tensor)(batchedProduct(x, y))
	case x.Rank() > 2:
		x.Layout() // only a matrix's rows are grouped
	}
	y.Layout() // the weight is never ragged
	return along(x, graph.Axis(x.Rank()-1), func(x *trace.Tensor) *trace.Tensor { return rowsBy(x, y) })
}

// rowsBy multiplies all the rows of x by one matrix.
func rowsBy(x, y *trace.Tensor) *trace.Tensor {
	dtype := productType("MatMul", x, y)
	r := trace.Begin("MatMul", x, y)
	shape, last := x.Shape(), x.Rank()-1
	if last == 1 {
		return r.Result(r.Apply(graph.MatMul, r.ReadAs(x, dtype, shape), r.ReadAs(y, dtype, y.Shape())))
	}
	rows := r.Cast(r.ReadReshaped(x, graph.Len(shape[:last]), shape[last]), dtype)
	return r.ResultAs(r.Apply(graph.MatMul, rows, r.ReadAs(y, dtype, y.Shape())), graph.Resized(shape, last, y.Dim(1)))
}

func batchedProduct(x, y *trace.Tensor) *trace.Tensor {
	a, b := x.Shape(), y.Shape()
	batch, dtype := broadcastShapes("MatMul", a[:len(a)-2], b[:len(b)-2]), productType("MatMul", x, y)
	r := trace.Begin("MatMul", x, y)
	left := r.ReadAs(x, dtype, slices.Concat(batch, a[len(a)-2:]))
	right := r.ReadAs(y, dtype, slices.Concat(batch, b[len(b)-2:]))
	return r.Result(r.Apply(graph.MatMul, left, right))
}
