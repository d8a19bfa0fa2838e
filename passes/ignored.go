package passes

import (
	"slices"

	"github.com/gocompile/gocompile/graph"
)

// With so many classes, moving a row costs under a thousandth of projecting it. Fewer rows than these wait for the
// weight, however many are skipped.
const minSkippingClasses, minSkippingRows = 1 << 14, 64

// skipIgnored is chunkLoss for a large vocabulary. It brings the rows that have a label to the front, and projects
// only those, as one group whose size the device counts. So a prompt or padding costs no products, and no new plan.
//
//	linear_loss %x %w %t    →    %order = argsort (eq %t ignored)
//	                             for each chunk c:  logits = grouped_matmul x[order][c] %w (labelled rows - c's first)
//	                             and the losses and the gradient of x go back to their rows
func skipIgnored(g *graph.Graph) *graph.Graph {
	return lowerLosses(g, func(n *graph.Node) bool {
		x, w := n.Args[0], n.Args[1]
		return x.DType != graph.F64 && x.Shape[0] >= minSkippingRows && x.Shape[1] > 1 && w.Shape[1] >= minSkippingClasses &&
			(n.Sub == nil || !slices.ContainsFunc(n.Sub.Nodes, mayBeSteep))
	}, lossOfLabelled)
}

// mayBeSteep reports whether a change of the logits may have no finite slope. A skipped row's products are 0, and
// there such a slope would turn the row's gradient of 0 into NaN.
func mayBeSteep(n *graph.Node) bool {
	switch n.Op {
	case graph.Input, graph.Const, graph.Cast, graph.Add, graph.Sub, graph.Mul, graph.Neg, graph.Tanh:
		return false
	case graph.Div:
		return n.Args[1].Op != graph.Input || n.Args[1].Index == 0
	}
	return true
}

// lossOfLabelled is a lossLowering.
func lossOfLabelled(r *graph.Rewriter, n *graph.Node) (*graph.Node, []*graph.Node) {
	targets, ignore := n.Args[2], n.Index
	sorting := func(keys *graph.Node) *graph.Node {
		return r.Reshape(r.Apply(graph.ArgSort, r.Reshape(keys, 1, keys.Len())), keys.Len())
	}
	ignored := r.Cast(r.Apply(graph.Eq, targets, r.ConstInt(targets.Type, int64(ignore))), graph.I64)
	labelled := r.Sub(r.Size([]int{1}, targets.Len()), r.Reduce(graph.Sum, ignored, graph.Axis(0)))
	order := sorting(ignored)
	back := sorting(order)

	sorted := *n
	sorted.Args = slices.Clone(n.Args)
	for i, arg := range n.Args[:len(n.Args)-len(n.LossExtras())] {
		if i != 1 {
			sorted.Args[i] = takeRows(r, arg, order)
		}
	}
	losses, grads := lossByChunks(r, &sorted, labelled)
	if grads != nil {
		grads[0] = takeRows(r, grads[0], back)
	}
	return takeRows(r, losses, back), grads
}
