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
// can cut: there it also passes the reductions since the last gather. And it passes the routing of rows to
// experts, around which all ranks break alike.
//
// From here on, what a backward pass repeats of these stays. A later pass could drop its uses for a reason that is
// one rank's alone, such as an empty batch.
func prefetch(g *graph.Graph) *graph.Graph {
	followers := map[*graph.Node][]*graph.Node{}
	var previous, gather *graph.Node
	for _, n := range g.LiveNodes() {
		if !n.Op.IsCollective() || n.Flags&graph.Routing != 0 {
			continue
		}
		if n.Op == graph.AllGather {
			if n.Region < 0 && gather != nil && gather.Region < 0 {
				previous = gather
			}
			if previous != nil && followsFrom(n.Args, previous) {
				followers[previous] = []*graph.Node{n}
			}
			gather = n
		} else if n.Op != graph.ReduceScatter && n.Among.Size == 0 { // a sum over replicas is of gradients too
			gather = nil
		}
		previous = n
	}
	return hoist(g, followers, func(r *graph.Rewriter, old *graph.Node) *graph.Node {
		n := r.Copy(old)
		if n.Region < 0 && (n.Op == graph.AllGather && n.Flags == graph.RegatherIfNeeded || n.Op == graph.AllToAll) {
			n.Flags |= graph.RegatherAlways
		}
		return n
	})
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
