package passes

import "github.com/gocompile/gocompile/graph"

// inline replaces each call with the body of the graph that it calls. Calls are the backward passes
// of earlier recordings.
//
//	%1 = call %0 { output neg(input) }    →    %1 = neg %0
//	%2 = result %1
func inline(g *graph.Graph) *graph.Graph {
	return graph.Rewrite(g, func(r *graph.Rewriter, old *graph.Node) *graph.Node {
		if old.Op != graph.Call {
			return r.Copy(old)
		}
		r.SetResults(old, detached(r, r.Inline(old.Sub, r.Args(old))))
		return nil
	})
}
