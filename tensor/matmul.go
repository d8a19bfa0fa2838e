package tensor

import (
	"slices"

	"github.com/gocompile/gocompile/graph"
	"github.com/gocompile/gocompile/trace"
)

// MatMul returns the matrix product over the last two dimensions, and broadcasts the others. A vector
// counts as one row on the left, or as one column on the right, which the result does not have.
func (t *Tensor) MatMul(other *Tensor) *Tensor {
	x, y := numbers("MatMul", t), numbers("MatMul", other)
	if x.Rank() == 0 || y.Rank() == 0 {
		trace.Failf("MatMul: %v by %v: both need a dimension", x.Shape(), y.Shape())
	}
	if a, b := x.Dim(x.Rank()-1), y.Dim(max(y.Rank()-2, 0)); a != b {
		trace.Failf("MatMul: %v by %v: inner sizes %d and %d differ", x.Shape(), y.Shape(), a, b)
	}
	productType("MatMul", x, y)
	switch {
	case y.IsTransposedPiece() && x.Rank() == 2 && !x.IsPiece():
		return other.T().MatMul(t.T()).T()
	case y.Rank() == 1:
		return t.MatMul(other.Unsqueeze(1)).Select(-1, 0)
	case x.Rank() == 1:
		return t.Unsqueeze(0).MatMul(other).Select(-2, 0)
	case y.Rank() > 2 || x.DType().IsInt():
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
	return r.Result(product(r, left, right))
}

// product multiplies matrices with equal batch sizes. Only floats have a kernel for that.
func product(r *trace.Recorder, x, y node) node {
	if x.DType.IsFloat() {
		return r.Apply(graph.MatMul, x, y)
	}
	batch, m, k, n := x.Shape[:x.Rank()-2], x.Shape[x.Rank()-2], x.Shape[x.Rank()-1], y.Shape[y.Rank()-1]
	b := graph.Len(batch)
	terms := r.Apply(graph.Mul, stretch(r, r.Reshape(x, b, m, k, 1), b, m, k, n), stretch(r, r.Reshape(y, b, 1, k, n), b, m, k, n))
	return r.Reshape(fold(r, graph.Sum, terms, graph.Axis(2)), slices.Concat(batch, []int{m, n})...)
}

// Linear returns x [..., in] times the transpose of weight [out, in], plus bias, which broadcasts to
// the result or is nil. Under [Autocast] the bias is rounded like the other operands.
func Linear(x, weight, bias *Tensor) *Tensor {
	operands := []*trace.Tensor{numbers("Linear", x), numbers("Linear", weight)}
	if x.Rank() == 0 || weight.Rank() == 0 || weight.Rank() > 2 || x.Dim(-1) != weight.Dim(-1) {
		trace.Failf("Linear: %v by a weight of %v, where [... in] and [out in] are needed", x.Shape(), weight.Shape())
	}
	if bias != nil {
		operands = append(operands, bias.in("Linear"))
	}
	dtype := productType("Linear", operands...)
	y := x.MatMul(weight.Transpose(0, -1))
	if bias == nil {
		return y
	}
	fits := bias.Rank() <= y.Rank()
	for d := -1; fits && d >= -bias.Rank(); d-- { // Dim, unlike Shape, leaves a piece's rows alone
		fits = bias.Dim(d) == 1 || bias.Dim(d) == y.Dim(d)
	}
	if !fits {
		trace.Failf("Linear: a bias of shape %v for a result of %v", bias.Shape(), y.Shape())
	}
	return y.Add(bias.To(dtype))
}
