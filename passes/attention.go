package passes

import (
	"math"
	"slices"

	"github.com/gocompile/gocompile/graph"
)

// With fewer queries or keys, most of a kernel's block would be padding. Wider heads outgrow its registers.
const leastPositions, widestHead = 16, 256

// fuseAttention finds attention that was written by hand. The scores may be scaled, capped, masked and biased, and
// the weights multiplied, as by dropout, all by values that are not learned.
//
//	%1 = matmul %q %kᵀ
//	%2 = where %future -inf (mul %1 %scale)     →     %4 = attention %q %k %v (its mask) %future ... { %2 }
//	%3 = softmax %2
//	%4 = matmul %3 %v
func fuseAttention(g *graph.Graph) *graph.Graph {
	uses, learned := g.Uses(), make([]bool, len(g.Nodes))
	for _, n := range g.Nodes {
		learned[n.ID] = n.Op == graph.Variable || slices.ContainsFunc(n.GradientArgs(), func(arg *graph.Node) bool { return learned[arg.ID] })
	}
	return graph.Rewrite(g, func(r *graph.Rewriter, old *graph.Node) *graph.Node {
		a := findAttention(old, uses)
		if a == nil || slices.ContainsFunc(a.extras(), func(n *graph.Node) bool { return learned[n.ID] }) {
			return r.Copy(old)
		}
		return a.fuse(r)
	})
}

// handAttention is the parts of attention that was written by hand.
type handAttention struct {
	out             *graph.Node
	scores, weights *chain // from q·kᵀ to the softmax, and from that to the product with v
}

func (a *handAttention) extras() []*graph.Node {
	return append(a.scores.extras(), a.weights.extras()...)
}

func findAttention(out *graph.Node, uses []int) *handAttention {
	if out.Op != graph.MatMul || graph.Wide(out.DType) != graph.F32 || isScaled(out) || out.Len() == 0 {
		return nil
	}
	a, search := &handAttention{out: out}, chainSearch{uses: uses, region: out.Region}
	search.isSource = func(n *graph.Node) bool { return n.Op == graph.Softmax && n.Axes == graph.Axis(n.Rank()-1) }
	search.allows = func(s step) bool { return s.DType != graph.F64 && (s.Op == graph.Mul || s.Op == graph.Cast) }
	if a.weights = search.to(out.Args[0]); a.weights == nil {
		return nil
	}
	matrix := func(shape []int) []int { return shape[max(0, len(shape)-2):] }
	scores, width := matrix(out.Args[0].Shape), matrix(out.Shape)[1]
	search.isSource = func(n *graph.Node) bool {
		return n.Op == graph.MatMul && n.DType == out.DType && !isScaled(n) && matrix(n.Args[0].Shape)[1] == width
	}
	search.allows = isMonotonic
	if a.scores = search.to(a.weights.source.Args[0]); a.scores == nil || slices.Min(scores) < leastPositions || width > widestHead {
		return nil
	}
	if slices.ContainsFunc(a.shapes(), func(shape []int) bool { return !slices.Equal(matrix(shape), scores) }) {
		return nil
	}
	return a
}

func (a *handAttention) shapes() [][]int { return slices.Concat(a.scores.shapes, a.weights.shapes) }

func isMonotonic(s step) bool {
	switch s.Op {
	case graph.Add, graph.Sub, graph.Mul, graph.Neg, graph.Tanh, graph.Cast, graph.Where:
		return s.DType != graph.F64
	}
	return s.Op == graph.Div && s.on == 0
}

func (a *handAttention) fuse(r *graph.Rewriter) *graph.Node {
	// The heads are the last batch dimension of the finest shape, which the extras are likeliest to be affine in.
	finest := slices.MaxFunc(a.shapes(), func(x, y []int) int { return len(x) - len(y) })
	rank, heads := len(finest), 1
	if rank > 3 {
		heads = finest[rank-3]
	}
	shape := []int{graph.Len(finest[:rank-2]) / heads, heads, finest[rank-2], finest[rank-1]}
	byPosition := func(x *graph.Node) *graph.Node {
		return r.Permute(r.Reshape(x, slices.Concat(shape[:2], x.Shape[x.Rank()-2:])...), 0, 2, 1, 3)
	}
	factors := r.Args(a.scores.source)
	q, k, v := byPosition(factors[0]), byPosition(r.T(factors[1])), byPosition(r.New(a.out.Args[1]))
	var extras []*graph.Node
	for _, extra := range a.extras() {
		extras = append(extras, r.Reshape(r.New(extra), shape...))
	}

	mask, shift := r.Const(graph.Type{DType: graph.Bool, Shape: shape}, 1), r.Const(graph.Type{DType: graph.F32, Shape: shape}, 0)
	if a.scores.has(graph.Where, graph.Add, graph.Sub) {
		mask, shift = a.maskAndShift(&r.Builder, extras[:len(a.scores.extras())], scoreBound(&r.Builder, q, k, v))
	}
	extras = append(extras, shift)
	args := append([]*graph.Node{q, k, v, r.Const(graph.Type{DType: graph.F32}, 1), mask}, extras...)
	fused := r.Emit(graph.Node{Op: graph.Attention, Args: args, Attr: graph.Attr{Sub: a.outline(extras)}})
	return r.Reshape(r.Permute(r.Result(fused, 0), 0, 2, 1, 3), a.out.Shape...)
}

