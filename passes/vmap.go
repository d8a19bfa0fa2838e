package passes

import (
	"slices"

	"github.com/gocompile/gocompile/graph"
)

// vmap turns each map's operations on one sample into operations on all. Maps and gradients expand from
// the inside out, so a gradient within a map is each sample's own, and one around it sees no map.
//
//	%i = sample_index %iota                  %1 = matmul f32[8,4] %x %w
//	%1 = sample f32[1,3] %x %i        →      %2 = view f32[8,1,4] %1
//	%2 = matmul f32[1,4] %1 %w
//	%3 = stack f32[8,1,4] %2 %i
func vmap(g *graph.Graph) *graph.Graph {
	for index := innermostMap(g); index != nil; index = innermostMap(g) {
		g = differentiate(batch(unfuse(g, index.Index), index.Index, index.Args[0].Len()))
	}
	return g
}

// innermostMap returns the sample_index of a map that has no gradient and no map's result in it, or nil.
func innermostMap(g *graph.Graph) (index *graph.Node) {
	for _, n := range g.LiveNodes() {
		switch n.Op {
		case graph.Stack:
			return n.Args[1]
		case graph.SampleIndex:
			index = n // it only checks
		}
	}
	return index
}

// mappedBy marks, by ID, the nodes that differ among a map's samples.
func mappedBy(g *graph.Graph, id int) []bool {
	mapped := make([]bool, len(g.Nodes))
	for _, n := range g.Nodes {
		mapped[n.ID] = n.Op == graph.SampleIndex && n.Index == id ||
			n.Op != graph.Stack && slices.ContainsFunc(n.Args, func(arg *graph.Node) bool { return mapped[arg.ID] })
	}
	return mapped
}

// unfuse spells out the operations of a map that have no batching rule of their own.
func unfuse(g *graph.Graph, id int) *graph.Graph {
	mapped := mappedBy(g, id)
	return graph.Rewrite(g, func(r *graph.Rewriter, old *graph.Node) *graph.Node {
		if !mapped[old.ID] || old.Op.HasBatchRule() {
			return r.Copy(old)
		}
		results := r.Unfuse(r.Moved(old))
		if results == nil {
			results = r.Refuse("VMap: "+old.Op.String()+" cannot be mapped", old.Types())
		}
		if graph.Valid(old.DType) {
			return results[0]
		}
		return r.SetResults(old, results)
	})
}

func batch(g *graph.Graph, id, size int) *graph.Graph {
	mapped := mappedBy(g, id)
	return graph.Rewrite(g, func(r *graph.Rewriter, old *graph.Node) *graph.Node {
		switch {
		case old.Op == graph.Stack && mapped[old.Args[1].ID]:
			return r.Broadcast(r.New(old.Args[0]), old.Shape)
		case !mapped[old.ID]:
			return r.Copy(old)
		}
		differs := make([]bool, len(old.Args))
		for i, arg := range old.Args {
			differs[i] = mapped[arg.ID]
		}
		return r.Batch(old, size, r.Args(old), differs)
	})
}
