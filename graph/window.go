package graph

import "slices"

// Sweep is how a window moves along one dimension of an image. At step s, its tap t sees the element
//
//	s·Stride + t·Dilation - Padding
type Sweep struct{ Taps, Stride, Dilation, Padding int }

// MaxSweeps is the most dimensions that a convolution's window moves along.
const MaxSweeps = 3

const sweepWords = 4

// Span returns how many elements the window reaches across.
func (s Sweep) Span() int { return s.Dilation*(s.Taps-1) + 1 }

// At returns the element that a tap sees at a step. One outside the image is padding.
func (s Sweep) At(step, tap int) int { return step*s.Stride + tap*s.Dilation - s.Padding }

// Window returns the attributes of an operation whose window moves so.
func Window(sweeps ...Sweep) (a Attr) {
	for _, s := range sweeps {
		a.Strides = append(a.Strides, s.Taps, s.Stride, s.Dilation, s.Padding)
	}
	return a
}

// Sweeps is the inverse of [Window].
func (a *Attr) Sweeps() []Sweep {
	sweeps := make([]Sweep, len(a.Strides)/sweepWords)
	for d := range sweeps {
		words := a.Strides[d*sweepWords:]
		sweeps[d] = Sweep{words[0], words[1], words[2], words[3]}
	}
	return sweeps
}

// A Viewer is a [Builder], or the tracer's recorder.
type Viewer interface {
	View(x *Node, l Layout) *Node
	Reshape(x *Node, shape ...int) *Node
}

// Unfold turns x [planes, sizes...], which has its padding, into [planes, taps, steps]: the element that
// each tap of the window sees at each step, both in row-major order.
func Unfold(b Viewer, x *Node, sweeps []Sweep, steps []int) *Node {
	planes, taps := x.Shape[0], 1
	for d, s := range sweeps {
		x, taps = unfoldAlong(b, x, 1+d, s, steps[d]), taps*s.Taps
	}
	return b.Reshape(x, planes, taps, Len(steps))
}

// unfoldAlong turns x [planes, sizes...] into [planes·taps, sizes...], with the sweep's steps along d.
//
// A view may not reach an element twice. So where windows overlap, each tap reads its own repetition
// of the plane, and the gradient of that broadcast adds them up. That takes two views, whatever the
// window's size.
func unfoldAlong(b Viewer, x *Node, d int, s Sweep, steps int) *Node {
	repeated := RowMajor(x.Shape)
	repeated.Shape, repeated.Strides = slices.Insert(slices.Clone(x.Shape), 1, s.Taps), slices.Insert(repeated.Strides, 1, 0)
	shifted := func(l Layout) Layout {
		pitch := l.Strides[1+d]
		l = l.Every(1+d, 0, steps, s.Stride)
		if s.Taps > 1 {
			l.Strides[1] += s.Dilation * pitch
		}
		return l
	}
	l := shifted(repeated)
	if l.MayOverlap() {
		x, l = b.View(x, repeated), shifted(RowMajor(repeated.Shape))
	}
	return b.Reshape(b.View(x, l), slices.Concat([]int{l.Shape[0] * s.Taps}, l.Shape[2:])...)
}

// Every returns the part of l with n indices along d, a step apart.
func (l Layout) Every(d, start, n, step int) Layout {
	l = l.Narrow(d, start, n)
	l.Strides[d] *= step
	return l
}
