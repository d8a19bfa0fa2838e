package passes

import (
	"slices"

	"github.com/gocompile/gocompile/graph"
)

// prefetch starts each gather one block early, so that it runs while the block before it computes.
//
//	%a = all_gather %w0              %a = all_gather %w0
//	%x = block %a              →     %b = all_gather %w1
//	%b = all_gather %w1              %x = block %a
//
// Ranks whose graphs end at different breaks must still agree on the order of their collectives. So a
// gather moves no further than to the one before it, but for within a backward pass, which no break
// can cut: there it also passes the reductions since the last gather.
//
// From here on, a backward pass's gather stays. A later pass could drop its uses for a reason that is
// one rank's alone, such as an empty batch.
func prefetch(g *graph.Graph) *graph.Graph {
	followers := map[*graph.Node]*graph.Node{} // the gather that moves up to each collective's old place
	var previous, gather *graph.Node
	for id, live := range g.Live() {
		n := g.Nodes[id]
		if !live || !n.Op.IsCollective() {
			continue
		}
		if n.Op == graph.AllGather {
			if n.Region < 0 && gather != nil && gather.Region < 0 {
				previous = gather
			}
			if previous != nil && followsFrom(n.Args, previous) {
				followers[previous] = n
			}
			gather = n
		} else if n.Op != graph.ReduceScatter {
			gather = nil
		}
		previous = n
	}

	b := graph.Builder{}
	copies := make([]*graph.Node, len(g.Nodes))
	var place func(n *graph.Node) *graph.Node
	place = func(n *graph.Node) *graph.Node {
		if copies[n.ID] == nil {
			moved := *n
			moved.Args = make([]*graph.Node, len(n.Args))
			for i, arg := range n.Args {
				moved.Args[i] = place(arg)
			}
			if n.Op == graph.AllGather && n.Region < 0 && graph.Regather(n.Offset) == graph.RegatherIfNeeded {
				moved.Offset = int(graph.RegatherAlways)
			}
			b.Pos, b.Region = n.Pos, n.Region
			copies[n.ID] = b.Emit(moved)
		}
		return copies[n.ID]
	}
	for id, live := range g.Live() {
		if n := g.Nodes[id]; live {
			if place(n); followers[n] != nil {
				place(followers[n])
			}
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

// followsFrom reports whether values are cheaply made of inputs, and of what is known before a node.
func followsFrom(values []*graph.Node, before *graph.Node) bool {
	seen := map[*graph.Node]bool{}
	var isLate func(n *graph.Node) bool
	isLate = func(n *graph.Node) bool {
		if n.ID < before.ID || n.Op == graph.Input || seen[n] {
			return false
		}
		seen[n] = true
		return !n.Op.IsCheap() && n.Op != graph.Concat || slices.ContainsFunc(n.Args, isLate)
	}
	return !slices.ContainsFunc(values, isLate)
}
