package graph_test

import (
	"slices"
	"testing"

	"github.com/gocompile/gocompile/graph"
)

// scoreChange returns what replaces a score in attention's softmax.
type scoreChange func(b *bench, score *graph.Node) *graph.Node

func softCap(b *bench, score *graph.Node) *graph.Node { return b.Scale(b.Apply(graph.Tanh, score), 2) }

// explicit returns the same change with a step that no kernel can hold.
func explicit(change scoreChange) scoreChange {
	return func(b *bench, score *graph.Node) *graph.Node {
		return b.Concat(3, b.Narrow(change(b, score), 3, 0, 0), change(b, score))
	}
}

// flexAttention has two sequences of 3 queries and 4 keys, and 4 heads that share 2 of keys. The first
// query sees nothing, and no query sees the last key.
func (b *bench) flexAttention(change scoreChange) *graph.Node {
	return b.flexAttentionOf(b.variable(2, 3, 4, 2), b.variable(2, 4, 2, 2), b.variable(2, 4, 2, 2), change)
}

func (b *bench) flexAttentionOf(q, k, v *graph.Node, change scoreChange) *graph.Node {
	mask := b.Broadcast(b.data(graph.Bool, []int{3, 4}, 0, 0, 0, 0, 1, 0, 1, 0, 1, 1, 1, 0), []int{2, 4, 3, 4})
	args := []*graph.Node{q, k, v, b.number(0.7), mask}
	if change != nil {
		score := b.Emit(graph.Node{Op: graph.Score, Type: graph.Type{DType: graph.F32, Shape: mask.Shape}})
		args = append(args, score, change(b, score))
	}
	return b.Apply(graph.FlexAttention, args...)
}

func positions(b *bench, score *graph.Node, axis int) *graph.Node {
	return b.Cast(b.Indices(score.Shape, axis), graph.F32)
}

var fusableChanges = map[string]scoreChange{
	"identity": func(_ *bench, score *graph.Node) *graph.Node { return score },
	"soft cap": softCap,
	"alibi": func(b *bench, score *graph.Node) *graph.Node {
		distance := b.Sub(positions(b, score, 3), positions(b, score, 2))
		return b.Add(score, b.Mul(distance, b.Scale(positions(b, score, 1), 0.25)))
	},
	"composite": func(b *bench, score *graph.Node) *graph.Node { return b.Mul(b.Apply(graph.SiLU, score), score) },
	"no score":  func(b *bench, score *graph.Node) *graph.Node { return positions(b, score, 3) },
	"masks a row": func(b *bench, score *graph.Node) *graph.Node {
		second := b.Apply(graph.Eq, positions(b, score, 2), b.Const(score.Type, 1))
		return b.Apply(graph.Where, second, b.Const(score.Type, -inf), score)
	},
}

func TestFusedAndExplicitAttentionAgree(t *testing.T) {
	for name, change := range fusableChanges {
		t.Run(name, func(t *testing.T) {
			var outs [][]float64
			for _, c := range []struct {
				change scoreChange
				fused  bool
			}{{change, true}, {explicit(change), name == "no score"}} {
				b := newBench(t, 1)
				out := b.Expand(b.flexAttention(c.change))
				outs = append(outs, b.run(out)...)
				b.wantClose(outs[len(outs)-1], outs[0], 1e-6)
				b.checkGradients(out)
				if fused := b.ops()[graph.AttentionGrad] == 1; fused != c.fused {
					t.Errorf("fused is %v in\n%s", fused, &b.Graph)
				}
				if text := b.Graph.String(); parse(t, text).String() != text {
					t.Errorf("does not survive printing:\n%s", text)
				}
			}
		})
	}
}

func TestLearnedBiasGetsItsGradient(t *testing.T) {
	b := newBench(t, 1)
	b.checkGradients(b.Expand(b.flexAttention(func(b *bench, score *graph.Node) *graph.Node {
		return softCap(b, b.Add(score, b.Broadcast(b.variable(4, 1, 4), score.Shape)))
	})))
}

func TestPaddingContributesNothing(t *testing.T) {
	for name, change := range map[string]scoreChange{"plain": nil, "fused": softCap, "explicit": explicit(softCap)} {
		t.Run(name, func(t *testing.T) {
			var want []float64
			for _, padding := range []float64{0, nan, inf} {
				b := newBench(t, 1)
				padded := func(at int, shape ...int) *graph.Node {
					l := graph.RowMajor(shape).Narrow(1, at, 1)
					return b.learn(b.Update(b.noise(shape...), b.Const(graph.Type{DType: graph.F32, Shape: l.Shape}, padding), l))
				}
				out := b.Expand(b.flexAttentionOf(padded(0, 2, 3, 4, 2), padded(3, 2, 4, 2, 2), padded(3, 2, 4, 2, 2), change))
				grads := b.gradients([]*graph.Node{out}, []*graph.Node{b.noise(out.Shape...)})
				got := slices.Concat(b.run(append(grads, out)...)...)
				if want == nil {
					want = got
				}
				b.wantClose(got, want, 0)
			}
		})
	}
}
