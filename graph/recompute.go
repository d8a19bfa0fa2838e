package graph

import "slices"

// recomputation holds the backward pass's own copies of forward values. Those are the nodes of
// checkpointed regions, and the weights of a gather that has a recompute tag. What is cheaply made of
// such weights alone, like a transposition or a conversion, is as large as they are, and goes with them.
type recomputation struct {
	copies     map[*Node]*Node
	regathered []int // by ID: the tag of the gather that a value goes with, or 0
}

func newRecomputation(forward []*Node) recomputation {
	tags := make([]int, len(forward))
	isSmall := func(n *Node) bool {
		return n.Op == Const || n.Op == Scalar || n.Len() == 1 || n.Op == View && n.Layout().Broadcasts() != 0
	}
	for id, n := range forward {
		switch {
		case n.Op == AllGather:
			tags[id] = max(n.Region, 0)
		case n.Op == Result:
			tags[id] = tags[n.standsFor().ID]
		case n.Op.IsCheap() && n.Op != Variable || n.Op == Concat:
			if !slices.ContainsFunc(n.Args, func(arg *Node) bool { return tags[arg.ID] == 0 && !isSmall(arg) }) {
				tags[id] = anyTag(tags, n.Args)
			}
		}
	}
	return recomputation{map[*Node]*Node{}, tags}
}

// standsFor returns the node that the Result n has its value from.
func (n *Node) standsFor() *Node {
	if tuple := n.Args[0]; tuple.Op == Unshard {
		return tuple.Args[n.Index]
	}
	return n.Args[0]
}

func anyTag(tags []int, nodes []*Node) (tag int) {
	for _, n := range nodes {
		tag = max(tag, tags[n.ID])
	}
	return tag
}

// of returns the value of n that the backward pass should use. If n merely uses regathered weights,
// that is a copy for the sake of its operands, which is dead unless a gradient rule reads its result.
func (r recomputation) of(b *Builder, n *Node) *Node {
	tag := n.Region
	if tag <= 0 {
		tag = max(r.regathered[n.ID], anyTag(r.regathered, n.Args))
	}
	switch again, done := r.copies[n]; {
	case tag <= 0 || n.Op == Input || n.Op == Variable || n.Op == Tap:
		return n
	case done:
		return again
	case n.Op == Result && n.Args[0].Op == Unshard:
		return r.operand(b, n.standsFor(), n)
	}
	args := make([]*Node, len(n.Args))
	for i, arg := range n.Args {
		args[i] = r.operand(b, arg, n)
	}
	pos := b.Pos
	b.Pos, b.Region = n.Pos, -tag
	r.copies[n] = b.Emit(Node{Op: n.Op, Type: n.Type, Args: args, Attr: n.Attr})
	b.Pos, b.Region = pos, 0
	return r.copies[n]
}

// operand returns the value of arg that the copy of user should have.
func (r recomputation) operand(b *Builder, arg, user *Node) *Node {
	if user.Region > 0 && arg.Region == user.Region || r.regathered[arg.ID] > 0 {
		return r.of(b, arg)
	}
	return arg
}
