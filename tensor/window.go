package tensor

import (
	"slices"

	"github.com/gocompile/gocompile/graph"
	"github.com/gocompile/gocompile/trace"
)

// This file slides a window over a tensor's last dimensions, for convolution and pooling.

// sweep is how a window moves along one dimension.
type sweep struct {
	taps, stride, dilation int
	before, after          int // padding
	steps                  int // how many places the window takes
}

// span returns how many elements the window reaches across.
func (s sweep) span() int { return s.dilation*(s.taps-1) + 1 }

// maxWindow keeps the arithmetic on a window's sizes clear of overflow.
const maxWindow = 1<<31 - 1

// perDimension spreads an option over n dimensions. An empty one is the least that it may be.
func perDimension(op, name string, option []int, n, least int) []int {
	if len(option) == 0 {
		option = []int{least}
	}
	if len(option) != 1 && len(option) != n || slices.Min(option) < least || slices.Max(option) > maxWindow {
		trace.Failf("%s: the %s is %v, where a size of at least %d is needed, for all %d dimensions or for each", op, name, option, least, n)
	}
	return slices.Repeat(option, n/len(option))
}

// sweeps checks the options that convolution and pooling share. The steps are yet to be counted.
func sweeps(op string, n int, size, stride, padding, dilation []int) []sweep {
	size, stride = perDimension(op, "window", size, n, 1), perDimension(op, "stride", stride, n, 1)
	padding, dilation = perDimension(op, "padding", padding, n, 0), perDimension(op, "dilation", dilation, n, 1)
	all := make([]sweep, n)
	for d := range all {
		all[d] = sweep{taps: size[d], stride: stride[d], dilation: dilation[d], before: padding[d], after: padding[d]}
	}
	return all
}

// swept returns the shape of a result: the leading sizes, then the steps of each sweep.
func swept(op string, all []sweep, leading ...int) []int {
	shape := slices.Clone(leading)
	for _, s := range all {
		shape = append(shape, s.steps)
	}
	return trace.CheckShape(op, F64, shape)
}

// windows turns x [planes, sizes...], padded with fill, into [planes, taps, steps]: the element that
// each tap of the window sees at each step, both in row-major order.
func windows(r *trace.Recorder, x node, all []sweep, fill float64) node {
	before, after := make([]int, x.Rank()), make([]int, x.Rank())
	for d, s := range all {
		before[1+d], after[1+d] = s.before, s.after
	}
	planes, taps := x.Shape[0], 1
	x = surround(r, x, before, after, fill)
	for d, s := range all {
		x, taps = unfold(r, x, 1+d, s), taps*s.taps
	}
	return r.Reshape(x, planes, taps, graph.Len(x.Shape[1:]))
}

// unfold turns x [planes, sizes...] into [planes·taps, sizes...], with the sweep's steps along d.
//
// A view may not reach an element twice. So where windows overlap, each tap reads its own repetition
// of the plane, and the gradient of that broadcast adds them up. That takes two views, whatever the
// window's size.
func unfold(r *trace.Recorder, x node, d int, s sweep) node {
	repeated := graph.RowMajor(x.Shape)
	repeated.Shape, repeated.Strides = slices.Insert(slices.Clone(x.Shape), 1, s.taps), slices.Insert(repeated.Strides, 1, 0)
	shifted := func(l graph.Layout) graph.Layout {
		pitch := l.Strides[1+d]
		l = every(l, 1+d, 0, s.steps, s.stride)
		if s.taps > 1 {
			l.Strides[1] += s.dilation * pitch
		}
		return l
	}
	l := shifted(repeated)
	if l.MayOverlap() {
		x, l = r.View(x, repeated), shifted(graph.RowMajor(repeated.Shape))
	}
	return r.Reshape(r.View(x, l), slices.Concat([]int{l.Shape[0] * s.taps}, l.Shape[2:])...)
}

// every returns the part of l with n indices along d, a step apart.
func every(l graph.Layout, d, start, n, step int) graph.Layout {
	l = l.Narrow(d, start, n)
	l.Strides[d] *= step
	return l
}

// surround pads each dimension of x with fill.
func surround(r *trace.Recorder, x node, before, after []int, fill float64) node {
	for d := range x.Rank() {
		parts := []node{x}
		border := func(width int) node {
			return r.Scalar(graph.Type{DType: x.DType, Shape: graph.Resized(x.Shape, d, width)}, graph.FloatBits(x.DType, fill))
		}
		if before[d] > 0 {
			parts = slices.Insert(parts, 0, border(before[d]))
		}
		if after[d] > 0 {
			parts = append(parts, border(after[d]))
		}
		if len(parts) > 1 {
			x = r.Emit(graph.Concat, graph.Type{}, graph.Attr{Index: d}, parts...)
		}
	}
	return x
}
