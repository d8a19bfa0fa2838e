package graph

import (
	"math"
	"slices"
)

// This file defines attention. Its operands begin with
//
//	q [B, Sq, H, D];  k, v [B, Sk, Hkv, D];  scale [];  mask [B, H, Sq, Sk] bool
//
// where H is a multiple of Hkv, and head h uses the keys of head h / (H/Hkv). Positions where the mask
// is false contribute nothing, whatever they hold. A row with none left gives zeros.

// The positions of the operands that the attention operations share.
const (
	AttentionQ = iota
	AttentionK
	AttentionV
	AttentionScale
	AttentionMask
	AttentionExtras // the first of the further operands
)

// AttentionFactor is the position of the weights' factor among the outputs of an attention's Sub.
const AttentionFactor = 2

// HasFactor reports whether the attention n multiplies its weights.
func (n *Node) HasFactor() bool { return n.Sub != nil && len(n.Sub.Outputs) > AttentionFactor }

func init() {
	// attention(q, k, v, scale, mask, extras...) is the tuple (out [B, Sq, H, D], lse [B, H, Sq]).
	// Sub, if set, changes the scores. It is elementwise over the mask's shape, and maps scale·(q·k)
	// and the extras to the new score and its derivative by the old. The extras get no gradient.
	// A third output, of the extras alone, is a factor for each weight after the softmax, such as dropout's.
	table[Attention] = definition{
		name: "attention", arity: AttentionExtras, takes: aSub, narrow: true, variadic: true,
		infer: func(n *Node) (Type, error) { return Type{}, checkAttention(n) },
		results: func(n *Node) []Type {
			q := n.Args[AttentionQ]
			return []Type{q.Type, {F32, n.Args[AttentionMask].Shape[:3]}}
		},
		gradient: func(b *Builder, n, g *Node) []*Node {
			args := slices.Concat(n.Args, []*Node{b.Result(n, 0), b.Result(n, 1), g})
			all := b.Emit(Node{Op: AttentionGrad, Args: args, Attr: n.Attr})
			return []*Node{b.Result(all, 0), b.Result(all, 1), b.Result(all, 2)}
		},
		batch: batchAttention,
		unfused: func(b *Builder, n *Node) []*Node {
			out, lse := explicitAttention(b, n.Args, scoreChange{outlined: n.Sub, extras: n.Args[AttentionExtras:]})
			return []*Node{out, lse}
		},
	}

	// attention_grad(attention's operands..., out, lse, dout) is the tuple (dq, dk, dv).
	table[AttentionGrad] = definition{
		name: "attention_grad", arity: AttentionExtras + 3, takes: aSub, narrow: true, variadic: true,
		infer: func(n *Node) (Type, error) { return Type{}, checkAttention(n) },
		results: func(n *Node) []Type {
			return []Type{n.Args[AttentionQ].Type, n.Args[AttentionK].Type, n.Args[AttentionV].Type}
		},
		gradients: throughUnfused, batch: batchAttention,
		unfused: func(b *Builder, n *Node) []*Node {
			end := len(n.Args) - 3
			change := scoreChange{outlined: n.Sub, extras: n.Args[AttentionExtras:end]}
			grads := b.partials(n.Args[:AttentionScale], n.Args[end+2:], func(qkv []*Node) []*Node {
				out, _ := explicitAttention(b, slices.Concat(qkv, n.Args[AttentionScale:]), change)
				return []*Node{out}
			})
			for i, grad := range grads {
				if grad == nil { // the change ignores the score
					grads[i] = b.Const(n.Args[i].Type, 0)
				}
			}
			return grads
		},
	}

	// score stands for scale·(q·k) while a function of it is traced. It has no value of its own.
	// Its Index is 1 if no gradient will flow to it.
	table[Score] = definition{name: "score", takes: anIndex, infer: declared}

	// flex_attention(q, k, v, scale, mask) is attention's output. With two more operands, a score and
	// a value computed from it, that value takes the score's place in the softmax.
	table[FlexAttention] = definition{
		name: "flex_attention", arity: AttentionExtras, narrow: true, variadic: true,
		infer: func(n *Node) (Type, error) { return n.Args[AttentionQ].Type, checkAttention(n) },
		expand: func(b *Builder, n *Node) *Node {
			var change scoreChange // none
			if len(n.Args) > AttentionExtras {
				change = newScoreChange(n.Args[AttentionExtras], n.Args[AttentionExtras+1])
			}
			if n.DType == F64 || !change.fusable() {
				out, _ := explicitAttention(b, n.Args, change)
				return out
			}
			fused := Node{Op: Attention, Args: n.Args}
			if change.score != nil {
				fused.Sub = change.outline()
				fused.Args = slices.Concat(n.Args[:AttentionExtras], change.extras)
			}
			return b.Result(b.Emit(fused), 0)
		},
	}
}

