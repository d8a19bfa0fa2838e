package passes

import (
	"math"
	"slices"

	"github.com/gocompile/gocompile/graph"
)

// removeDegenerate replaces operations on no elements, and reductions of one, with their results.
// After it, no kernel meets a size of 0.
//
//	%0 = input f32[3,0]
//	%1 = sum f32[3,1] %0 axes=[1]    →    %1 = const f32[3,1] value=0
func removeDegenerate(g *graph.Graph) *graph.Graph {
	if !slices.ContainsFunc(g.Nodes, func(n *graph.Node) bool { return isEmpty(n) || foldsOne(n) }) {
		return g
	}
	return graph.Rewrite(g, func(r *graph.Rewriter, old *graph.Node) *graph.Node {
		switch {
		case graph.Valid(old.DType) && isEmpty(old):
			return r.Const(old.Type, 0)
		case foldsOne(old):
			return r.New(old.Args[0])
		case !slices.ContainsFunc(old.Args, isEmpty) || old.Op.IsCollective():
			return r.Copy(old)
		}
		switch old.Op {
		case graph.Concat:
			return r.Concat(old.Index, slices.DeleteFunc(r.Args(old), isEmpty)...)
		case graph.Update, graph.ScatterAdd:
			return r.New(old.Args[0])
		case graph.ReduceMax:
			return r.Const(old.Type, lowest(old.DType))
		case graph.ReduceMin:
			return r.Const(old.Type, math.Inf(1))
		case graph.Attention, graph.AttentionGrad:
			var results []*graph.Node
			for _, t := range old.Results() {
				results = append(results, r.Const(t, 0))
			}
			return r.SetResults(old, results)
		}
		return r.Const(old.Type, 0) // a sum or product of nothing, or rows of an empty table
	})
}

func isEmpty(n *graph.Node) bool { return n.Len() == 0 }

func foldsOne(n *graph.Node) bool { return n.Op.IsReduction() && n.Args[0].Len() == n.Len() }

func lowest(d graph.DType) float64 {
	if d == graph.Bool {
		return 0
	}
	return math.Inf(-1)
}
