package passes

import "github.com/gocompile/gocompile/graph"

// spellOutDoubles turns each f64 product into a sum, which a loop kernel computes with no product
// stored. That is far slower than a packed GEMM: f64 is there for checking results.
//
//	%2 = matmul f64[m,n] %a %b    →    %2 = mul f64[m,k,n] (view %a) (view %b)
//	                                   %3 = sum %2 axes=[1]
func spellOutDoubles(g *graph.Graph) *graph.Graph {
	return rewrite(g, rule{"(matmul:f64 x y)", func(m *match) *graph.Node {
		shape, rank := m.old.Shape, m.old.Rank()
		batch, rows, depth, columns := graph.Len(shape[:rank-2]), shape[rank-2], m.x.Shape[rank-1], shape[rank-1]
		terms := []int{batch, rows, depth, columns}
		x := m.Broadcast(m.Reshape(m.x, batch, rows, depth, 1), terms)
		y := m.Broadcast(m.Reshape(m.y, batch, 1, depth, columns), terms)
		return m.Reshape(m.Reduce(graph.Sum, m.Mul(x, y), graph.Axis(2)), shape...)
	}})
}
