package graph

import "fmt"

// passesGradient reports whether a gradient can flow through n, to some operand.
func (n *Node) passesGradient() bool {
	return n.Op == Attention || table[n.Op].gradients != nil || n.DType.IsFloat() && n.Op != Detach
}

// GradientArgs returns the operands to which n's gradient can flow. A variable is where it ends.
func (n *Node) GradientArgs() []*Node {
	switch {
	case !n.passesGradient() || n.Op == Variable:
		return nil
	case n.Op == Attach:
		return n.Args[1:]
	case n.Op == Unshard:
		_, shards := n.unsharded()
		return shards
	}
	return n.Args
}

// Gradients appends the reverse-mode derivative of Σ ys[i]·seeds[i], and returns its value for each
// of the variables, or nil for one that no gradient reaches.
func (b *Builder) Gradients(ys, seeds, variables []*Node) []*Node {
	forward := b.Graph.Nodes
	wanted := make([]bool, len(forward)) // depends on a variable
	for _, v := range variables {
		wanted[v.ID] = true
	}
	for _, n := range forward {
		for _, arg := range n.GradientArgs() {
			wanted[n.ID] = wanted[n.ID] || wanted[arg.ID]
		}
	}

	pos, region, backward := b.Pos, b.Region, b.Backward
	b.Region, b.Backward = 0, true
	cotangents := make([]cotangent, len(forward))
	for i, y := range ys {
		if wanted[y.ID] {
			cotangents[y.ID].add(b, seeds[i])
		}
	}
	again, elements := newRecomputation(forward), elementGradients{}
	send := func(n *Node, grads []*Node) {
		for i, grad := range grads {
			if grad != nil && wanted[n.Args[i].ID] {
				cotangents[n.Args[i].ID].add(b, grad)
			}
		}
	}
	for id := len(forward) - 1; id >= 0; id-- {
		n := forward[id]
		if cotangents[id].isEmpty() && elements[n] == nil || len(n.GradientArgs()) == 0 {
			continue
		}
		b.Pos = n.Pos
		g := cotangents[id].total(b, n.Type)
		switch {
		case n.Op == View:
			cotangents[n.Args[0].ID].addView(b, n, g)
		case elements[n] != nil:
			send(n, table[n.Op].gradients(b, again.of(b, n), elements.of(b, n)))
		case n.Op == Result && table[n.Args[0].Op].gradients != nil:
			elements.add(b, n, g)
		case n.Op == Result && n.Index == 0:
			cotangents[n.Args[0].ID].add(b, g)
		case !n.Op.HasGradient():
			panic(fmt.Sprintf("gocompile: internal error: %s has no gradient", n.Op))
		default:
			send(n, table[n.Op].gradient(b, again.of(b, n), g))
		}
	}

	grads := make([]*Node, len(variables))
	for i, v := range variables {
		b.Pos = v.Pos
		grads[i] = cotangents[v.ID].total(b, v.Type)
	}
	b.Pos, b.Region, b.Backward = pos, region, backward
	return grads
}

// elementGradients holds those of the tuples that have a [tupleRule].
type elementGradients map[*Node][]*Node

func (e elementGradients) add(b *Builder, result, g *Node) {
	tuple := result.Args[0]
	if e[tuple] == nil {
		e[tuple] = make([]*Node, len(tuple.Args))
	}
	if sum := e[tuple][result.Index]; sum != nil {
		g = b.Add(sum, g)
	}
	e[tuple][result.Index] = g
}

// of returns the gradients of a tuple's elements, with zeros for the floats that none has reached.
func (e elementGradients) of(b *Builder, tuple *Node) []*Node {
	types := tuple.Results()
	gs := e[tuple][:len(types)]
	for i, t := range types {
		if gs[i] == nil && t.DType.IsFloat() {
			gs[i] = b.Const(t, 0)
		}
	}
	return gs
}
