package blame

import (
	"slices"

	"github.com/gocompile/gocompile/graph"
)

// FindNaN returns the first operation of a recorded graph that makes a NaN from operands that have
// none, or nil. A NaN counts only if it reaches a result: gradient rules make some, and mask them.
func FindNaN(recorded Case) (_ *Operation, err error) {
	defer catch(&err)
	known := phases{}
	c := recorded.with(known.prepare(recorded.Graph, plainly()))
	values, err := c.values()
	if err != nil {
		return nil, err
	}
	hasNaN := make([]bool, len(c.Graph.Nodes))
	carries := func(n *graph.Node) bool { return hasNaN[n.ID] }
	for id, n := range c.Graph.Nodes {
		switch {
		case n.Op == graph.Input:
			hasNaN[id] = c.Inputs[n.Index].HasNaN()
		case graph.Valid(n.DType):
			hasNaN[id] = values[n].HasNaN()
		default: // a tuple stands for its operands
			hasNaN[id] = slices.ContainsFunc(n.Args, carries)
		}
	}

	reaches := make([]bool, len(c.Graph.Nodes))
	for _, n := range results(c.Graph) {
		reaches[n.ID] = true
	}
	var first *Operation
	for _, n := range slices.Backward(c.Graph.Nodes) {
		if !reaches[n.ID] || !carries(n) {
			continue
		}
		if n.Op != graph.Input && !slices.ContainsFunc(n.Args, carries) {
			first = known.operation(n)
		}
		for _, arg := range n.Args {
			reaches[arg.ID] = true
		}
	}
	return first, nil
}
