package graph_test

import (
	"maps"
	"slices"
	"testing"

	"github.com/gocompile/gocompile/graph"
)

func gradientCases() map[string]func(b *bench) *graph.Node {
	cases := map[string]func(b *bench) *graph.Node{
		"cast": func(b *bench) *graph.Node {
			x := b.learn(b.floats(1.5, -2.5))
			same := b.Emit(graph.Node{Op: graph.Cast, Type: x.Type, Args: []*graph.Node{x}})
			return b.Mul(same, b.Cast(b.Cast(x, graph.I32), graph.F32))
		},
		"where": func(b *bench) *graph.Node {
			return b.Apply(graph.Where, b.data(graph.Bool, []int{3}, 1, 0, 1), b.variable(3), b.variable(3))
		},
		"lerp": func(b *bench) *graph.Node {
			return b.Apply(graph.Lerp, b.variable(3), b.variable(3), b.learn(b.floats(0.2, 0.9, -1)))
		},
		"pow of zero and negative bases": func(b *bench) *graph.Node {
			return b.Apply(graph.Pow, b.learn(b.floats(0, 0, 0, -1.5)), b.floats(0, 1, 2, 3))
		},
		"pow by the exponent of zero": func(b *bench) *graph.Node {
			return b.Apply(graph.Pow, b.floats(0), b.learn(b.floats(2)))
		},
		"ties": func(b *bench) *graph.Node {
			x, y := b.learn(b.floats(1, 1, 0)), b.learn(b.floats(1, 1, 0))
			return b.Concat(0, b.Apply(graph.Max, x, y), b.Apply(graph.Min, x, y), b.Apply(graph.Abs, x), b.Reduce(graph.ReduceMax, x, 1))
		},
		"one value used thrice": func(b *bench) *graph.Node {
			x := b.variable(3)
			return b.Add(b.Mul(x, x), x)
		},
		"concat": func(b *bench) *graph.Node {
			x := b.variable(2, 1, 2)
			return b.Concat(1, x, b.variable(2, 0, 2), b.noise(2, 1, 2), b.variable(2, 3, 2), x)
		},
		"update": func(b *bench) *graph.Node {
			return b.Update(b.variable(3, 4), b.variable(2, 3), graph.Layout{Shape: []int{2, 3}, Strides: []int{2, -4}, Offset: 9})
		},
		"update from itself": func(b *bench) *graph.Node {
			x := b.variable(5)
			return b.Update(x, b.Apply(graph.Exp, b.Narrow(x, 0, 0, 3)), graph.RowMajor(x.Shape).Narrow(0, 2, 3))
		},
		"atan2": func(b *bench) *graph.Node {
			return b.Apply(graph.Atan2, b.learn(b.floats(0.4, -2.3, 3.1, -1.9)), b.learn(b.floats(1.7, 0.9, -1.2, -0.8)))
		},
		"fmod": func(b *bench) *graph.Node {
			return b.Apply(graph.Fmod, b.learn(b.floats(0.4, -2.3, 3.1, -1.9)), b.learn(b.floats(1.7, 0.9, -1.2, -0.8)))
		},
		"cumsum": func(b *bench) *graph.Node { return b.Apply(graph.CumSum, b.variable(2, 4)) },
		"gather": func(b *bench) *graph.Node { return b.Apply(graph.Gather, b.variable(4, 2), b.ints(2, 0, 2, 9, -1)) },
		"scatter_add": func(b *bench) *graph.Node {
			return b.Apply(graph.ScatterAdd, b.variable(3, 2), b.ints(2, 0, 2, 9), b.variable(4, 2))
		},
		"move_rows":       func(b *bench) *graph.Node { return b.moveRows(b.variable(6, 2)) },
		"conv":            func(b *bench) *graph.Node { return b.convolution(graph.ConvY, b.variable) },
		"conv_transposed": func(b *bench) *graph.Node { return b.convolution(graph.ConvX, b.variable) },
		"conv_filters":    func(b *bench) *graph.Node { return b.convolution(graph.ConvW, b.variable) },
		"matmul":          func(b *bench) *graph.Node { return b.Apply(graph.MatMul, b.variable(2, 3, 4), b.variable(2, 4, 2)) },
		"matmul of lines": func(b *bench) *graph.Node { return b.Apply(graph.MatMul, b.variable(1, 3), b.variable(3, 1)) },
		"matmul of none":  func(b *bench) *graph.Node { return b.Apply(graph.MatMul, b.variable(0, 3), b.variable(3, 2)) },
		"grouped_matmul with rows left over": func(b *bench) *graph.Node {
			return b.Apply(graph.GroupedMatMul, b.variable(6, 2), b.variable(4, 2, 3), b.ints(2, 0, -1, 3))
		},
		"grouped_matmul with too few rows": func(b *bench) *graph.Node {
			return b.Apply(graph.GroupedMatMul, b.variable(4, 2), b.variable(3, 2, 3), b.ints(1, 9, 2))
		},
		"grouped_outer": func(b *bench) *graph.Node {
			return b.Apply(graph.GroupedOuter, b.variable(6, 2), b.variable(6, 3), b.ints(2, 0, -1, 3))
		},
		"tap and depend": func(b *bench) *graph.Node {
			return b.Apply(graph.Depend, b.Apply(graph.Tap, b.variable(3)), b.variable(2))
		},
		"cross_entropy": func(b *bench) *graph.Node { return b.crossEntropy(b.variable(4, 3), b.ints(2, -100, 0, 2)) },
		"attention":     func(b *bench) *graph.Node { return b.Expand(b.flexAttention(nil)) },
	}
	anywhere := func(b *bench) *graph.Node { return b.learn(b.floats(-1.7, -0.4, 0.3, 1.2)) }
	positive := func(b *bench) *graph.Node { return b.learn(b.floats(0.4, 0.9, 1.3, 2.1)) }
	apart := func(b *bench) *graph.Node { // so that no step changes which element is the largest
		return b.learn(b.data(graph.F32, []int{2, 2, 3}, 0.3, -0.8, 0.5, 0.9, 0.1, -0.2, -0.6, 0.7, -0.4, 0.2, -1, 0.4))
	}
	for _, op := range []graph.Op{graph.Neg, graph.Abs, graph.Floor, graph.Round, graph.Erf, graph.Expm1, graph.Exp, graph.Sin, graph.Cos, graph.Tanh, graph.Sigmoid, graph.SiLU} {
		cases[op.String()] = func(b *bench) *graph.Node { return b.Apply(op, anywhere(b)) }
	}
	for _, op := range []graph.Op{graph.Sqrt, graph.Rsqrt, graph.Log, graph.Log1p} {
		cases[op.String()] = func(b *bench) *graph.Node { return b.Apply(op, positive(b)) }
	}
	for _, op := range []graph.Op{graph.Add, graph.Sub, graph.Mul, graph.Div, graph.Pow, graph.Max, graph.Min} {
		cases[op.String()] = func(b *bench) *graph.Node { return b.Apply(op, positive(b), b.learn(b.floats(-1.7, 1.4, 0.6, 2.5))) }
	}
	for name, axes := range map[string]graph.Axes{" of rows": graph.Axis(2), " of outer axes": graph.Axis(0) | graph.Axis(2)} {
		for _, op := range []graph.Op{graph.Sum, graph.ReduceMax, graph.ReduceMin, graph.Softmax, graph.LogSoftmax} {
			cases[op.String()+name] = func(b *bench) *graph.Node { return b.over(op, axes, apart(b)) }
		}
		cases["rms_norm"+name] = func(b *bench) *graph.Node { return b.over(graph.RMSNorm, axes, apart(b), b.number(0.1)) }
	}
	return cases
}

