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
func MaxPool2d(x *Tensor, o PoolOptions) *Tensor { return o.pool("MaxPool2d", 2, x, maxima) }

// MaxPool1d is [MaxPool2d] for x [N, C, L].
func MaxPool1d(x *Tensor, o PoolOptions) *Tensor { return o.pool("MaxPool1d", 1, x, maxima) }

// MaxPool3d is [MaxPool2d] for x [N, C, D, H, W].
func MaxPool3d(x *Tensor, o PoolOptions) *Tensor { return o.pool("MaxPool3d", 3, x, maxima) }

func maxima(r *trace.Recorder, x node, all []sweep) node {
	if !isSmall(all) {
		seen := windows(r, x, all, math.Inf(-1))
		claim := claims(r, seen, x.Shape[1:], all)
		wins := r.Apply(graph.Eq, claim, spread(r, fold(r, graph.ReduceMin, claim, overTaps), claim))
		return fold(r, graph.Sum, r.Apply(graph.Where, wins, seen, r.Const(seen.Type, 0)), overTaps)
	}
	// The winner's tap is all that the backward pass keeps. If nothing is above -Inf, it is the first that sees no padding.
	seen := taps(r, x, all, math.Inf(-1))
	number := func(tap int, like node) node { return r.Const(graph.Type{DType: F32, Shape: like.Shape}, float64(tap)) }
	inside := taps(r, r.Const(graph.Type{DType: F32, Shape: graph.Resized(x.Shape, 0, 1)}, 1), all, 0)
	winner := number(-1, inside[0])
	for tap, v := range slices.Backward(inside) {
		winner = r.Apply(graph.Where, r.Apply(graph.Eq, v, number(1, v)), number(tap, v), winner)
	}
	best, winner := r.Const(seen[0].Type, math.Inf(-1)), spread(r, winner, seen[0])
	for tap, v := range seen {
		isNaN := r.Apply(graph.Xor, r.Apply(graph.Eq, v, v), r.Const(graph.Type{DType: Bool, Shape: v.Shape}, 1))
		wins := r.Apply(graph.Or, r.Apply(graph.Lt, best, v), isNaN)
		best, winner = r.Apply(graph.Where, wins, v, best), r.Apply(graph.Where, wins, number(tap, v), winner)
	}
	if !x.DType.IsFloat() {
		return best
	}
	picked := r.Const(best.Type, 0)
	for tap, v := range seen {
		picked = r.Apply(graph.Add, picked, r.Apply(graph.Where, r.Apply(graph.Eq, winner, number(tap, v)), v, r.Const(v.Type, 0)))
	}
	return r.Apply(graph.Attach, best, picked)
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
func AvgPool2d(x *Tensor, o PoolOptions) *Tensor { return o.average("AvgPool2d", 2, x) }

// AvgPool1d is [AvgPool2d] for x [N, C, L].
func AvgPool1d(x *Tensor, o PoolOptions) *Tensor { return o.average("AvgPool1d", 1, x) }

// AvgPool3d is [AvgPool2d] for x [N, C, D, H, W].
func AvgPool3d(x *Tensor, o PoolOptions) *Tensor { return o.average("AvgPool3d", 3, x) }

func (o PoolOptions) average(op string, n int, x *Tensor) *Tensor {
	if slices.ContainsFunc(o.Dilation, func(d int) bool { return d != 1 }) {
		trace.Failf("%s: an average takes no dilation", op)
	}
	if o.Divisor != nil && *o.Divisor == 0 {
		trace.Failf("%s: the divisor is zero", op)
	}
	return o.pool(op, n, x, func(r *trace.Recorder, x node, all []sweep) node {
		sum := totals(r, x, all)
		if o.Divisor != nil {
			return r.Apply(graph.Div, sum, splat(r, sum, float64(*o.Divisor)))
		}
		return r.Apply(graph.Div, sum, spread(r, o.counts(r, x, all), sum))
	})
}

// totals returns the sum of each window.
func totals(r *trace.Recorder, x node, all []sweep) node {
	if !isSmall(all) {
		return fold(r, graph.Sum, windows(r, x, all, 0), overTaps)
	}
	seen := taps(r, x, all, 0)
	for _, v := range seen[1:] {
		seen[0] = r.Apply(graph.Add, seen[0], v)
	}
	return seen[0]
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
	return totals(r, r.Const(graph.Type{DType: x.DType, Shape: counted}, 1), all)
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
