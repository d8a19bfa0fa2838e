package passes

import (
	"slices"

	"github.com/gocompile/gocompile/graph"
)

// fuseLoss joins an output projection with the cross-entropy that is its only use. What is done to every row of logits
// alike, such as a bias, a scale or a soft cap, goes with them.
//
//	%3 = matmul %x %w
//	%4 = add %3 %bias                   →    %3 = linear_loss %x %w %targets %bias { add }
//	%5 = cross_entropy %4 %targets
func fuseLoss(g *graph.Graph) *graph.Graph {
	uses := g.Uses()
	return rewrite(g, rule{"(cross_entropy _ y)", func(m *match) *graph.Node {
		old, shape := m.old, m.old.Args[0].Shape
		isProjection := func(n *graph.Node) bool {
			return n.Op == graph.MatMul && !isScaled(n) && slices.Equal(n.Shape, shape) && graph.Wide(n.DType) == old.DType
		}
		c := chainSearch{uses, old.Region, isProjection, func(step) bool { return true }}.to(old.Args[0])
		if c == nil {
			return m.Copy(old)
		}
		fused := graph.Node{Op: graph.LinearLoss, Args: append(m.Args(c.source), m.y), Attr: old.Attr}
		if len(c.steps) == 0 || len(c.steps) == 1 && c.has(graph.Cast) {
			return m.Emit(fused)
		}
		if shape[0] <= minChunkRows || shape[1] == 0 { // there is nothing to save
			return m.Copy(old)
		}
		var sub graph.Builder
		product, inputs := sub.Input(0, graph.Type{DType: c.source.DType}), []*graph.Node(nil)
		for i, extra := range c.extras() {
			row := oneRow(m.Rewriter, extra, shape)
			if row == nil {
				return m.Copy(old)
			}
			fused.Args, inputs = append(fused.Args, row), append(inputs, sub.Input(1+i, graph.Type{DType: extra.DType}))
		}
		sub.Graph.Outputs = []*graph.Node{c.replay(product, inputs, func(n *graph.Node, args []*graph.Node) *graph.Node { return sub.Like(n, args...) })}
		fused.Sub = &sub.Graph
		return m.Emit(fused)
	}})
}

// oneRow returns the row, or the one number, that an old value repeats over a matrix's shape; or nil if its rows may differ.
func oneRow(r *graph.Rewriter, old *graph.Node, shape []int) *graph.Node {
	if old.Op != graph.View && !isSplat(old) {
		return nil
	}
	if n := r.Reshape(r.New(old), shape...); repeats(n).Has(0) {
		return compact(&r.Builder, n, repeats(n))
	}
	return nil
}

// minChunkRows keeps a chunk's products efficient. A chunk may also have as many rows as the
// projection has inputs: its logits are then no larger than the weight, which each chunk reads anyway.
const minChunkRows = 256

// chunkLoss computes a linear_loss a few rows at a time, so that the logits never exist whole. If the
// loss's gradient is known without the loss, as it is for a sum or a mean, each chunk's backward
// products follow at once. Otherwise the backward pass computes the logits again.
//
//	linear_loss %x %w %t            for each chunk c:  logits = matmul x[c] %w
//	linear_loss_grad %x %w %t %g  →                    loss[c], d = cross-entropy of logits
//	                                                   dx[c] = matmul d %wᵀ;  dw += matmul x[c]ᵀ d
func chunkLoss(g *graph.Graph) *graph.Graph {
	return lowerLosses(g, func(*graph.Node) bool { return true }, func(r *graph.Rewriter, n *graph.Node) (*graph.Node, []*graph.Node) {
		return lossByChunks(r, n, nil)
	})
}

// lossLowering returns each row's loss and, if n is a linear_loss_grad, its results.
type lossLowering func(r *graph.Rewriter, n *graph.Node) (losses *graph.Node, grads []*graph.Node)

