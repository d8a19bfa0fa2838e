package passes

import "github.com/gocompile/gocompile/graph"

// inline replaces each call with the body of the graph that it calls. Calls are the backward passes
// of earlier recordings.
//
//	%1 = call %0 { output neg(input) }    →    %1 = neg %0
//	%2 = result %1
func inline(g *graph.Graph) *graph.Graph {
	return rewrite(g, rule{"(call)", func(m *match) *graph.Node {
		return setGradients(m.Rewriter, m.old, m.Inline(m.old.Sub, m.Args(m.old)))
	}})
}
