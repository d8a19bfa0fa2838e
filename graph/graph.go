// Package graph is the compiler's first IR: a list of tensor operations in single-assignment form,
// with one table of operations, a verifier, differentiation, a printer and its parser. It is the
// compiler's own, and not part of the users' API.
//
// A value has a dtype and a shape but no address: its elements are in row-major order by convention,
// and [View] reads them in another. Writes in place do not exist here. They are new values, and
// [Graph.Writes] says which of those replace an input when the graph has run.
package graph

import (
	"fmt"
	"slices"
)

// Graph is a function from input tensors and run-time numbers to outputs and writes.
type Graph struct {
	Nodes   []*Node // operands come first, effects are in program order, and Nodes[i].ID == i
	Outputs []*Node
	Writes  []Write
}

// Write replaces the elements of an input, once every check has passed.
type Write struct {
	Input int
	Value *Node
}

// Node is an operation and the value that it makes.
type Node struct {
	ID int
	Op Op
	// Backward is set on what differentiation has added, and on what passes have made of that. Only choices of
	// speed and memory, and of the order in which gradients are summed, go by it, so the text form leaves it out.
	Backward bool
	Type
	Args []*Node
	Attr
	// Region is the recompute tag. It is r > 0 inside the r-th checkpointed region, -r on the copy of
	// that region which the backward pass computes, and otherwise 0. No pass merges across tags. Weights
	// that are freed after the forward pass are gathered in a region of their own.
	Region int
	Pos    *Pos // the user's line, or nil
}

// Attr holds what an operation takes beside its operands. Its definition says which fields those are.
type Attr struct {
	Index   int
	Axes    Axes
	Strides []int // of a layout, or the words of a [Window]
	Offset  int   // in elements or rows
	Value   Bits
	Text    string
	Sub     *Graph
	Flags   Flags
	Among   RankGroup
}

// fields is a set of the fields of an Attr.
type fields uint8

const (
	anIndex fields = 1 << iota
	someAxes
	aLayout
	aValue
	aText
	aSub
	someFlags
	someRanks
)

func (a *Attr) fields() (set fields) {
	for i, isSet := range [...]bool{a.Index != 0, a.Axes != 0, len(a.Strides) > 0 || a.Offset != 0, a.Value != 0, a.Text != "", a.Sub != nil, a.Flags != 0, a.Among.Size != 0} {
		if isSet {
			set |= 1 << i
		}
	}
	return set
}

// Type is the dtype and shape of a value. Shapes are shared, and never changed.
type Type struct {
	DType DType
	Shape []int
}

// Pos is a line of the user's source.
type Pos struct {
	File string
	Line int
}

func (p *Pos) String() string {
	if p == nil {
		return "an unknown line"
	}
	return fmt.Sprintf("%s:%d", p.File, p.Line)
}

// Axes is a set of dimensions.
type Axes uint64

// MaxRank is the most dimensions that a tensor can have.
const MaxRank = 32

// Axis returns the set that holds dimension d alone.
func Axis(d int) Axes { return 1 << d }

// AllAxes returns the set of all dimensions of a value of the given rank.
func AllAxes(rank int) Axes { return 1<<rank - 1 }

// Has reports whether dimension d is in the set.
func (a Axes) Has(d int) bool { return a&Axis(d) != 0 }

// Len returns the number of elements.
func (t Type) Len() int { return Len(t.Shape) }

// Rank returns the number of dimensions.
func (t Type) Rank() int { return len(t.Shape) }

// Bytes returns the size of the value in memory.
func (t Type) Bytes() int { return t.Len() * t.DType.Size() }

// Is reports whether t and u are the same type.
func (t Type) Is(u Type) bool { return t.DType == u.DType && slices.Equal(t.Shape, u.Shape) }

// Layout returns how a View reads its operand, or how an Update writes its base.
func (n *Node) Layout() Layout {
	if n.Op == Update {
		return Layout{n.Args[1].Shape, n.Strides, n.Offset}
	}
	return Layout{n.Shape, n.Strides, n.Offset}
}