// batchAttention makes the samples part of the batch.
func batchAttention(b batcher, n *Node) *Node {
	args, attr := b.all(func(i int) *Node {
		if i == AttentionScale {
			return b.args[i]
		}
		return b.folded(i)
	}), n.Attr
	if n.Sub != nil {
		attr.Sub = Rewrite(n.Sub, func(r *Rewriter, old *Node) *Node {
			moved := r.Moved(old)
			moved.Shape = args[AttentionMask].Shape
			return r.Emit(*moved)
		})
	}
	return b.Emit(Node{Op: n.Op, Args: args, Attr: attr})
}

func checkAttention(n *Node) error {
	q, k, v := n.Args[AttentionQ], n.Args[AttentionK], n.Args[AttentionV]
	return need(q.Rank() == 4 && k.Rank() == 4 && q.DType.IsFloat() && k.DType == q.DType && v.Is(k.Type) &&
		k.Shape[0] == q.Shape[0] && k.Shape[3] == q.Shape[3] && k.Shape[2] > 0 && q.Shape[2]%k.Shape[2] == 0 &&
		n.Args[AttentionScale].Is(Type{DType: Wide(q.DType)}) &&
		n.Args[AttentionMask].Is(Type{Bool, []int{q.Shape[0], q.Shape[2], q.Shape[1], k.Shape[1]}}),
		"the operands' types do not fit together")
}

// verifyAttentionExtras checks the operands after the mask, and Sub.
func verifyAttentionExtras(n *Node) error {
	score, extras := Type{n.Args[AttentionScale].DType, n.Args[AttentionMask].Shape}, typesOf(n.Args[AttentionExtras:])
	switch n.Op {
	case FlexAttention:
		return need(len(extras) == 0 || slices.EqualFunc(extras, []Type{score, score}, Type.Is),
			"the further operands are not a score and what replaces it")
	case AttentionGrad:
		q, end := n.Args[AttentionQ].Type, len(extras)-3
		if !slices.EqualFunc(extras[end:], []Type{q, {F32, score.Shape[:3]}, q}, Type.Is) {
			return need(false, "the last operands are not out, lse and dout")
		}
		extras = extras[:end]
	}
	switch {
	case slices.ContainsFunc(extras, func(t Type) bool { return !slices.Equal(t.Shape, score.Shape) }):
		return need(false, "a further operand does not have the mask's shape")
	case n.Sub == nil:
		return nil
	case len(n.Sub.Outputs) != AttentionFactor && len(n.Sub.Outputs) != AttentionFactor+1,
		slices.ContainsFunc(n.Sub.Outputs, func(out *Node) bool { return !out.Is(score) }):
		return need(false, "its sub-graph does not give a score and its slope")
	}
	return verifyBinding(n.Sub, append([]Type{score}, extras...))
}

// scoreChange is the part of a graph that leads from a score to the value that replaces it.
type scoreChange struct {
	score, changed *Node
	steps          []*Node // the nodes that depend on the score, operands first
	extras         []*Node // what else they use
	outlined       *Graph  // if set, all but the extras are left out for it
}

func newScoreChange(score, changed *Node) scoreChange {
	c := scoreChange{score: score, changed: changed}
	depends := map[*Node]bool{score: true}
	var visit func(n *Node) bool
	visit = func(n *Node) bool {
		if known, seen := depends[n]; seen || n.ID < score.ID {
			return known
		}
		depends[n] = false
		for _, arg := range n.Args {
			depends[n] = visit(arg) || depends[n]
		}
		if depends[n] {
			c.steps = append(c.steps, n)
		}
		return depends[n]
	}
	if !visit(changed) {
		c.extras = []*Node{changed}
	}
	for _, n := range c.steps {
		for _, arg := range n.Args {
			if !depends[arg] && !slices.Contains(c.extras, arg) {
				c.extras = append(c.extras, arg)
			}
		}
	}
	return c
}

func (c scoreChange) isElementwise() bool {
	return !slices.ContainsFunc(c.steps, func(n *Node) bool { return !n.Op.IsPointwise() })
}

