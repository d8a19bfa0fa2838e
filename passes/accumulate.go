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
	followers := map[*graph.Node][]*graph.Node{}
	beforeNext := map[*graph.Node]*graph.Node{} // by reduction: the node before the next one
	var last *graph.Node
	nodes := g.LiveNodes()
	for i, n := range nodes {
		switch n.Op {
		case graph.ReduceScatter:
			beforeNext[last], last = nodes[i-1], n
		case graph.Add:
			term := n.Args[1]
			for term.Op == graph.View || term.Op == graph.Result {
				term = term.Args[0]
			}
			if at := beforeNext[term]; at != nil && n.Args[0].ID < term.ID {
				followers[at] = append(followers[at], n)
			}
		}
	}
	return hoist(g, followers, (*graph.Rewriter).Copy)
}
