package passes

import "github.com/gocompile/gocompile/graph"

// decompose expands the composites that have no gradient rule, so that their parts are differentiated.
//
//	%5 = flex_attention %q %k %v %scale %mask    →    %5 = attention %q %k %v %scale %mask
//	                                                  %6 = result %5
func decompose(g *graph.Graph) *graph.Graph {
	return graph.Rewrite(g, func(r *graph.Rewriter, old *graph.Node) *graph.Node {
		if old.Op.IsComposite() && !old.Op.HasGradient() {
			return r.Expand(r.Moved(old))
		}
		return r.Copy(old)
	})
}

// expand leaves core operations and convolutions alone. It decomposes the remaining composites, and drops
// the nodes that only directed differentiation.
//
//	%1 = variable %0          %1 = sigmoid %0
//	%2 = silu %1         →    %2 = mul %0 %1
func expand(g *graph.Graph) *graph.Graph {
	return graph.Rewrite(g, func(r *graph.Rewriter, old *graph.Node) *graph.Node {
		switch {
		case old.Op.IsComposite() && !old.Op.IsConvolution():
			return r.Expand(r.Moved(old))
		case old.Op == graph.Unshard:
			return r.SetResults(old, r.Args(old))
		case isIdentity(old):
			return r.New(old.Args[0])
		}
		return r.Copy(old)
	})
}

// isIdentity reports whether n has the value of its first operand.
func isIdentity(n *graph.Node) bool {
	return n.Op.IsIdentity() || n.Op == graph.Cast && n.DType == n.Args[0].DType
}
