package tensor

import (
	"github.com/gocompile/gocompile/graph"
	"github.com/gocompile/gocompile/trace"
)

// RandInt returns I64 numbers drawn uniformly from low to high, high excluded. Each comes from 128
// random bits, so no number in any range is likelier than another by more than one part in 2⁶⁴. The
// bounds can change from one compiled call to the next at no cost.
func RandInt(low, high int, shape ...int) *Tensor {
	t := graph.Type{DType: I64, Shape: trace.CheckShape("RandInt", I64, shape)}
	if low >= high {
		trace.Failf("RandInt: there is no integer from %d up to %d", low, high)
	}
	w := words{trace.Begin("RandInt"), t}
	// The two words are the digits of a fraction, and the whole part of its product with the range is wanted.
	upper, lower, size := w.draw(), w.draw(), w.Scalar(t, graph.Bits(high)-graph.Bits(low))
	offset := w.add(w.mulHigh(upper, size), w.carry(w.mul(upper, size), w.mulHigh(lower, size)))
	return (*Tensor)(w.Result(w.add(offset, w.Scalar(t, graph.Bits(low)))))
}

// words records unsigned arithmetic, which wraps, on I64 values of one type.
type words struct {
	*trace.Recorder
	of graph.Type
}

func (w words) word(v graph.Bits) node        { return w.Emit(graph.Const, w.of, graph.Attr{Value: v}) }
func (w words) add(x, y node) node            { return w.Apply(graph.Add, x, y) }
func (w words) mul(x, y node) node            { return w.Apply(graph.Mul, x, y) }
func (w words) shr(x node, n graph.Bits) node { return w.Apply(graph.Shr, x, w.word(n)) }

// draw returns all 64 bits of the words of which [graph.Uniform] takes the top 24.
func (w words) draw() node {
	fold := func(x node, n graph.Bits) node { return w.Apply(graph.Xor, x, w.shr(x, n)) }
	x := w.mul(w.Emit(graph.Iota, w.of, graph.Attr{}), w.word(graph.KeyStride))
	x = w.add(x, w.Draw(w.of.Shape, w.of.Len()))
	x = w.mul(fold(x, 30), w.word(0xbf58476d1ce4e5b9))
	return fold(w.mul(fold(x, 27), w.word(0x94d049bb133111eb)), 31)
}

// carry returns the 65th bit of x + y.
func (w words) carry(x, y node) node {
	half := w.add(w.Apply(graph.And, x, y), w.shr(w.Apply(graph.Xor, x, y), 1))
	return w.shr(half, 63)
}

// mulHigh returns the upper word of x·y.
func (w words) mulHigh(x, y node) node {
	top := func(x node) node { return w.shr(x, 32) }
	bottom := func(x node) node { return w.Apply(graph.And, x, w.word(1<<32-1)) }
	x1, x0, y1, y0 := top(x), bottom(x), top(y), bottom(y)
	middle := w.add(w.mul(x1, y0), top(w.mul(x0, y0)))
	return w.add(w.add(w.mul(x1, y1), top(middle)), top(w.add(w.mul(x0, y1), bottom(middle))))
}
