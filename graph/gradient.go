package graph

import "fmt"

// passesGradient reports whether a gradient can flow through n, to some operand.
func (n *Node) passesGradient() bool {
	return n.Op == Attention || n.DType.IsFloat() && n.Op != Detach
}

// GradientArgs returns the operands to which n's gradient can flow. A variable is where it ends.
func (n *Node) GradientArgs() []*Node {
	switch {
	case !n.passesGradient() || n.Op == Variable:
		return nil
	case n.Op == Attach:
		return n.Args[1:]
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

	pos, region := b.Pos, b.Region
	b.Region = 0
	cotangents := make([]cotangent, len(forward))
	for i, y := range ys {
		if wanted[y.ID] {
			cotangents[y.ID].add(b, seeds[i])
		}
	}
	again := recomputation{}
	for id := len(forward) - 1; id >= 0; id-- {
		n := forward[id]
		if cotangents[id].isEmpty() || len(n.GradientArgs()) == 0 {
			continue
		}
		b.Pos = n.Pos
		g := cotangents[id].total(b, n.Type)
		switch {
		case n.Op == View:
			cotangents[n.Args[0].ID].addView(b, n, g)
		case n.Op == Result && n.Index == 0:
			cotangents[n.Args[0].ID].add(b, g)
		case !n.Op.HasGradient():
			panic(fmt.Sprintf("gocompile: internal error: %s has no gradient", n.Op))
		default:
			for i, grad := range table[n.Op].gradient(b, again.of(b, n), g) {
				if grad != nil && wanted[n.Args[i].ID] {
					cotangents[n.Args[i].ID].add(b, grad)
				}
			}
		}
	}

	grads := make([]*Node, len(variables))
	for i, v := range variables {
		b.Pos = v.Pos
		grads[i] = cotangents[v.ID].total(b, v.Type)
	}
	b.Pos, b.Region = pos, region
	return grads
}

// recomputation holds the backward pass's own copies of the nodes in checkpointed regions.
type recomputation map[*Node]*Node

// of returns the value of n that the backward pass should use.
func (copies recomputation) of(b *Builder, n *Node) *Node {
	if n.Region <= 0 || n.Op == Input || n.Op == Variable {
		return n
	}
	if again, ok := copies[n]; ok {
		return again
	}
	args := make([]*Node, len(n.Args))
	for i, arg := range n.Args {
		if args[i] = arg; arg.Region == n.Region {
			args[i] = copies.of(b, arg)
		}
	}
	pos := b.Pos
	b.Pos, b.Region = n.Pos, -n.Region
	copies[n] = b.Emit(Node{Op: n.Op, Type: n.Type, Args: args, Attr: n.Attr})
	b.Pos, b.Region = pos, 0
	return copies[n]
}
