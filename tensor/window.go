package tensor

import (
	"slices"

	"github.com/gocompile/gocompile/graph"
	"github.com/gocompile/gocompile/trace"
)

// This file slides a window over a tensor's last dimensions, for convolution and pooling.

// sweep is how a window moves along one dimension, and how far.
type sweep struct {
	graph.Sweep
	after int // the padding at the far end
	steps int // how many places the window takes
}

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
		all[d] = sweep{Sweep: graph.Sweep{Taps: size[d], Stride: stride[d], Dilation: dilation[d], Padding: padding[d]}, after: padding[d]}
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

// apart returns the sweeps as the graph has them, and their steps.
func apart(all []sweep) (sweeps []graph.Sweep, steps []int) {
	for _, s := range all {
		sweeps, steps = append(sweeps, s.Sweep), append(steps, s.steps)
	}
	return sweeps, steps
}

// padded returns x [planes, sizes...] with its padding.
func padded(r *trace.Recorder, x node, all []sweep, fill float64) node {
	shape := slices.Clone(x.Shape)
	for d, s := range all {
		shape[1+d] += s.Padding + s.after
	}
	if slices.Equal(shape, x.Shape) {
		return x
	}
	inner := graph.RowMajor(shape)
	for d, s := range all {
		inner = inner.Narrow(1+d, s.Padding, x.Shape[1+d])
	}
	ground := r.Const(graph.Type{DType: x.DType, Shape: shape}, fill)
	return r.Emit(graph.Update, graph.Type{}, graph.Attr{Strides: inner.Strides, Offset: inner.Offset}, ground, x)
}

// taps returns what each tap sees of x [planes, sizes...], padded with fill, as views [planes, steps...].
func taps(r *trace.Recorder, x node, all []sweep, fill float64) (seen []node) {
	x = padded(r, x, all, fill)
	layouts := []graph.Layout{graph.RowMajor(x.Shape)}
	for d, s := range all {
		var finer []graph.Layout
		for _, l := range layouts {
			for tap := range s.Taps {
				finer = append(finer, l.Every(1+d, tap*s.Dilation, s.steps, s.Stride))
			}
		}
		layouts = finer
	}
	for _, l := range layouts {
		seen = append(seen, r.View(x, l))
	}
	return seen
}

// isSmall reports whether a window has few enough taps for one loop to read them all, with nothing unfolded in memory.
func isSmall(all []sweep) bool {
	const most = 32
	count := 1
	for _, s := range all {
		count = min(count*s.Taps, most+1)
	}
	return count <= most
}

// windows is [graph.Unfold] of x, padded with fill.
func windows(r *trace.Recorder, x node, all []sweep, fill float64) node {
	sweeps, steps := apart(all)
	return graph.Unfold(r, padded(r, x, all, fill), sweeps, steps)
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
