package passes

import (
	"math"
	"slices"

	"github.com/gocompile/gocompile/graph"
)

// widenReductions keeps the numeric contract on a GPU, whose library of collectives rounds a sum of halves
// at every rank that it passes, and may lose a NaN in a maximum. Narrow floats are reduced in f32, and a
// maximum of floats takes along a part that says where it is NaN.
//
//	%1 = all_max bf16[4] %0    →    %1 = cast f32[4] %0
//	                                %2, %3 = all_max %1 (where (eq %1 %1) 0 1)
//	                                %4 = cast bf16[4] (where (lt 0 %3) NaN %2)
func widenReductions(g *graph.Graph) *graph.Graph {
	return graph.Rewrite(g, func(r *graph.Rewriter, old *graph.Node) *graph.Node {
		keepsNaN := func(part *graph.Node) bool { return old.Op == graph.AllMax && part.DType.IsFloat() }
		if old.Op != graph.ReduceScatter && old.Op != graph.AllReduce && old.Op != graph.AllMax ||
			!slices.ContainsFunc(old.Args, isNarrow) && !slices.ContainsFunc(old.Args, keepsNaN) {
			return r.Copy(old)
		}
		parts := r.Args(old)
		for i, part := range old.Args {
			if parts[i] = r.Cast(parts[i], graph.Wide(part.DType)); keepsNaN(part) {
				parts = append(parts, r.Drop(r.Apply(graph.Eq, parts[i], parts[i]), r.Const(parts[i].Type, 1)))
			}
		}
		all := r.Collective(old.Op, old.Attr, parts...)
		results, flags := all[:len(old.Args)], all[len(old.Args):]
		for i, part := range old.Args {
			if t := results[i].Type; keepsNaN(part) {
				isNaN := r.Apply(graph.Lt, r.Const(t, 0), flags[0])
				results[i], flags = r.Apply(graph.Where, isNaN, r.Const(t, math.NaN()), results[i]), flags[1:]
			}
			results[i] = r.Cast(results[i], part.DType)
		}
		return r.SetResults(old, results)
	})
}
