package graph

import "fmt"

// This file defines the operations that direct differentiation, and tuples.

func init() {
	// A variable's Index tells the tracer whose gradient it is.
	table[Variable] = definition{
		name: "variable", arity: 1, takes: anIndex, identity: true, infer: alike(floats), cheap: true,
		// A leaf that is made within a map ends with it.
		batch: func(b batcher, _ *Node) *Node { return b.Apply(Detach, b.args[0]) },
	}
	table[Detach] = definition{name: "detach", arity: 1, identity: true, infer: alike(Valid), cheap: true}
	table[Attach] = definition{
		name: "attach", arity: 2, identity: true, infer: alike(floats), cheap: true,
		gradient: func(_ *Builder, _, g *Node) []*Node { return []*Node{nil, g} },
	}

	toFirst := func(_ *Builder, _, g *Node) []*Node { return []*Node{g} }
	table[Depend] = definition{
		name: "depend", arity: 2, identity: true, cheap: true, gradient: toFirst,
		infer: func(n *Node) (Type, error) { return sameType(floats, n.Args[:1]) },
	}
	// No pass looks through a tap, or merges two with different indices, until gradients have been taken.
	table[Tap] = definition{name: "tap", arity: 1, takes: anIndex, identity: true, infer: alike(floats), cheap: true, gradient: toFirst}

	table[Gradient] = definition{
		name: "gradient", arity: 2, takes: someFlags, narrow: true, variadic: true,
		infer: func(n *Node) (Type, error) {
			_, err := sameType(floats, n.Args[:2])
			return Type{}, err
		},
		results: func(n *Node) []Type { return typesOf(n.Args[2:]) },
	}

	// An operand of call may have any shape with as many elements as the input that it is bound to.
	table[Call] = definition{
		name: "call", takes: anIndex | aSub | someFlags, variadic: true,
		infer:   func(n *Node) (Type, error) { return Type{}, need(n.Sub != nil, "no graph to call") },
		results: func(n *Node) []Type { return typesOf(n.Sub.Outputs) },
	}

	table[Result] = definition{name: "result", arity: 1, takes: anIndex, moves: true, infer: func(n *Node) (Type, error) {
		// These two tuples can have hundreds of elements, and are taken apart on every call.
		switch tuple := n.Args[0]; {
		case n.Index < 0:
		case tuple.Op == Gradient && 2+n.Index < len(tuple.Args):
			return tuple.Args[2+n.Index].Type, nil
		case tuple.Op == Call && n.Index < len(tuple.Sub.Outputs):
			return tuple.Sub.Outputs[n.Index].Type, nil
		case n.Index < len(tuple.Results()):
			return tuple.Results()[n.Index], nil
		}
		return Type{}, fmt.Errorf("%s has no element %d", n.Args[0].Op, n.Index)
	}}
	table[Result].batch = func(b batcher, n *Node) *Node { return b.Result(b.args[0], n.Index) }
}

func typesOf(nodes []*Node) []Type {
	types := make([]Type, len(nodes))
	for i, n := range nodes {
		types[i] = n.Type
	}
	return types
}
