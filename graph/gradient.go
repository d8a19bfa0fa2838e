package graph

import "slices"

// passesGradient reports whether a gradient can flow through n, to some operand.
func (n *Node) passesGradient() bool {
	switch n.Op {
	case Detach, AllMax:
		return false
	case Gradient, Call:
		return n.Flags == Differentiable
	}
	return n.DType.IsFloat() || table[n.Op].results != nil
}

// GradientArgs returns the operands to which n's gradient can flow. A variable is where it ends.
func (n *Node) GradientArgs() []*Node {
	switch {
	case !n.passesGradient() || n.Op == Variable:
		return nil
	case n.Op == Attach:
		return n.Args[1:]
	case n.Op == Depend:
		return n.Args[:1]
	case n.Op == Unshard:
		_, shards := n.unsharded()
		return shards
	}
	return n.Args
}

// History returns the operands that a backward pass through n reaches, if only with a gradient of zero.
func (n *Node) History() []*Node {
	if n.Op == Depend {
		return n.Args
	}
	return n.GradientArgs()
}

// Spread marks, by ID, every node that some operands lead to from those that are marked.
func Spread(nodes []*Node, marks []bool, operands func(*Node) []*Node) {
	for id := len(marks) - 1; id >= 0; id-- {
		if marks[id] {
			for _, arg := range operands(nodes[id]) {
				marks[arg.ID] = true
			}
		}
	}
}

// Unattached returns the node that gets all of n's gradient, and under which a tensor that now has the
// value n was used before it was written with the tape off.
func (n *Node) Unattached() *Node {
	for n.Op == Attach {
		n = n.Args[1]
	}
	return n
}

// Gradients appends the reverse-mode derivative of Σ ys[i]·seeds[i], and returns its value for each
// of the variables, which may be any floats, or nil for one that no gradient reaches. If it has to pass an
// operation that has no rule, the graph fails when it runs.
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
			send(n, b.noGradient(n, n.Op.String()))
		case n.Op.IsProduct() && len(n.Amaxes()) > 0:
			send(n, b.noGradient(n, "the gradient of a float8 product"))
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

// noGradient stands in for a rule that n lacks.
func (b *Builder) noGradient(n *Node, what string) []*Node {
	b.Refuse(what+" cannot be differentiated", nil)
	grads := make([]*Node, len(n.Args))
	for i, arg := range n.Args {
		if arg.DType.IsFloat() {
			grads[i] = b.Const(arg.Type, 0)
		}
	}
	return grads
}

// partials returns the gradient of Σ f(args)·seeds for each of the floats among args, as if none depended on another.
func (b *Builder) partials(args, seeds []*Node, f func(args []*Node) []*Node) []*Node {
	args = slices.Clone(args)
	var own []*Node
	for i, arg := range args {
		if arg.DType.IsFloat() {
			args[i] = b.Emit(Node{Op: Cast, Type: arg.Type, Args: []*Node{arg}})
			own = append(own, args[i])
		}
	}
	var ys, nonzero []*Node
	for i, y := range f(args) {
		if seeds[i].Op != Const || seeds[i].Value != 0 {
			ys, nonzero = append(ys, y), append(nonzero, seeds[i])
		}
	}
	found, grads := b.Gradients(ys, nonzero, own), make([]*Node, len(args))
	for i, arg := range args {
		if arg.DType.IsFloat() {
			if grads[i], found = found[0], found[1:]; grads[i] == nil && len(ys) == 0 {
				grads[i] = b.Const(arg.Type, 0)
			}
		}
	}
	return grads
}

// throughUnfused is the rule of a fused gradient, which expands when it is differentiated.
func throughUnfused(b *Builder, n *Node, gs []*Node) []*Node {
	return b.partials(n.Args, gs, func(args []*Node) []*Node { return b.Unfuse(&Node{Op: n.Op, Args: args, Attr: n.Attr}) })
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
