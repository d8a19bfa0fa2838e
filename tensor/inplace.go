package tensor

import (
	"github.com/gocompile/gocompile/graph"
	"github.com/gocompile/gocompile/trace"
)

// This file holds the writes in place. Each returns its receiver, and acts as if the other operands
// were read in full before anything was written. A value that a backward pass still needs is kept for
// it, so writing in place never corrupts a gradient.

// AddInPlace sets t to t + other.
func (t *Tensor) AddInPlace(other *Tensor) *Tensor {
	return binary("AddInPlace", numeric, graph.Add).into(t, other)
}

// SubInPlace sets t to t - other.
func (t *Tensor) SubInPlace(other *Tensor) *Tensor {
	return binary("SubInPlace", numeric, graph.Sub).into(t, other)
}

// MulInPlace sets t to t * other.
func (t *Tensor) MulInPlace(other *Tensor) *Tensor {
	return binary("MulInPlace", numeric, graph.Mul).into(t, other)
}

// DivInPlace sets t to t / other.
func (t *Tensor) DivInPlace(other *Tensor) *Tensor {
	return binary("DivInPlace", floating, graph.Div).into(t, other)
}

// ScaleInPlace sets t to t * v.
func (t *Tensor) ScaleInPlace(v float64) *Tensor {
	return withNumber("ScaleInPlace", graph.Mul, v).into(t)
}

// LerpInPlace sets t to t + weight * (end - t).
func (t *Tensor) LerpInPlace(end *Tensor, weight float64) *Tensor {
	return lerp("LerpInPlace", weight).into(t, end)
}

// CopyFrom sets t to src, broadcast to its shape and converted to its dtype.
func (t *Tensor) CopyFrom(src *Tensor) *Tensor {
	inPlace([]*trace.Tensor{t.in("CopyFrom"), src.in("CopyFrom")}, func(operands []*trace.Tensor) {
		to, from := operands[0], operands[1]
		if !stretches(from.Shape(), to.Shape()) {
			trace.Failf("CopyFrom: the shape %v does not broadcast to the tensor's %v", src.Shape(), t.Shape())
		}
		r := trace.Begin("CopyFrom", to, from)
		r.Write(to, r.ReadAs(from, to.DType(), to.Shape()))
	})
	return t
}

// Fill sets every element of t to v.
func (t *Tensor) Fill(v float64) *Tensor {
	inPlace([]*trace.Tensor{t.in("Fill")}, func(operands []*trace.Tensor) {
		x := operands[0]
		r := trace.Begin("Fill", x)
		r.Write(x, r.Scalar(graph.Type{DType: x.DType(), Shape: x.Shape()}, graph.FloatBits(x.DType(), v)))
	})
	return t
}
