package passes

import "github.com/gocompile/gocompile/graph"

// differentiate replaces each request for gradients with the backward pass that computes them.
//
//	%1 = exp %x                           %1 = exp %x
//	%2 = gradient %1 %seed %x       →     %2 = mul %seed %1
//	%3 = result %2                        %3 = detach %2
func differentiate(g *graph.Graph) *graph.Graph {
	return graph.Rewrite(g, func(r *graph.Rewriter, old *graph.Node) *graph.Node {
		if old.Op != graph.Gradient {
			return r.Copy(old)
		}
		args := r.Args(old)
		grads := r.Gradients(args[:1], args[1:2], args[2:])
		for i, grad := range grads {
			if grad == nil {
				grads[i] = r.Const(args[2+i].Type, 0)
			}
		}
		r.SetResults(old, detached(r, grads))
		return nil
	})
}

// detached keeps a later backward pass out of an earlier one: there are no gradients of gradients.
func detached(r *graph.Rewriter, grads []*graph.Node) []*graph.Node {
	for i, grad := range grads {
		grads[i] = r.Apply(graph.Detach, grad)
	}
	return grads
}
