package graph

import (
	"cmp"
	"slices"
)

// cotangent collects the gradients that flow into one value. Those from views of a part of it are
// kept apart until the end, so that the pieces of a split come back as one concatenation rather than
// as a sum of padded copies.
type cotangent struct {
	whole sum
	parts []part
}

// part is the gradient of the elements that a layout with falling, positive strides picks.
type part struct {
	layout Layout
	grad   sum
}

// sum adds up terms. Narrow floats are summed in f32 and round once, or a value with a few hundred uses
// would stop gaining from them.
type sum struct {
	earlier, last *Node
}

func (s *sum) add(b *Builder, term *Node) {
	if s.earlier != nil {
		wide := Wide(term.DType)
		s.last = b.Add(b.Cast(s.earlier, wide), b.Cast(s.last, wide))
	}
	if s.earlier, s.last = s.last, term; !IsNarrow(term.DType) {
		s.total(b) // at once, so that the terms need not be kept
	}
}

// total returns nil if there are no terms.
func (s *sum) total(b *Builder) *Node {
	if s.earlier != nil {
		s.earlier, s.last = nil, b.Cast(b.Add(s.earlier, b.Cast(s.last, s.earlier.DType)), s.last.DType)
	}
	return s.last
}

func (c *cotangent) isEmpty() bool { return c.whole.last == nil && len(c.parts) == 0 }

func (c *cotangent) add(b *Builder, g *Node) { c.whole.add(b, g) }

// addView takes in g, the gradient of a view of the value.
func (c *cotangent) addView(b *Builder, view, g *Node) {
	x, l := view.Args[0], view.Layout()
	if l.Len() == 0 {
		if c.isEmpty() {
			c.add(b, b.Const(x.Type, 0))
		}
		return
	}
	g = b.Reduce(Sum, g, l.Broadcasts())
	l.Shape = g.Shape
	var reversed Axes
	for d, stride := range l.Strides {
		if stride < 0 {
			reversed |= Axis(d)
		}
	}
	order := l.ByStride()
	l = l.Flip(reversed).Permute(order)
	g = b.View(g, RowMajor(g.Shape).Flip(reversed).Permute(order))

	if l.Covers(x.Len()) {
		c.add(b, b.Reshape(g, x.Shape...))
		return
	}
	for i, p := range c.parts {
		if p.layout.Equal(l) {
			c.parts[i].grad.add(b, g)
			return
		}
	}
	c.parts = append(c.parts, part{l, sum{last: g}})
}

// total returns the gradient of a value of type t, or nil if none reached it.
func (c *cotangent) total(b *Builder, t Type) *Node {
	if len(c.parts) == 0 {
		return c.whole.total(b)
	}
	if joined := c.concatenate(b, t); joined != nil {
		c.add(b, joined)
	} else {
		whole, wide := c.whole.total(b), t.DType
		if len(c.parts) > 2 {
			wide = Wide(wide)
		}
		if whole == nil {
			whole = b.Const(t, 0)
		}
		whole = b.Cast(whole, wide)
		for _, p := range c.parts {
			whole = b.Update(whole, b.Add(b.View(whole, p.layout), b.Cast(p.grad.total(b), wide)), p.layout)
		}
		c.whole = sum{last: b.Cast(whole, t.DType)}
	}
	c.parts = nil
	return c.whole.total(b)
}

// concatenate joins the parts if they are separate bands of columns of the value, seen as one
// matrix. Otherwise it returns nil.
func (c *cotangent) concatenate(b *Builder, t Type) *Node {
	slices.SortStableFunc(c.parts, func(p, q part) int { return cmp.Compare(p.layout.Offset, q.layout.Offset) })
	rows, end := bandRows(c.parts[0].layout, t.Len()), 0
	for _, p := range c.parts {
		if rows == 0 || bandRows(p.layout, t.Len()) != rows || p.layout.Offset < end {
			return nil
		}
		end = p.layout.Offset + p.layout.Len()/rows
	}

	var bands []*Node
	end = 0
	fillTo := func(column int) {
		if column > end {
			bands = append(bands, b.Const(Type{t.DType, []int{rows, column - end}}, 0))
		}
	}
	for _, p := range c.parts {
		fillTo(p.layout.Offset)
		width := p.layout.Len() / rows
		bands = append(bands, b.Reshape(p.grad.total(b), rows, width))
		end = p.layout.Offset + width
	}
	fillTo(t.Len() / rows)
	return b.Reshape(b.Concat(1, bands...), t.Shape...)
}

// bandRows returns the height of a matrix of n elements of which l picks a band of whole columns, or
// 0 if there is none.
func bandRows(l Layout, n int) int {
	if l.IsContiguous() {
		return 1
	}
	l = l.Coalesce()
	rows, pitch := l.Shape[0], l.Strides[0]
	rest := Layout{Shape: l.Shape[1:], Strides: l.Strides[1:]}
	if !rest.IsContiguous() || rows*pitch != n || l.Offset+rest.Len() > pitch {
		return 0
	}
	return rows
}
