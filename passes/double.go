package passes

import (
	"slices"

	"github.com/gocompile/gocompile/graph"
)

// spellOutDoubles turns each f64 product into a sum, which a loop kernel computes with no product
// stored. That is far slower than a packed GEMM: f64 is there for checking results.
//
//	%2 = matmul f64[m,n] %a %b    →    %2 = mul f64[m,k,n] (view %a) (view %b)
//	                                   %3 = sum %2 axes=[1]
func spellOutDoubles(g *graph.Graph) *graph.Graph {
	isDouble := func(n *graph.Node) bool { return n.Op == graph.MatMul && n.DType == graph.F64 }
	if !slices.ContainsFunc(g.Nodes, isDouble) {
		return g
	}
	return graph.Rewrite(g, func(r *graph.Rewriter, old *graph.Node) *graph.Node {
		if !isDouble(old) {
			return r.Copy(old)
		}
		rank := old.Rank()
		batch, m, k, n := graph.Len(old.Shape[:rank-2]), old.Shape[rank-2], old.Args[0].Shape[rank-1], old.Shape[rank-1]
		terms := []int{batch, m, k, n}
		x := r.Broadcast(r.Reshape(r.New(old.Args[0]), batch, m, k, 1), terms)
		y := r.Broadcast(r.Reshape(r.New(old.Args[1]), batch, 1, k, n), terms)
		return r.Reshape(r.Reduce(graph.Sum, r.Mul(x, y), graph.Axis(2)), old.Shape...)
	})
}
