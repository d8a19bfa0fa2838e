package passes

import "github.com/gocompile/gocompile/graph"

// hoist moves nodes up, each with the operands that it lacks there, to follow the node with some ID.
// Edit, if set, may change the attributes of every node.
func hoist(g *graph.Graph, followers map[int][]*graph.Node, edit func(*graph.Node)) *graph.Graph {
	var b graph.Builder
	copies := make([]*graph.Node, len(g.Nodes))
	var place func(n *graph.Node) *graph.Node
	place = func(n *graph.Node) *graph.Node {
		if copies[n.ID] == nil {
			moved := *n
			moved.Args = make([]*graph.Node, len(n.Args))
			for i, arg := range n.Args {
				moved.Args[i] = place(arg)
			}
			if b.Pos, b.Region = n.Pos, n.Region; edit != nil {
				edit(&moved)
			}
			copies[n.ID] = b.Emit(moved)
		}
		return copies[n.ID]
	}
	for id, live := range g.Live() {
		if live {
			place(g.Nodes[id])
		}
		for _, n := range followers[id] {
			place(n)
		}
	}
	for _, n := range g.Outputs {
		b.Graph.Outputs = append(b.Graph.Outputs, place(n))
	}
	for _, w := range g.Writes {
		b.Graph.Writes = append(b.Graph.Writes, graph.Write{Input: w.Input, Value: place(w.Value)})
	}
	return &b.Graph
}
