package passes

import "github.com/gocompile/gocompile/graph"

// indexColumns has a gather or a scatter whose rows lie down the columns of a matrix work along that matrix's own rows.
// Picking along a last dimension then transposes nothing, either way.
//
//	%1 = view f32[v,w] %x strides=[1,v]          %1 = gather f32[w,n] %x %ids index=1
//	%2 = gather f32[n,w] %1 %ids           →     %2 = view f32[n,w] %1 strides=[1,n]
func indexColumns(g *graph.Graph) *graph.Graph {
	return graph.Rewrite(g, func(r *graph.Rewriter, old *graph.Node) *graph.Node {
		args := r.Args(old)
		switch {
		case old.Op == graph.Gather && args[0].IsTransposed():
		case old.Op == graph.ScatterAdd && args[2].IsTransposed() && (isSplat(args[0]) || args[0].IsTransposed()):
			args[2] = r.T(args[2])
		default:
			return r.Like(old, args...)
		}
		args[0] = r.T(args[0])
		return r.T(r.Emit(graph.Node{Op: old.Op, Args: args, Attr: graph.Attr{Index: 1}}))
	})
}
