package graph

import (
	"cmp"
	"slices"
)

// Layout maps each index of Shape to the element Offset + Σ index·stride. A dimension of size 1 has
// stride 0, so that layouts which walk alike are equal. Its slices are shared, and never changed.
type Layout struct {
	Shape   []int
	Strides []int
	Offset  int
}

// Len returns the number of elements in a shape.
func Len(shape []int) int {
	n := 1
	for _, size := range shape {
		n *= size
	}
	return n
}

// RowMajor returns the layout that walks all elements of a shape in order.
func RowMajor(shape []int) Layout {
	strides := make([]int, len(shape))
	for d, stride := len(shape)-1, 1; d >= 0; d-- {
		if shape[d] != 1 {
			strides[d] = stride
		}
		stride *= shape[d]
	}
	return Layout{Shape: shape, Strides: strides}
}

// Len returns the number of indices.
func (l Layout) Len() int { return Len(l.Shape) }

// Equal reports whether l and m are the same layout.
func (l Layout) Equal(m Layout) bool {
	return l.Offset == m.Offset && slices.Equal(l.Shape, m.Shape) && slices.Equal(l.Strides, m.Strides)
}

// IsContiguous reports whether l walks consecutive elements in order.
func (l Layout) IsContiguous() bool {
	for d, stride := len(l.Shape)-1, 1; d >= 0; d-- {
		if l.Shape[d] != 1 && l.Strides[d] != stride {
			return l.Len() == 0
		}
		stride *= l.Shape[d]
	}
	return true
}

// Covers reports whether l walks exactly the first n elements, in order.
func (l Layout) Covers(n int) bool {
	return l.Len() == n && (n == 0 || l.Offset == 0 && l.IsContiguous())
}

// Broadcasts returns the dimensions along which l repeats an element.
func (l Layout) Broadcasts() Axes {
	var axes Axes
	for d, size := range l.Shape {
		if size > 1 && l.Strides[d] == 0 {
			axes |= Axis(d)
		}
	}
	return axes
}

// Span returns the lowest and the highest element that a layout with any indices reaches.
func (l Layout) Span() (low, high int) {
	low, high = l.Offset, l.Offset
	for d, size := range l.Shape {
		reach := l.Strides[d] * (size - 1)
		low, high = low+min(reach, 0), high+max(reach, 0)
	}
	return low, high
}

// Permute returns the layout whose dimension d is l's dimension order[d].
func (l Layout) Permute(order []int) Layout {
	p := blankLayout(len(order), l.Offset)
	for d, from := range order {
		p.Shape[d], p.Strides[d] = l.Shape[from], l.Strides[from]
	}
	return p
}

// Transpose returns l with two dimensions exchanged.
func (l Layout) Transpose(a, b int) Layout {
	t := l.clone()
	t.Shape[a], t.Shape[b] = l.Shape[b], l.Shape[a]
	t.Strides[a], t.Strides[b] = l.Strides[b], l.Strides[a]
	return t
}

// Narrow returns the part of l whose index along d is in [start, start+length).
func (l Layout) Narrow(d, start, length int) Layout {
	n := l.clone()
	n.Shape[d] = length
	n.Offset += start * l.Strides[d]
	if length == 1 {
		n.Strides[d] = 0
	}
	return n
}

// Flip returns l with the given dimensions reversed.
func (l Layout) Flip(axes Axes) Layout {
	f := l.clone()
	for d, size := range l.Shape {
		if axes.Has(d) && size > 1 {
			f.Offset += (size - 1) * l.Strides[d]
			f.Strides[d] = -l.Strides[d]
		}
	}
	return f
}

// Expand broadcasts l to a shape. Dimensions are matched from the last, and must be equal or 1.
func (l Layout) Expand(shape []int) Layout {
	strides := make([]int, len(shape))
	copy(strides[len(shape)-len(l.Shape):], l.Strides)
	return Layout{shape, strides, l.Offset}
}

// Reshape returns the layout of another shape that walks the same elements in order, if one does.
func (l Layout) Reshape(shape []int) (Layout, bool) {
	r := RowMajor(shape)
	if l.IsContiguous() {
		r.Offset = l.Offset
		return r, true
	}
	return r.Through(l)
}

// Coalesce returns a layout with the fewest dimensions that walks the same elements in order.
func (l Layout) Coalesce() Layout {
	c := blankLayout(len(l.Shape), l.Offset)
	rank := 0
	for d, size := range l.Shape {
		switch {
		case size == 1:
		case rank > 0 && c.Strides[rank-1] == l.Strides[d]*size:
			c.Shape[rank-1] *= size
			c.Strides[rank-1] = l.Strides[d]
		default:
			c.Shape[rank], c.Strides[rank] = size, l.Strides[d]
			rank++
		}
	}
	c.Shape, c.Strides = c.Shape[:rank], c.Strides[:rank]
	return c
}

// ByStride returns l's dimensions from the longest stride to the shortest.
func (l Layout) ByStride() []int {
	order := make([]int, len(l.Shape))
	for d := range order {
		order[d] = d
	}
	slices.SortStableFunc(order, func(a, b int) int { return cmp.Compare(abs(l.Strides[b]), abs(l.Strides[a])) })
	return order
}

// Through composes two layouts: l addresses the row-major positions of inner's shape, and the result
// addresses what inner has at those. That is affine, and succeeds, if no step of l carries from one
// dimension of inner into the next.
func (l Layout) Through(inner Layout) (Layout, bool) {
	out := Layout{Shape: l.Shape, Strides: make([]int, len(l.Shape))}
	if l.Len() == 0 {
		return out, true
	}
	inner = inner.Coalesce()
	out.Offset = inner.Offset
	var low, high [MaxRank]int // the range of each of inner's indices
	for j, rest := len(inner.Shape)-1, l.Offset; j >= 0; j-- {
		low[j], rest = rest%inner.Shape[j], rest/inner.Shape[j]
		high[j] = low[j]
		out.Offset += low[j] * inner.Strides[j]
	}
	for d, stride := range l.Strides {
		for j, rest := len(inner.Shape)-1, stride; j >= 0 && rest != 0; j-- {
			digit := rest % inner.Shape[j]
			rest /= inner.Shape[j]
			out.Strides[d] += digit * inner.Strides[j]
			reach := digit * (l.Shape[d] - 1)
			low[j], high[j] = low[j]+min(reach, 0), high[j]+max(reach, 0)
			if low[j] < 0 || high[j] >= inner.Shape[j] {
				return Layout{}, false
			}
		}
	}
	return out, true
}

func blankLayout(rank, offset int) Layout {
	both := make([]int, 2*rank)
	return Layout{both[:rank:rank], both[rank:], offset}
}

func (l Layout) clone() Layout {
	c := blankLayout(len(l.Shape), l.Offset)
	copy(c.Shape, l.Shape)
	copy(c.Strides, l.Strides)
	return c
}

func abs(x int) int { return max(x, -x) }

// Resized returns a copy of shape with another size along dimension d.
func Resized(shape []int, d, size int) []int {
	shape = slices.Clone(shape)
	shape[d] = size
	return shape
}

// MayOverlap reports whether l might reach an element twice other than by broadcasting. No view in a
// graph does, since gradients rely on it.
func (l Layout) MayOverlap() bool {
	reach := 0
	for _, d := range slices.Backward(l.ByStride()) {
		if stride := abs(l.Strides[d]); stride != 0 && stride <= reach {
			return true
		}
		reach += abs(l.Strides[d]) * (l.Shape[d] - 1)
	}
	return false
}
