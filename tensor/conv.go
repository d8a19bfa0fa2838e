package tensor

import (
	"cmp"
	"slices"

	"github.com/gocompile/gocompile/graph"
	"github.com/gocompile/gocompile/trace"
)

// ConvOptions says how a convolution's kernel moves. The zero value is PyTorch's default. A slice has
// an element for each spatial dimension, or one for them all.
type ConvOptions struct {
	Stride   []int // between the kernel's places; 1 if empty
	Padding  []int // zeros at both ends; 0 if empty
	Dilation []int // between the kernel's taps; 1 if empty
	Groups   int   // of channels, each convolved apart from the others; 0 means 1
	// Same pads so that the result is as large as the input, with any odd zero at the far end. It
	// excludes Stride and Padding.
	Same bool
}

// Conv1d returns the cross-correlation of x [N, C, L] with weight [O, C/groups, K], plus bias [O], as
// [N, O, L']. N may be left out, and bias may be nil. Under [Autocast] it follows [Tensor.MatMul].
func Conv1d(x, weight, bias *Tensor, o ConvOptions) *Tensor {
	return convolve("Conv1d", 1, x, weight, bias, o)
}

// Conv2d is [Conv1d] for x [N, C, H, W] and weight [O, C/groups, KH, KW].
func Conv2d(x, weight, bias *Tensor, o ConvOptions) *Tensor {
	return convolve("Conv2d", 2, x, weight, bias, o)
}

// convolve multiplies each group's weights by the windows of its channels, over n spatial dimensions.
func convolve(op string, n int, input, weight, bias *Tensor, o ConvOptions) *Tensor {
	x, w, groups := numbers(op, input), numbers(op, weight), cmp.Or(o.Groups, 1)
	xs, ws := x.Shape(), w.Shape()
	if len(xs) != n+1 && len(xs) != n+2 || len(ws) != n+2 {
		trace.Failf("%s: %v by %v: the input needs %d or %d dimensions, and the weight %d", op, xs, ws, n+1, n+2, n+2)
	}
	batch, channels, sizes := xs[:len(xs)-n-1], xs[len(xs)-n-1], xs[len(xs)-n:]
	if groups < 1 || ws[0] < groups || ws[0]%groups != 0 {
		trace.Failf("%s: %v by %v: %d output channels do not form %d groups", op, xs, ws, ws[0], groups)
	}
	if channels != ws[1]*groups {
		trace.Failf("%s: %v by %v: the input has %d channels, and the weight takes %d", op, xs, ws, channels, ws[1]*groups)
	}
	operands := withBias(op, x, w, bias, ws[0])
	dtype, all := productType(op, operands...), o.sweeps(op, sizes, ws[2:])
	shape, images := swept(op, all, slices.Concat(batch, ws[:1])...), graph.Len(batch)
	inner, steps := graph.Len(ws[1:]), graph.Len(shape[len(shape)-n:])

	r := trace.Begin(op, operands...)
	planes := r.Cast(r.ReadReshaped(x, slices.Concat([]int{images * channels}, sizes)...), dtype)
	columns := r.Reshape(windows(r, planes, all, 0), images, groups, inner, steps)
	filters := r.Cast(r.ReadReshaped(w, groups, ws[0]/groups, inner), dtype)
	y := product(r, stretch(r, filters, images, groups, ws[0]/groups, inner), columns)
	if bias != nil {
		offsets := widened(r, r.Cast(r.ReadReshaped(operands[2], groups, ws[0]/groups, 1), dtype))
		y = narrowed(r, r.Apply(graph.Add, widened(r, y), spread(r, offsets, y)), dtype)
	}
	return (*Tensor)(r.ResultAs(y, shape))
}

// withBias returns a convolution's operands, among which is the bias if there is one.
func withBias(op string, x, w *trace.Tensor, bias *Tensor, channels int) []*trace.Tensor {
	if bias == nil {
		return []*trace.Tensor{x, w}
	}
	if !slices.Equal(bias.in(op).Shape(), []int{channels}) {
		trace.Failf("%s: a bias of shape %v for %d output channels", op, bias.Shape(), channels)
	}
	return []*trace.Tensor{x, w, bias.in(op)}
}

func (o ConvOptions) sweeps(op string, sizes, kernel []int) []sweep {
	all := sweeps(op, len(sizes), kernel, o.Stride, o.Padding, o.Dilation)
	for d := range all {
		s := &all[d]
		if o.Same {
			if s.stride != 1 || s.before != 0 {
				trace.Failf("%s: Same excludes a stride and a padding", op)
			}
			s.before, s.after = (s.span()-1)/2, s.span()/2
		}
		room := s.before + sizes[d] + s.after - s.span()
		if room < 0 {
			trace.Failf("%s: a kernel that spans %d does not fit the padded size %d", op, s.span(), room+s.span())
		}
		s.steps = room/s.stride + 1
	}
	return all
}
