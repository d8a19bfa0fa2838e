package passes

import (
	"slices"

	"github.com/gocompile/gocompile/graph"
)

// widen does arithmetic on halves and float8 in f32, and rounds each result. They are then only moved,
// chosen and cast, and given to attention and to the products that take them. It runs before
// differentiation, so that a composite and its gradient each round once, and again on what differentiation added.
//
//	%1 = exp bf16[4] %0    →    %1 = cast f32[4] %0
//	                            %2 = exp f32[4] %1
//	                            %3 = cast bf16[4] %2
func widen(g *graph.Graph) *graph.Graph {
	if !slices.ContainsFunc(g.Nodes, isNarrow) {
		return g
	}
	return graph.Rewrite(g, func(r *graph.Rewriter, old *graph.Node) *graph.Node {
		if !isNarrow(old) && !slices.ContainsFunc(old.Args, isNarrow) || takesNarrow(old) {
			return r.Copy(old)
		}
		args := r.Args(old)
		for i, arg := range args {
			args[i] = r.Cast(arg, graph.Wide(arg.DType))
		}
		if old.Op == graph.Cast {
			return r.Cast(r.Cast(args[0], graph.F32), old.DType)
		}
		return r.Cast(r.Like(old, args...), old.DType)
	})
}

func isNarrow(n *graph.Node) bool { return graph.IsNarrow(n.DType) }

func takesNarrow(n *graph.Node) bool {
	if n.Op == graph.Cast {
		from := n.Args[0].DType
		return from == n.DType || from == graph.F32 || n.DType == graph.F32
	}
	return n.Op.TakesNarrow() || n.Op.IsProduct() && (graph.IsHalf(n.Args[0].DType) || isScaled(n))
}
