package passes

import (
	"slices"

	"github.com/gocompile/gocompile/graph"
)

// This file is the part of fuse for reductions over outer dimensions, such as a batch norm's. Their spaces have the
// kept dimensions first, and a pointwise loop can run in any order, so it takes theirs. A channel then stays in the
// cache from one pass to the next.
//
//	loop over [c, n hw], reduced:  m <- sum(x)          loop over [c, n hw], reduced:
//	loop over [n c hw]:            y <- x-m       →       y <- x-sum(x)
//
// A GPU does without: it gives a row to one block of threads, and channels are too few to fill it.

// mergeOuter is merge for a loop and such a reduction, in either order.
func (f *fusion) mergeOuter(g, n *group) bool {
	switch {
	case f.gpu || graph.Len(g.space) != graph.Len(n.space):
		return false
	case g.order != nil && n.isPointwise() && (g.foldsRuns() || n.revisits(g)):
		moved := n.inOrder(g.order)
		return moved != nil && f.merge(g, moved)
	case n.order != nil && g.isPointwise() && n.foldsRuns():
		if moved := g.inOrder(n.order); moved != nil && f.merge(moved, n) {
			*g = *moved
			return true
		}
	}
	return false
}

// foldsRuns reports whether g's rows are made of consecutive elements. Otherwise they are columns of a matrix, and a
// loop is slower for walking down those.
func (g *group) foldsRuns() bool {
	strides := g.order.Coalesce().Strides
	return strides[len(strides)-1] == 1
}

// revisits reports whether the loop g uses a result of the reduction r at each point of its row.
func (g *group) revisits(r *group) bool {
	return slices.ContainsFunc(g.operands, func(o operand) bool { return !o.written && r.writes(o.buffer) && o.layout.Broadcasts() != 0 })
}

// inOrder returns a copy of the pointwise loop g that visits its points in some order, or nil if that is not affine.
func (g *group) inOrder(order *graph.Layout) *group {
	moved := *g
	moved.space, moved.order, moved.operands = order.Shape, order, slices.Clone(g.operands)
	for i, o := range g.operands {
		var ok bool
		if moved.operands[i].layout, ok = order.Through(o.layout); !ok {
			return nil
		}
	}
	return &moved
}