// lowerLosses lowers the linear losses and gradients that it takes, together where it can.
func lowerLosses(g *graph.Graph, takes func(*graph.Node) bool, lowered lossLowering) *graph.Graph {
	backward := slices.DeleteFunc(g.LiveNodes(), func(n *graph.Node) bool { return n.Op != graph.LinearLossGrad })
	done := map[*graph.Node]bool{}
	both := func(m *match, grad *graph.Node) *graph.Node {
		m.Backward = true
		losses, grads := lowered(m.Rewriter, m.Moved(grad))
		done[grad] = true
		m.SetResults(grad, grads)
		return losses
	}
	return rewrite(g, rule{"(linear_loss)", func(m *match) *graph.Node {
		if !takes(m.old) {
			return m.Copy(m.old)
		}
		for _, n := range backward {
			if !done[n] && n.Index == m.old.Index && n.Sub == m.old.Sub && slices.Equal(slices.Concat(n.Args[:3], n.LossExtras()), m.old.Args) &&
				knownBefore(n.Args[3], m.old, map[*graph.Node]bool{}) {
				return both(m, n)
			}
		}
		losses, _ := lowered(m.Rewriter, m.Moved(m.old))
		return losses
	}}, rule{"(linear_loss_grad)", func(m *match) *graph.Node {
		if !takes(m.old) {
			return m.Copy(m.old)
		}
		if !done[m.old] {
			both(m, m.old)
		}
		return nil
	}})
}

// knownBefore reports whether n can be computed ahead of loss, and of every loss after it.
func knownBefore(n, loss *graph.Node, seen map[*graph.Node]bool) bool {
	if n.ID < loss.ID || seen[n] {
		return true
	}
	seen[n] = true
	return n.Op != graph.LinearLoss && n.Op != graph.LinearLossGrad &&
		!slices.ContainsFunc(n.Args, func(arg *graph.Node) bool { return !knownBefore(arg, loss, seen) })
}

// lossByChunks is a lossLowering. Unless labelled is nil, the products cover only so many rows, and the rest are ignored.
func lossByChunks(r *graph.Rewriter, n *graph.Node, labelled *graph.Node) (losses *graph.Node, grads []*graph.Node) {
	x, w, targets, ignore := n.Args[0], n.Args[1], n.Args[2], n.Index
	rows, most := x.Shape[0], max(minChunkRows, x.Shape[1])
	chunks := max(1, (rows+most-1)/most)
	var parts, dx, ofExtras []*graph.Node
	var dw *graph.Node
	for c := range chunks {
		start := rows * c / chunks
		chunk := func(n *graph.Node) *graph.Node { return r.Narrow(n, 0, start, rows*(c+1)/chunks-start) }
		p := rowProducts{Rewriter: r}
		if labelled != nil {
			p.count = r.Sub(labelled, r.Size(labelled.Shape, start))
		}
		product := p.multiply(chunk(x), w)
		logits := r.Logits(n, product)
		parts = append(parts, r.Emit(graph.Node{Op: graph.CrossEntropy, Args: []*graph.Node{logits, chunk(targets)}, Attr: graph.Attr{Index: ignore}}))
		if n.Op == graph.LinearLoss {
			continue
		}
		d, shares := r.LogitsGrad(n, product, r.CrossEntropyGrad(logits, chunk(targets), ignore, chunk(n.Args[3])))
		for i, share := range shares {
			if share = r.Cast(share, graph.Wide(share.DType)); c == 0 {
				ofExtras = append(ofExtras, share)
			} else {
				ofExtras[i] = r.Add(ofExtras[i], share)
			}
		}
		dx = append(dx, p.multiply(d, r.T(w)))
		share := p.outer(chunk(x), d, w.IsTransposed()) // summed in the weight's own layout
		if share = r.Cast(share, logits.DType); c > 0 {
			share = r.Add(dw, share)
		}
		dw = share
	}
	if n.Op == graph.LinearLoss {
		return r.Concat(0, parts...), nil
	}
	if dw = r.Cast(dw, w.DType); w.IsTransposed() {
		dw = r.T(dw)
	}
	grads = []*graph.Node{r.Concat(0, dx...), dw}
	for i, t := range n.Results()[len(grads):] {
		grads = append(grads, r.Cast(ofExtras[i], t.DType))
	}
	return r.Concat(0, parts...), grads
}

// rowProducts multiplies all the rows of a chunk, or with a count, only the first so many.
type rowProducts struct {
	*graph.Rewriter
	count *graph.Node
}

func (p rowProducts) multiply(x, w *graph.Node) *graph.Node {
	if p.count == nil {
		return p.Apply(graph.MatMul, x, w)
	}
	return p.Apply(graph.GroupedMatMul, x, p.Broadcast(w, slices.Concat([]int{1}, w.Shape)), p.count)
}

// outer returns xᵀ·y, or its transpose.
func (p rowProducts) outer(x, y *graph.Node, transposed bool) *graph.Node {
	if p.count != nil {
		if transposed {
			x, y = y, x
		}
		return p.Reshape(p.Apply(graph.GroupedOuter, x, y, p.count), x.Shape[1], y.Shape[1])
	}
	product := p.Apply(graph.MatMul, p.T(x), y)
	if transposed {
		return p.T(product)
	}
	return product
}