// IsReshape reports whether n is a View of all its operand's elements, in their order.
func (n *Node) IsReshape() bool { return n.Op == View && n.Layout().Covers(n.Args[0].Len()) }

// IsTransposed reports whether n is a View of matrices whose columns are contiguous.
func (n *Node) IsTransposed() bool {
	last := n.Rank() - 1
	return n.Op == View && last > 0 && n.Strides[last-1] == 1 && n.Strides[last] > 1
}

// Unshaped returns the value of which n is a reshape, or else n.
func (n *Node) Unshaped() *Node {
	for n.IsReshape() {
		n = n.Args[0]
	}
	return n
}

// Behind follows a walk over n's elements through views and copies, for as long as it stays affine.
func (n *Node) Behind(walk Layout) (*Node, Layout) {
	for ; n.Op == View || n.Op == Detach || n.Op == Cast && n.DType == n.Args[0].DType; n = n.Args[0] {
		if n.Op == View {
			through, ok := walk.Through(n.Layout())
			if !ok {
				break
			}
			walk = through
		}
	}
	return n, walk
}

// OneInteger reports whether a walk over n finds the same element of one value everywhere, at most converted
// between integers, and returns that value and the element's position.
func (n *Node) OneInteger(walk Layout) (source *Node, position int, ok bool) {
	for n, walk = n.Behind(walk); n.Op == Cast && n.DType.IsInt(); {
		n, walk = n.Args[0].Behind(walk)
	}
	return n, walk.Offset, n.DType.IsInt() && (n.Op == Const || !slices.ContainsFunc(walk.Strides, func(stride int) bool { return stride != 0 }))
}

// Infer applies the operation's shape rule, and sets the node's type.
func (n *Node) Infer() error {
	def := &table[n.Op]
	if len(n.Args) < def.arity || len(n.Args) > def.arity && !def.variadic {
		return fmt.Errorf("%d operands, where it takes %d", len(n.Args), def.arity)
	}
	t, err := def.infer(n)
	if err == nil {
		n.Type = t
	}
	return err
}

// Results returns the types of a tuple's elements, or nil if n is not one.
func (n *Node) Results() []Type {
	if results := table[n.Op].results; results != nil {
		return results(n)
	}
	return nil
}

// Types returns those of a tuple's elements, or else that of n's value if it has one.
func (n *Node) Types() []Type {
	if Valid(n.DType) {
		return []Type{n.Type}
	}
	return n.Results()
}

// MustRun reports whether n runs even if nothing uses it. A backward pass's copy of a collective need not.
func (n *Node) MustRun() bool {
	if n.Op.IsCollective() && n.Region < 0 {
		return n.Flags&RegatherAlways != 0
	}
	return n.Op.IsEffect()
}

// Roots returns the outputs, and then the values that are written.
func (g *Graph) Roots() []*Node {
	roots := slices.Clone(g.Outputs)
	for _, w := range g.Writes {
		roots = append(roots, w.Value)
	}
	return roots
}

// Live reports, by ID, which nodes an output, a write or an effect depends on.
func (g *Graph) Live() []bool {
	live := make([]bool, len(g.Nodes))
	for _, n := range g.Roots() {
		live[n.ID] = true
	}
	for _, n := range slices.Backward(g.Nodes) {
		if live[n.ID] = live[n.ID] || n.MustRun(); live[n.ID] {
			for _, arg := range n.Args {
				live[arg.ID] = true
			}
		}
	}
	return live
}

// LiveNodes returns the nodes that are live, in order.
func (g *Graph) LiveNodes() []*Node {
	live := g.Live()
	return slices.DeleteFunc(slices.Clone(g.Nodes), func(n *Node) bool { return !live[n.ID] })
}

// Uses counts, by ID, the live operands, outputs and writes that each node is.
func (g *Graph) Uses() []int {
	uses := make([]int, len(g.Nodes))
	for _, n := range g.LiveNodes() {
		for _, arg := range n.Args {
			uses[arg.ID]++
		}
	}
	for _, n := range g.Roots() {
		uses[n.ID]++
	}
	return uses
}
