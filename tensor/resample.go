package tensor

import (
	"math"
	"slices"

	"github.com/gocompile/gocompile/graph"
	"github.com/gocompile/gocompile/trace"
)

// This file resizes a tensor's last dimensions, one after another. Which elements each new one is made of depends on
// sizes alone, so it is worked out on the host.

// InterpolateMode says how [Interpolate] makes a new element from those around its place.
type InterpolateMode int

// The modes, which take any number of dimensions.
const (
	InterpolateNearest      InterpolateMode = iota // PyTorch's "nearest", which rounds places down
	InterpolateNearestExact                        // "nearest-exact"
	InterpolateLinear                              // "linear", "bilinear" and "trilinear"
	InterpolateCubic                               // "bicubic"
)

// InterpolateOptions says how to resize. It needs either Size or Scale, with an element for each spatial dimension or
// one for them all.
type InterpolateOptions struct {
	Size  []int
	Scale []float64 // the new size is rounded down
	Mode  InterpolateMode
	// AlignCorners lines up the centres of the first and the last elements, rather than their outer edges. It is for
	// the linear and the cubic mode.
	AlignCorners bool
}

// Interpolate resizes all but the first two dimensions of x [N, C, sizes...], with no antialiasing.
func Interpolate(x *Tensor, o InterpolateOptions) *Tensor {
	const op = "Interpolate"
	n, blends := x.in(op).Rank()-2, o.Mode >= InterpolateLinear
	switch given := len(o.Size) + len(o.Scale); {
	case n < 1 || slices.Contains(x.Shape()[2:], 0):
		trace.Failf("%s: the shape is %v, where [N C sizes...] is needed, with no size of 0", op, x.Shape())
	case len(o.Size) > 0 && len(o.Scale) > 0 || given != 1 && given != n:
		trace.Failf("%s: needs either a Size or a Scale, for all %d dimensions or for each", op, n)
	case o.Mode < InterpolateNearest || o.Mode > InterpolateCubic:
		trace.Failf("%s: %d is not a mode", op, o.Mode)
	case o.AlignCorners && !blends:
		trace.Failf("%s: AlignCorners is for the linear and the cubic mode", op)
	}
	dtype := x.DType()
	if blends {
		x = x.To(graph.Wide(floats(op, x).DType()))
	}
	for i := n - 1; i >= 0; i-- {
		x = o.resize(x, 2+i, i)
	}
	return x.To(dtype)
}

// resize resizes dimension d, which is the i-th of the options.
func (o InterpolateOptions) resize(x *Tensor, d, i int) *Tensor {
	var wanted, step float64 // the new size, and the distance between new elements
	from := x.Dim(d)
	if len(o.Size) > 0 {
		wanted = float64(o.Size[i%len(o.Size)])
		step = float64(from) / wanted
	} else {
		wanted, step = math.Floor(float64(from)*o.Scale[i%len(o.Scale)]), 1/o.Scale[i%len(o.Scale)]
	}
	if !(wanted >= 1 && wanted <= maxWindow) {
		trace.Failf("Interpolate: the size %d would become %v", from, wanted)
	}
	size := trace.CheckShape("Interpolate", x.DType(), graph.Resized(x.Shape(), d, int(wanted)))[d]
	if o.Mode < InterpolateLinear && size%from == 0 && step == float64(from)/wanted {
		return x.RepeatInterleave(size/from, d)
	}

	reach := [...]int{InterpolateNearest: 1, InterpolateNearestExact: 1, InterpolateLinear: 2, InterpolateCubic: 4}[o.Mode]
	var sum *Tensor
	for tap := range reach {
		places, weights := make([]int, size), make([]float64, size)
		for j := range size {
			at := o.place(j, from, size, step)
			nearby := math.Floor(at) + float64(tap-(reach-1)/2)
			places[j], weights[j] = max(0, min(int(nearby), from-1)), o.weight(math.Abs(at-nearby))
		}
		term := x.IndexSelect(d, FromSlice(places))
		if reach > 1 {
			term = term.Mul(alongDim(FromSliceAs(x.DType(), weights), x, d))
		}
		if sum != nil {
			term = sum.Add(term)
		}
		sum = term
	}
	return sum
}

