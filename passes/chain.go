package passes

import (
	"slices"

	"github.com/gocompile/gocompile/graph"
)

// maxChain bounds the search for a chain.
const maxChain = 24

// A chain is the elementwise operations and reshapes that lead from a source to a value, when nothing else uses any
// of them. Each takes the one before once. Its other operands are the chain's extras.
type chain struct {
	source *graph.Node
	steps  []step
	shapes [][]int // that the value takes on the way
}

type step struct {
	*graph.Node
	on int // the operand that is the step before
}

// chainSearch says which chains are wanted.
type chainSearch struct {
	uses     []int
	region   int
	isSource func(n *graph.Node) bool
	allows   func(s step) bool
}

// to returns a chain that ends in n, or nil.
func (s chainSearch) to(n *graph.Node) *chain { return s.within(n, maxChain) }

func (s chainSearch) within(n *graph.Node, length int) *chain {
	switch {
	case length == 0 || s.uses[n.ID] != 1 || !n.DType.IsFloat() || graph.IsFloat8(n.DType) || n.Op != graph.View && n.Region != s.region:
		return nil
	case s.isSource(n):
		return &chain{source: n, shapes: [][]int{n.Shape}}
	}
	for i, arg := range n.Args {
		if !n.IsReshape() && (!n.Op.IsElementwise() || !s.allows(step{n, i})) {
			continue
		}
		if c := s.within(arg, length-1); c != nil {
			if n.IsReshape() {
				c.shapes = append(c.shapes, n.Shape)
			} else {
				c.steps = append(c.steps, step{n, i})
			}
			return c
		}
	}
	return nil
}

func (c *chain) extras() (extras []*graph.Node) {
	for _, s := range c.steps {
		extras = append(extras, slices.Delete(slices.Clone(s.Args), s.on, s.on+1)...)
	}
	return extras
}

// has reports whether any step is one of some operations.
func (c *chain) has(ops ...graph.Op) bool {
	return slices.ContainsFunc(c.steps, func(s step) bool { return slices.Contains(ops, s.Op) })
}

// replay performs the steps on other operands, which have any one shape. Each step's result is what perform makes of it.
func (c *chain) replay(x *graph.Node, extras []*graph.Node, perform func(n *graph.Node, args []*graph.Node) *graph.Node) *graph.Node {
	for _, s := range c.steps {
		others := len(s.Args) - 1
		x, extras = perform(s.Node, slices.Insert(slices.Clone(extras[:others]), s.on, x)), extras[others:]
	}
	return x
}

// compact returns n with a size of 1 along the dimensions that it only repeats over.
func compact(b *graph.Builder, n *graph.Node, repeats graph.Axes) *graph.Node {
	l := graph.RowMajor(n.Shape)
	for d := range n.Shape {
		if repeats.Has(d) {
			l = l.Narrow(d, 0, 1)
		}
	}
	return b.View(n, l)
}

// repeats returns the dimensions along which n is seen to be the same.
func repeats(n *graph.Node) graph.Axes {
	switch {
	case isSplat(n):
		return graph.AllAxes(n.Rank())
	case n.Op == graph.View:
		return n.Layout().Broadcasts()
	}
	return 0
}
