package tensor

import (
	"math"
	"slices"

	"github.com/gocompile/gocompile/graph"
	"github.com/gocompile/gocompile/trace"
)

// PoolOptions says how a pooling window moves. Only Size is needed: the rest defaults as in PyTorch. A
// slice has an element for each spatial dimension, or one for them all.
type PoolOptions struct {
	Size     []int // of the window
	Stride   []int // between the window's places; Size if empty
	Padding  []int // at both ends, at most half of Size; 0 if empty
	Dilation []int // between the window's taps, for a maximum only; 1 if empty
	Ceil     bool  // keep a last window that hangs over the far end

	// An average divides by Divisor if that is set. Otherwise it counts the window's elements, and its
	// padding too unless that is excluded.
	Divisor        *int
	ExcludePadding bool
}

// MaxPool2d returns the largest element of each window of x [N, C, H, W], where N may be left out. Of
// elements that tie, the first gets the gradient. NaN counts as the largest.
func MaxPool2d(x *Tensor, o PoolOptions) *Tensor {
	return o.pool("MaxPool2d", 2, x, func(r *trace.Recorder, x node, all []sweep) node {
		seen := windows(r, x, all, math.Inf(-1))
		claim := claims(r, seen, x.Shape[1:], all)
		wins := r.Apply(graph.Eq, claim, spread(r, fold(r, graph.ReduceMin, claim, overTaps), claim))
		return fold(r, graph.Sum, r.Apply(graph.Where, wins, seen, r.Const(seen.Type, 0)), overTaps)
	})
}

// ArgMaxPool2d returns the row-major position, within its H by W plane, of each element that
// [MaxPool2d] picks.
func ArgMaxPool2d(x *Tensor, o PoolOptions) *Tensor {
	return o.pool("ArgMaxPool2d", 2, x, func(r *trace.Recorder, x node, all []sweep) node {
		best := fold(r, graph.ReduceMin, claims(r, windows(r, x, all, math.Inf(-1)), x.Shape[1:], all), overTaps)
		return r.Apply(graph.Max, best, r.Apply(graph.Sub, r.Const(best.Type, -1), best))
	})
}

// overTaps is the axis of [windows] that pooling folds.
var overTaps = graph.Axis(1)

// claims ranks the elements of each window, so that the lowest is the one that PyTorch picks: the last
// NaN, or else the first of the largest. A NaN at position p claims -1-p, and a largest element p.
func claims(r *trace.Recorder, seen node, sizes []int, all []sweep) node {
	const none = 1 << 62
	plane := r.Emit(graph.Iota, graph.Type{Shape: slices.Concat([]int{1}, sizes)}, graph.Attr{})
	at := spread(r, windows(r, plane, all, none), seen)
	largest := r.Apply(graph.Eq, seen, spread(r, fold(r, graph.ReduceMax, seen, overTaps), seen))
	claim := r.Apply(graph.Where, largest, at, r.Const(at.Type, none))
	return r.Apply(graph.Where, r.Apply(graph.Eq, seen, seen), claim, r.Apply(graph.Sub, r.Const(at.Type, -1), at))
}

// AvgPool2d returns the mean of each window of x [N, C, H, W], where N may be left out. The mean of
// integers is truncated.
func AvgPool2d(x *Tensor, o PoolOptions) *Tensor {
	if slices.ContainsFunc(o.Dilation, func(d int) bool { return d != 1 }) {
		trace.Failf("AvgPool2d: an average takes no dilation")
	}
	if o.Divisor != nil && *o.Divisor == 0 {
		trace.Failf("AvgPool2d: the divisor is zero")
	}
	return o.pool("AvgPool2d", 2, x, func(r *trace.Recorder, x node, all []sweep) node {
		sum := fold(r, graph.Sum, windows(r, x, all, 0), overTaps)
		if o.Divisor != nil {
			return r.Apply(graph.Div, sum, splat(r, sum, float64(*o.Divisor)))
		}
		return r.Apply(graph.Div, sum, spread(r, o.counts(r, x, all), sum))
	})
}

// counts returns how many elements of each window an average counts. What hangs over the padding
// because of Ceil never does.
func (o PoolOptions) counts(r *trace.Recorder, x node, all []sweep) node {
	counted, all := graph.Resized(x.Shape, 0, 1), slices.Clone(all)
	if !o.ExcludePadding {
		for d := range all {
			s := &all[d]
			counted[1+d] += 2 * s.Padding
			s.Padding, s.after = 0, s.after-s.Padding
		}
	}
	return fold(r, graph.Sum, windows(r, r.Const(graph.Type{DType: x.DType, Shape: counted}, 1), all, 0), overTaps)
}

// pool applies a formula, which folds each window, to the planes of the last n dimensions.
func (o PoolOptions) pool(op string, n int, t *Tensor, formula func(*trace.Recorder, node, []sweep) node) *Tensor {
	x := numbers(op, t)
	shape := x.Shape()
	if len(shape) != n+1 && len(shape) != n+2 || slices.Contains(shape[len(shape)-n-1:], 0) {
		trace.Failf("%s: the shape is %v, where %d or %d dimensions are needed, and only a batch may be empty", op, shape, n+1, n+2)
	}
	leading, sizes := shape[:len(shape)-n], shape[len(shape)-n:]
	all := o.sweeps(op, sizes)
	result := swept(op, all, leading...)
	r := trace.Begin(op, x)
	planes := widened(r, r.ReadReshaped(x, slices.Concat([]int{graph.Len(leading)}, sizes)...))
	return (*Tensor)(r.ResultAs(narrowed(r, formula(r, planes, all), x.DType()), result))
}

func (o PoolOptions) sweeps(op string, sizes []int) []sweep {
	if len(o.Size) == 0 {
		trace.Failf("%s: the window has no Size", op)
	}
	if len(o.Stride) == 0 {
		o.Stride = o.Size
	}
	all := sweeps(op, len(sizes), o.Size, o.Stride, o.Padding, o.Dilation)
	for d := range all {
		s := &all[d]
		if s.Padding > s.Taps/2 {
			trace.Failf("%s: a padding of %d is more than half of the window's %d", op, s.Padding, s.Taps)
		}
		padded := s.Padding + sizes[d] + s.after
		room := padded - s.Span()
		if o.Ceil {
			room += s.Stride - 1
		}
		if room < 0 {
			trace.Failf("%s: a window that spans %d does not fit the padded size %d", op, s.Span(), padded)
		}
		// No window starts in the far padding.
		s.steps = min(room, s.Padding+sizes[d]-1)/s.Stride + 1
		s.after += max(0, (s.steps-1)*s.Stride+s.Span()-padded)
	}
	return all
}