// place returns where new element j lies among the old. The nearest modes round as PyTorch's do, in f32.
func (o InterpolateOptions) place(j, from, size int, step float64) float64 {
	switch {
	case o.Mode == InterpolateNearest:
		return float64(float32(j) * float32(step))
	case o.Mode == InterpolateNearestExact:
		return float64(float32((float64(j) + 0.5) * float64(float32(step))))
	case o.AlignCorners:
		return float64(j*(from-1)) / float64(max(size-1, 1))
	case size == from && o.Mode == InterpolateLinear:
		return float64(j)
	}
	return (float64(j)+0.5)*step - 0.5
}

// weight returns that of an element at a distance. The cubic is Keys's (1981), with PyTorch's parameter.
func (o InterpolateOptions) weight(t float64) float64 {
	const a = -0.75
	switch {
	case o.Mode != InterpolateCubic:
		return 1 - t
	case t <= 1:
		return ((a+2)*t-(a+3))*t*t + 1
	}
	return ((a*t-5*a)*t+8*a)*t - 4*a
}

// alongDim shapes a vector to broadcast along dimension d of x.
func alongDim(vector, x *Tensor, d int) *Tensor {
	return vector.Reshape(graph.Resized(slices.Repeat([]int{1}, x.Rank()), d, vector.Len())...)
}

// AdaptiveAvgPool gives x's last dimensions these sizes, with the mean of each share of them. Where a size does not
// divide the old one, shares overlap as in PyTorch.
func AdaptiveAvgPool(x *Tensor, sizes ...int) *Tensor {
	dtype := floats("AdaptiveAvgPool", x).DType()
	return adapt("AdaptiveAvgPool", x.To(graph.Wide(dtype)), sizes, func(shares *Tensor, d int, counts []int) *Tensor {
		if counts == nil {
			return shares.Mean(d + 1)
		}
		count := alongDim(FromSlice(counts), shares, d)
		past := alongDim(Arange(shares.Dim(d+1)), shares, d+1).Ge(count)
		return shares.MaskedFill(past, 0).Sum(d+1, KeepDims).Div(count).Squeeze(d + 1)
	}).To(dtype)
}

// AdaptiveMaxPool is [AdaptiveAvgPool] with the largest element of each share. Of those that tie, the first gets the
// gradient.
func AdaptiveMaxPool(x *Tensor, sizes ...int) *Tensor {
	numbers("AdaptiveMaxPool", x)
	return adapt("AdaptiveMaxPool", x, sizes, func(shares *Tensor, d int, _ []int) *Tensor {
		return shares.Gather(d+1, shares.ArgMax(d+1).Unsqueeze(d+1)).Squeeze(d + 1)
	})
}

// adapt folds each dimension d from [shares, elements] in its place. If there are counts, those elements of a share
// that are past its count repeat its last.
func adapt(op string, x *Tensor, sizes []int, fold func(shares *Tensor, d int, counts []int) *Tensor) *Tensor {
	first := x.Rank() - len(sizes)
	if len(sizes) == 0 || first < 0 || slices.Min(sizes) < 1 || slices.Max(sizes) > maxWindow || slices.Contains(x.Shape()[first:], 0) {
		trace.Failf("%s: the last dimensions of %v cannot be pooled to %v", op, x.Shape(), sizes)
	}
	for i, size := range slices.Backward(sizes) {
		d, shape := first+i, x.Shape()
		longest, counts := shape[d]/size, []int(nil)
		if shape[d]%size != 0 {
			start := func(j int) int { return j * shape[d] / size }
			for j := range size {
				counts = append(counts, ((j+1)*shape[d]+size-1)/size-start(j))
			}
			longest = slices.Max(counts)
			places := make([]int, size*longest)
			for at := range places {
				places[at] = start(at/longest) + min(at%longest, counts[at/longest]-1)
			}
			x = x.IndexSelect(d, FromSlice(places))
		}
		x = fold(x.Reshape(slices.Concat(shape[:d], []int{size, longest}, shape[d+1:])...), d, counts)
	}
	return x
}