// fusable reports whether the change is elementwise, and learns nothing.
func (c scoreChange) fusable() bool {
	seen := map[*Node]bool{}
	var learned func(n *Node) bool
	learned = func(n *Node) bool {
		if seen[n] || !n.passesGradient() {
			return false
		}
		seen[n] = true
		return n.Op == Variable || slices.ContainsFunc(n.Args, learned)
	}
	return c.isElementwise() && !slices.ContainsFunc(c.extras, learned)
}

// apply repeats the change on other operands.
func (c scoreChange) apply(b *Builder, score *Node, extras []*Node) *Node {
	if c.outlined != nil {
		return b.Inline(c.outlined, slices.Concat([]*Node{score}, extras))[0]
	}
	copies := map[*Node]*Node{c.score: score}
	for i, extra := range c.extras {
		copies[extra] = extras[i]
	}
	for _, n := range c.steps {
		args := make([]*Node, len(n.Args))
		for i, arg := range n.Args {
			args[i] = copies[arg]
		}
		copies[n] = b.Like(n, args...)
	}
	return copies[c.changed]
}

// outline returns the change as attention's Sub.
func (c scoreChange) outline() *Graph {
	var b Builder
	score := b.Input(0, c.score.Type)
	extras := make([]*Node, len(c.extras))
	for i, extra := range c.extras {
		extras[i] = b.Input(1+i, extra.Type)
	}
	changed := c.apply(&b, score, extras)
	slope := b.Gradients([]*Node{changed}, []*Node{b.Const(changed.Type, 1)}, []*Node{score})[0]
	if slope == nil {
		slope = b.Const(score.Type, 0)
	}
	b.Graph.Outputs = []*Node{changed, slope}
	return Rewrite(&b.Graph, func(r *Rewriter, old *Node) *Node {
		if old.Op.IsComposite() {
			return r.Expand(r.Moved(old))
		}
		return r.Copy(old)
	})
}

// explicitAttention spells attention out, score matrix and all, for what no kernel can hold. It
// computes halves in f32, and rounds once.
func explicitAttention(b *Builder, args []*Node, change scoreChange) (out, lse *Node) {
	mask := args[AttentionMask]
	batch, heads := mask.Shape[0], mask.Shape[1]
	// byHead also clears the rows that the mask hides along all of an axis: in a product, a weight of
	// zero would not hide a NaN.
	byHead := func(x *Node, axis int) *Node {
		length, own, width := x.Shape[1], x.Shape[2], x.Shape[3]
		x = b.Reshape(b.Permute(b.Cast(x, Wide(x.DType)), 0, 2, 1, 3), batch, own, 1, length, width)
		x = b.Reshape(b.Broadcast(x, []int{batch, own, heads / own, length, width}), batch, heads, length, width)
		seen := b.Reshape(b.Reduce(ReduceMax, mask, Axis(axis)), batch, heads, length, 1)
		return b.Keep(b.Broadcast(seen, x.Shape), x)
	}
	scores := b.Apply(MatMul, byHead(args[AttentionQ], 3), b.T(byHead(args[AttentionK], 2)))
	scores = b.Keep(mask, b.Mul(scores, b.Broadcast(args[AttentionScale], scores.Shape)))
	never := b.Const(scores.Type, math.Inf(-1))
	extras := slices.Clone(change.extras)
	for i, extra := range extras {
		if extra.DType.IsFloat() && change.isElementwise() {
			extras[i] = b.Keep(mask, extra) // so that a NaN under the mask stays out of its gradient
		}
	}
	scores = b.Apply(Where, mask, change.apply(b, scores, extras), never)
	empty := b.across(ReduceMin, b.Apply(Eq, scores, never), Axis(3))
	weights := b.Emit(Node{Op: Softmax, Args: []*Node{b.Drop(empty, scores)}, Attr: Attr{Axes: Axis(3)}})
	if sub := change.outlined; sub != nil && len(sub.Outputs) > AttentionFactor {
		weights = b.Mul(weights, b.Inline(sub, slices.Concat([]*Node{scores}, extras))[AttentionFactor])
	}
	out = b.Apply(MatMul, b.Drop(empty, weights), byHead(args[AttentionV], 2))
	highest := b.Reduce(ReduceMax, scores, Axis(3))
	lse = b.Add(highest, b.Apply(Log, b.Reduce(Sum, b.Apply(Exp, b.belowMax(b.Drop(empty, scores), Axis(3))), Axis(3))))
	return b.Cast(b.Permute(out, 0, 2, 1, 3), args[AttentionQ].DType), b.Reshape(lse, mask.Shape[:3]...)
}
