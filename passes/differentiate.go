package passes

import "github.com/gocompile/gocompile/graph"

// differentiate replaces each request for gradients with the backward pass that computes them. Those that
// follow a map's result wait for [vmap].
//
//	%1 = exp %x                           %1 = exp %x
//	%2 = gradient %1 %seed %x       →     %2 = mul %seed %1
//	%3 = result %2                        %3 = detach %2
func differentiate(g *graph.Graph) *graph.Graph {
	waiting := false
	return graph.Rewrite(g, func(r *graph.Rewriter, old *graph.Node) *graph.Node {
		if waiting = waiting || old.Op == graph.Stack; old.Op != graph.Gradient || waiting {
			return r.Copy(old)
		}
		args := r.Args(old)
		grads := r.Gradients(args[:1], args[1:2], args[2:])
		for i, grad := range grads {
			if grad == nil {
				grads[i] = r.Const(args[2+i].Type, 0)
			}
		}
		return setGradients(r, old, grads)
	})
}

// setGradients replaces the elements of a gradient or a call. Unless it is differentiable, later backward
// passes stay out of them.
func setGradients(r *graph.Rewriter, old *graph.Node, grads []*graph.Node) *graph.Node {
	if old.Flags != graph.Differentiable {
		for i, grad := range grads {
			grads[i] = r.Apply(graph.Detach, grad)
		}
	}
	return r.SetResults(old, grads)
}
