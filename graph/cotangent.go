package graph

import (
	"cmp"
	"slices"
)

// cotangent collects the gradients that flow into one value. Those from views of a part of it are
// kept apart until the end, so that the pieces of a split come back as one concatenation rather than
// as a sum of padded copies.
type cotangent struct {
	whole *Node
	parts []part
}

// part is the gradient of the elements that a layout with falling, positive strides picks.
type part struct {
	layout Layout
	grad   *Node
}

func (c *cotangent) isEmpty() bool { return c.whole == nil && len(c.parts) == 0 }

func (c *cotangent) add(b *Builder, g *Node) {
	if c.whole != nil {
		g = b.Add(c.whole, g)
	}
	c.whole = g
}

// addView takes in g, the gradient of a view of the value.
func (c *cotangent) addView(b *Builder, view, g *Node) {
	x, l := view.Args[0], view.Layout()
	if l.Len() == 0 {
		if c.isEmpty() {
			c.whole = b.Const(x.Type, 0)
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
			c.parts[i].grad = b.Add(p.grad, g)
			return
		}
	}
	c.parts = append(c.parts, part{l, g})
}

// total returns the gradient of a value of type t, or nil if none reached it.
func (c *cotangent) total(b *Builder, t Type) *Node {
	if len(c.parts) == 0 {
		return c.whole
	}
	if joined := c.concatenate(b, t); joined != nil {
		c.add(b, joined)
	} else {
		if c.whole == nil {
			c.whole = b.Const(t, 0)
		}
		for _, p := range c.parts {
			c.whole = b.Update(c.whole, b.Add(b.View(c.whole, p.layout), p.grad), p.layout)
		}
	}
	c.parts = nil
	return c.whole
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
		bands = append(bands, b.Reshape(p.grad, rows, width))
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
