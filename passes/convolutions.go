package passes

import "github.com/gocompile/gocompile/graph"

var convolutions = graph.Ops(graph.Op.IsConvolution)

// unfoldConvolutions turns each convolution into matrix products, for a target that has no kernel of that kind. The
// gradient of the filters unfolds the images anew, under a recompute tag, so that the forward pass need keep only those.
//
//	%2 = conv f32[n,g,o,l] %x %w    →    %2 = update (zeros) (view %x)
//	                                     %3 = add (matmul (view %w) (view %2)) (matmul (view %w) (view %2)) ...
func unfoldConvolutions(g *graph.Graph) *graph.Graph {
	tag := lastTag(g)
	return graph.Rewrite(g, func(r *graph.Rewriter, old *graph.Node) *graph.Node {
		if !old.Op.IsConvolution() {
			return r.Copy(old)
		}
		if old.Op == graph.ConvFilters && old.Region >= 0 {
			tag++
			r.Region = -tag
		}
		return r.Expand(r.Moved(old))
	})
}

// widenConvolutions leaves only convolutions of f32, which are all that the kernels take. Halves are widened,
// which becomes a prologue and an epilogue. Doubles and integers are unfolded.
//
//	%2 = conv bf16[n,g,o,l] %x %w    →    %2 = conv f32[n,g,o,l] (cast %x) (cast %w)
//	                                      %3 = cast bf16[n,g,o,l] %2
func widenConvolutions(g *graph.Graph) *graph.Graph {
	return graph.Rewrite(g, func(r *graph.Rewriter, old *graph.Node) *graph.Node {
		switch {
		case !old.Op.IsConvolution():
			return r.Copy(old)
		case graph.Wide(old.DType) != graph.F32:
			return r.Expand(r.Moved(old))
		}
		args := r.Args(old)
		return r.Cast(r.Like(old, r.Cast(args[0], graph.F32), r.Cast(args[1], graph.F32)), old.DType)
	})
}