func TestGradientsMatchDifferences(t *testing.T) {
	// Differences cannot see these rules, which have tests of their own.
	covered := map[graph.Op]bool{graph.Attach: true, graph.LinearLoss: true, graph.Float8Attach: true, graph.Sample: true}
	for name, build := range gradientCases() {
		b := newBench(t, 1)
		y := build(b)
		for _, n := range b.Graph.Nodes {
			covered[n.Op] = true
		}
		t.Run(name, func(t *testing.T) {
			b.t = t
			b.checkGradients(y)
		})
	}
	for _, op := range graph.Ops(nil) {
		if op.HasGradient() && !covered[op] {
			t.Errorf("%s has no case", op)
		}
	}
}

func TestGradientsFollowDirections(t *testing.T) {
	b := newBench(t, 1)
	x, old, detached, unused := b.variable(2), b.variable(2), b.variable(2), b.variable(2)
	y := b.Mul(b.Apply(graph.Attach, x, old), b.Apply(graph.Detach, detached))
	grads := b.Gradients([]*graph.Node{y}, []*graph.Node{b.Const(y.Type, 1)}, []*graph.Node{old, x, detached, unused})
	if !slices.Equal(grads[1:], []*graph.Node{nil, nil, nil}) {
		t.Errorf("got the gradients %v, want only the first", grads)
	}
	both := b.run(grads[0], detached)
	b.wantClose(both[0], both[1], 0)
}

