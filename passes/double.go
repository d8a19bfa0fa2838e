package passes

import "github.com/gocompile/gocompile/graph"

// spellOutDoubles turns each f64 product into a sum, which a loop kernel computes with no product
// stored. That is far slower than a packed GEMM: f64 is there for checking results.
//
//	%2 = matmul f64[m,n] %a %b    →    %2 = mul f64[m,k,n] (view %a) (view %b)
//	                                   %3 = sum %2 axes=[1]
func spellOutDoubles(g *graph.Graph) *graph.Graph {
	return rewrite(g, rule{"(matmul:f64 x y)", func(m *match) *graph.Node { return m.SumOfProducts(m.x, m.y) }})
}
