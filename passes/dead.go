package passes

import "github.com/gocompile/gocompile/graph"

// removeDead drops what no output, write or check depends on. Every rewrite skips such nodes, so this
// only removes those that the last one left behind.
//
//	%1 = exp %0
//	%2 = neg %0     →    %1 = neg %0
//	output %2            output %1
func removeDead(g *graph.Graph) *graph.Graph { return graph.Rewrite(g, (*graph.Rewriter).Copy) }
