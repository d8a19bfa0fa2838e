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

// Conv3d is [Conv1d] for x [N, C, D, H, W] and weight [O, C/groups, KD, KH, KW].
func Conv3d(x, weight, bias *Tensor, o ConvOptions) *Tensor {
	return convolve("Conv3d", 3, x, weight, bias, o)
}

// ConvTransposeOptions describes the convolution that a transposed one is the gradient of. The zero value is
// PyTorch's default. A slice has an element for each spatial dimension, or one for them all.
type ConvTransposeOptions struct {
	Stride   []int // by which the result grows; 1 if empty
	Padding  []int // taken from both ends of the result; 0 if empty
	Dilation []int // between the kernel's taps; 1 if empty
	Groups   int   // of channels, each convolved apart from the others; 0 means 1
	// OutputPadding adds to the result's far end. It is less than the stride or the dilation, and 0 if empty.
	OutputPadding []int
}

// ConvTranspose1d spreads each element of x [N, C, L] over a window of the result [N, O, L'], by weight
// [C, O/groups, K], and adds bias [O]. N may be left out, and bias may be nil. Under [Autocast] it follows
// [Tensor.MatMul].
func ConvTranspose1d(x, weight, bias *Tensor, o ConvTransposeOptions) *Tensor {
	return deconvolve("ConvTranspose1d", 1, x, weight, bias, o)
}

// ConvTranspose2d is [ConvTranspose1d] for x [N, C, H, W] and weight [C, O/groups, KH, KW].
func ConvTranspose2d(x, weight, bias *Tensor, o ConvTransposeOptions) *Tensor {
	return deconvolve("ConvTranspose2d", 2, x, weight, bias, o)
}

// ConvTranspose3d is [ConvTranspose1d] for x [N, C, D, H, W] and weight [C, O/groups, KD, KH, KW].
func ConvTranspose3d(x, weight, bias *Tensor, o ConvTransposeOptions) *Tensor {
	return deconvolve("ConvTranspose3d", 3, x, weight, bias, o)
}

func convolve(op string, n int, x, weight, bias *Tensor, o ConvOptions) *Tensor {
	c := newConvolution(op, n, x, weight, o.Groups)
	c.wantChannels(c.w.Dim(1) * c.groups)
	return c.record(graph.Conv, o.sweeps(op, c.sizes, c.w.Shape()[2:]), c.w.Dim(0), bias)
}

func deconvolve(op string, n int, x, weight, bias *Tensor, o ConvTransposeOptions) *Tensor {
	c := newConvolution(op, n, x, weight, o.Groups)
	c.wantChannels(c.w.Dim(0))
	all := sweeps(op, n, c.w.Shape()[2:], o.Stride, o.Padding, o.Dilation)
	for d, extra := range perDimension(op, "output padding", o.OutputPadding, n, 0) {
		s := &all[d]
		if extra >= max(s.Stride, s.Dilation) {
			trace.Failf("%s: an output padding of %d is not less than the stride or the dilation", op, extra)
		}
		if s.steps = (c.sizes[d]-1)*s.Stride + s.Span() - 2*s.Padding + extra; s.steps < 1 || c.sizes[d] == 0 {
			trace.Failf("%s: nothing is left of the size %d, with a padding of %d", op, c.sizes[d], s.Padding)
		}
	}
	return c.record(graph.ConvTransposed, all, c.w.Dim(1)*c.groups, bias)
}

// convolution is one's input [batch..., channels, sizes...] and its weight.
type convolution struct {
	op               string
	x, w             *trace.Tensor
	batch, sizes     []int
	channels, groups int
}

func newConvolution(op string, n int, x, weight *Tensor, groups int) convolution {
	c := convolution{op: op, x: numbers(op, x), w: numbers(op, weight), groups: cmp.Or(groups, 1)}
	xs, ws := c.x.Shape(), c.w.Shape()
	if len(xs) != n+1 && len(xs) != n+2 || len(ws) != n+2 {
		trace.Failf("%s: %v by %v: the input needs %d or %d dimensions, and the weight %d", op, xs, ws, n+1, n+2, n+2)
	}
	if c.groups < 1 || ws[0] < c.groups || ws[0]%c.groups != 0 {
		trace.Failf("%s: %v by %v: %d output channels do not form %d groups", op, xs, ws, ws[0], c.groups)
	}
	c.batch, c.channels, c.sizes = xs[:len(xs)-n-1], xs[len(xs)-n-1], xs[len(xs)-n:]
	return c
}

func (c convolution) wantChannels(taken int) {
	if c.channels != taken {
		trace.Failf("%s: %v by %v: the input has %d channels, and the weight takes %d", c.op, c.x.Shape(), c.w.Shape(), c.channels, taken)
	}
}

// record applies a convolution whose result has some channels, and the sweeps' steps as its sizes.
func (c convolution) record(op graph.Op, all []sweep, channels int, bias *Tensor) *Tensor {
	operands := withBias(c.op, c.x, c.w, bias, channels)
	dtype, shape := productType(c.op, operands...), swept(c.op, all, slices.Concat(c.batch, []int{channels})...)
	sweeps, steps := apart(all)
	sizes, ws, images := c.sizes, c.w.Shape(), graph.Len(c.batch)
	if slices.Equal(sizes, steps) && !slices.ContainsFunc(sweeps, func(s graph.Sweep) bool { return s.Taps*s.Stride+s.Padding > 1 }) {
		sweeps, sizes, steps = sweeps[:1], []int{graph.Len(sizes)}, []int{graph.Len(sizes)} // pointwise, so one long row
	}

	r := trace.Begin(c.op, operands...)
	x := r.Cast(r.ReadReshaped(c.x, slices.Concat([]int{images, c.groups, c.channels / c.groups}, sizes)...), dtype)
	w := r.Cast(r.ReadReshaped(c.w, c.groups, ws[0]/c.groups, ws[1], graph.Len(ws[2:])), dtype)
	y := r.Emit(op, graph.Type{Shape: slices.Concat([]int{images, c.groups, channels / c.groups}, steps)}, graph.Window(sweeps...), x, w)
	if bias != nil {
		y = r.Reshape(y, images, channels, graph.Len(steps))
		offsets := widened(r, r.Cast(r.ReadReshaped(operands[2], channels, 1), dtype))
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
			if s.Stride != 1 || s.Padding != 0 {
				trace.Failf("%s: Same excludes a stride and a padding", op)
			}
			s.Padding, s.after = (s.Span()-1)/2, s.Span()/2
		}
		room := s.Padding + sizes[d] + s.after - s.Span()
		if room < 0 {
			trace.Failf("%s: a kernel that spans %d does not fit the padded size %d", op, s.Span(), room+s.Span())
		}
		s.steps = room/s.Stride + 1
	}
	return all
}
