package passes

import "github.com/gocompile/gocompile/graph"

// accumulateEarly adds a unit's reduced gradients to those of earlier micro-batches just before the next
// unit's reduction, when they are waited for anyway. Left until the end of the backward pass, the sums
// would need room for three copies of all the gradients.
//
//	%a = reduce_scatter %da            %a = reduce_scatter %da
//	%b = reduce_scatter %db      →     %sum = add %earlier %a
//	%sum = add %earlier %a             %b = reduce_scatter %db
func accumulateEarly(g *graph.Graph) *graph.Graph {
	followers := map[int][]*graph.Node{}
	next := map[*graph.Node]*graph.Node{}
	var last *graph.Node
	for id, live := range g.Live() {
		switch n := g.Nodes[id]; {
		case !live:
		case n.Op == graph.ReduceScatter:
			next[last], last = n, n
		case n.Op == graph.Add:
			term := n.Args[1]
			for term.Op == graph.View || term.Op == graph.Result {
				term = term.Args[0]
			}
			if later := next[term]; later != nil && n.Args[0].ID < term.ID {
				followers[later.ID-1] = append(followers[later.ID-1], n)
			}
		}
	}
	if len(followers) == 0 {
		return g
	}
	return hoist(g, followers, nil)
}
