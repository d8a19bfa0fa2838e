package passes

import "github.com/gocompile/gocompile/graph"

// hoist moves nodes up, each with the operands that it lacks there, to follow another. It applies rule to all.
func hoist(g *graph.Graph, followers map[*graph.Node][]*graph.Node, rule graph.Rule) *graph.Graph {
	var order []*graph.Node
	for _, n := range g.LiveNodes() {
		order = append(append(order, n), followers[n]...)
	}
	return graph.Reorder(g, order, rule)
}