func TestIgnoredRowsHaveNoGradient(t *testing.T) {
	b := newBench(t, 1)
	losses := b.crossEntropy(b.learn(b.data(graph.F32, []int{2, 2}, nan, inf, 3, 3)), b.ints(-100, 1))
	grads := b.gradients([]*graph.Node{losses}, []*graph.Node{b.floats(nan, 1)})
	b.wantClose(b.run(grads...)[0], []float64{0, 0, 0.5, -0.5}, 0)
}

func TestLinearLossHasOneGradientForBothOperands(t *testing.T) {
	b := newBench(t, 1)
	args := []*graph.Node{b.variable(2, 3), b.variable(3, 4), b.ints(0, 1)}
	losses, seed := b.Emit(graph.Node{Op: graph.LinearLoss, Args: args, Attr: graph.Attr{Index: -100}}), b.noise(2)
	grads := b.gradients([]*graph.Node{losses}, []*graph.Node{seed})
	both := grads[0].Args[0]
	if both.Op != graph.LinearLossGrad || both.Index != -100 || !slices.Equal(both.Args, append(args, seed)) || grads[1].Args[0] != both {
		t.Errorf("got\n%s", &b.Graph)
	}
}

func TestRegionsAreRecomputed(t *testing.T) {
	b := newBench(t, 1)
	x := b.Apply(graph.Sin, b.variable(2, 3))
	for b.Region = 1; b.Region <= 2; b.Region++ {
		hidden := b.Apply(graph.Tanh, b.Apply(graph.MatMul, x, b.T(b.variable(3, 3))))
		attended := b.Narrow(b.Reshape(b.Expand(b.flexAttention(softCap)), 2, 24), 1, 12, 3)
		x = b.Mul(b.Apply(graph.Exp, hidden), b.Add(hidden, attended))
	}
	b.Region = 0
	forward := len(b.Graph.Nodes)
	b.checkGradients(x)

	// The second region's input is all that the backward pass keeps, beside inputs and variables.
	kept, copies := map[*graph.Node]bool{}, map[int]int{}
	for id, live := range b.Graph.Live() {
		if n := b.Graph.Nodes[id]; live && id >= forward {
			if n.Op == graph.Tanh {
				copies[n.Region]++
			}
			for _, arg := range n.Args {
				if arg.Region > 0 && arg.Op != graph.Input && arg.Op != graph.Variable {
					kept[arg] = true
				}
			}
		}
	}
	if len(kept) != 1 || !maps.Equal(copies, map[int]int{-1: 1, -2: 1}) {
		t.Errorf("keeps %v, and has these copies of tanh by region: %v", kept, copies)
	}
}
