package passes

import "github.com/gocompile/gocompile/graph"

// differentiate replaces each request for gradients with the backward pass that computes them.
//
//	%1 = exp %x                           %1 = exp %x
//	%2 = gradient %1 %seed %x       →     %2 = mul %seed %1
//	%3 = result %2                        %3 = detach %2
func differentiate(g *graph.Graph) *graph.Graph {
	return rewrite(g, rule{"(gradient x y)", func(m *match) *graph.Node {
		variables := m.Args(m.old)[2:]
		grads := m.Gradients([]*graph.Node{m.x}, []*graph.Node{m.y}, variables)
		for i, grad := range grads {
			if grad == nil {
				grads[i] = m.Const(variables[i].Type, 0)
			}
		}
		return m.SetResults(m.old, detached(m.Rewriter, grads))
	}})
}

// detached keeps a later backward pass out of an earlier one: there are no gradients of gradients.
func detached(r *graph.Rewriter, grads []*graph.Node) []*graph.Node {
	for i, grad := range grads {
		grads[i] = r.Apply(graph.Detach, grad)
	}
	return grads
}