// scoreBound returns more than any |q·k|. It is not finite if any of the three is not.
func scoreBound(b *graph.Builder, q, k, v *graph.Node) *graph.Node {
	largest := func(x *graph.Node) *graph.Node {
		return b.Reduce(graph.ReduceMax, b.Apply(graph.Abs, b.Cast(b.Apply(graph.Detach, x), graph.F32)), graph.AllAxes(x.Rank()))
	}
	return b.Add(b.Scale(b.Mul(largest(q), largest(k)), 2*float64(q.Shape[3])), b.Scale(largest(v), 0))
}

// maskAndShift works out two things from the extras, whose values are not known yet.
//
// The mask leaves out the positions whose weight is exactly 0 for any products within the bound, be it by a fill of -∞
// or of -1e9. It hides nothing of a wholly masked row, nor anything if the bound is not finite, so those give what they did.
//
// The shift is a row's highest score at a product of 0. Beside a fill of -1e9, an f32 would lose the logarithm
// of the softmax's denominator, which the backward pass needs.
func (a *handAttention) maskAndShift(b *graph.Builder, extras []*graph.Node, bound *graph.Node) (mask, shift *graph.Node) {
	const keys, vanishing = 3, 200
	shape, same := extras[0].Shape, graph.AllAxes(4)
	for _, extra := range extras {
		same &= repeats(extra)
	}
	extras = slices.Clone(extras)
	for i, extra := range extras {
		extras[i] = compact(b, extra, same)
	}
	at := func(product *graph.Node) *graph.Node {
		return replayInF32(b, a.scores, b.Broadcast(product, extras[0].Shape), extras, true)
	}
	highest := func(x *graph.Node) *graph.Node { return b.Reduce(graph.ReduceMax, x, graph.Axis(keys)) }
	above, below := at(bound), at(b.Apply(graph.Neg, bound))
	floor := highest(b.Apply(graph.Min, above, below))
	floor = b.Broadcast(b.Sub(floor, b.Const(floor.Type, vanishing)), above.Shape)
	mask = b.Not(b.Apply(graph.Lt, b.Apply(graph.Max, above, below), floor))
	return b.Broadcast(mask, shape), b.Broadcast(highest(at(b.Const(bound.Type, 0))), shape)
}

// replayInF32 performs a chain in f32. If it rounds, it does so wherever the chain did.
func replayInF32(b *graph.Builder, c *chain, x *graph.Node, extras []*graph.Node, rounds bool) *graph.Node {
	round := func(x *graph.Node, to graph.DType) *graph.Node {
		if !rounds {
			return x
		}
		return b.Cast(b.Cast(x, to), graph.F32)
	}
	return c.replay(round(x, c.source.DType), extras, func(n *graph.Node, args []*graph.Node) *graph.Node {
		if n.Op == graph.Cast {
			return round(args[0], n.DType)
		}
		for i, arg := range args {
			args[i] = b.Cast(arg, graph.Wide(arg.DType))
		}
		return round(b.Apply(n.Op, args...), n.DType)
	})
}

// outline returns attention's Sub. The last of the extras is the shift.
func (a *handAttention) outline(extras []*graph.Node) *graph.Graph {
	var b graph.Builder
	shift := len(extras) - 1
	product, inputs := b.Input(0, extras[shift].Type), make([]*graph.Node, len(extras))
	for i, extra := range extras {
		inputs[i] = b.Input(1+i, extra.Type)
	}
	one := b.Const(product.Type, 1)
	slope := b.Gradients([]*graph.Node{replayInF32(&b, a.scores, product, inputs, false)}, []*graph.Node{one}, []*graph.Node{product})[0]

	// To the kernels a score of -∞ is masked, and hides a NaN. So an infinite product becomes NaN, and a score is finite.
	score := b.Sub(replayInF32(&b, a.scores, b.Add(product, b.Sub(product, product)), inputs, true), inputs[shift])
	b.Graph.Outputs = []*graph.Node{b.Apply(graph.Max, score, b.Const(score.Type, -math.MaxFloat32)), slope}
	if a.weights.has(graph.Mul) {
		b.Graph.Outputs = append(b.Graph.Outputs, replayInF32(&b, a.weights, one, inputs[len(a.scores.extras()):], false))
	}
	return removeDead(&b.Graph)
}

// unfuseFactors spells out attention whose weights have a factor, for a target whose kernels take none. The backward
// pass computes the weights again.
//
//	%5 = attention %q %k %v %scale %mask %kept { score, slope, factor }    →    matmul (mul (softmax ...) %kept) %v
func unfuseFactors(g *graph.Graph) *graph.Graph {
	return graph.Rewrite(g, func(r *graph.Rewriter, old *graph.Node) *graph.Node {
		if isAttention(old) && old.HasFactor() {
			return r.SetResults(old, r.Unfuse(r.Moved(old)))
		}
		return r.Copy(old)
	})
}
