package graph_test

import (
	"errors"
	"testing"

	"github.com/gocompile/gocompile/graph"
	"github.com/gocompile/gocompile/runtime/interp"
)

func TestExpansionsMatchDefinitions(t *testing.T) {
	edges := func(b *bench) *graph.Node { return b.floats(0, 0.3, -2, 7, 1e-30, 1e30, -200, inf, -inf, nan) }
	rows := func(b *bench) *graph.Node {
		return b.data(graph.F32, []int{6, 3}, 1, 2, 3, 1e4, 1e4, -1e4, 0, -inf, 1, -inf, -inf, -inf, 1, nan, 2, inf, 0, 0)
	}
	covered := map[graph.Op]bool{}
	check := func(build func(b *bench) *graph.Node) {
		t.Helper()
		b := newBench(t, 1)
		n := build(b)
		expanded := b.Expand(n)
		if !expanded.Is(n.Type) {
			t.Fatalf("%s expands to %s", n, expanded)
		}
		both := b.run(expanded, n)
		b.wantClose(both[0], both[1], 1e-6)
		covered[n.Op] = true
	}

	check(func(b *bench) *graph.Node { return b.Apply(graph.Rsqrt, edges(b)) })
	check(func(b *bench) *graph.Node { return b.Apply(graph.SiLU, edges(b)) })
	check(func(b *bench) *graph.Node {
		return b.Apply(graph.Lerp, b.floats(1e30, 3, 1, 1, 1, 1), b.floats(3, 1e30, 5, 5, 5, 5), b.floats(1, 0, 0.25, 0.75, -2, nan))
	})
	for _, shape := range [][]int{{2, 3, 4}, {1, 5, 1}, {2, 0, 3}} {
		for axes := range graph.AllAxes(3) + 1 {
			check(func(b *bench) *graph.Node { return b.over(graph.Softmax, axes, b.noise(shape...)) })
			check(func(b *bench) *graph.Node { return b.over(graph.LogSoftmax, axes, b.noise(shape...)) })
			check(func(b *bench) *graph.Node { return b.over(graph.RMSNorm, axes, b.noise(shape...), b.number(0.01)) })
		}
	}
	check(func(b *bench) *graph.Node { return b.over(graph.Softmax, graph.Axis(1), rows(b)) })
	check(func(b *bench) *graph.Node { return b.over(graph.LogSoftmax, graph.Axis(1), rows(b)) })
	check(func(b *bench) *graph.Node { return b.over(graph.RMSNorm, graph.Axis(1), rows(b), b.number(1e-5)) })
	check(func(b *bench) *graph.Node { return b.crossEntropy(rows(b), b.ints(2, 0, 0, 1, 0, 1)) })
	check(func(b *bench) *graph.Node { return b.crossEntropy(rows(b), b.ints(0, 2, 1, -100, -100, -100)) })
	check(func(b *bench) *graph.Node { return b.crossEntropy(b.noise(0, 3), b.ints()) })
	check(func(b *bench) *graph.Node { return b.crossEntropy(b.noise(1, 1), b.ints(0)) })
	check(func(b *bench) *graph.Node { return b.float8MatMul(graph.Rowwise, b.noise(2, 3), b.noise(3, 4)) })
	check(func(b *bench) *graph.Node { return b.moveRows(rows(b)) })
	for made := range 3 {
		check(func(b *bench) *graph.Node { return b.convolution(made, b.noise) })
	}

	for _, op := range graph.Ops(nil) {
		if op.IsComposite() && op.HasGradient() && !covered[op] {
			t.Errorf("%s has no case", op)
		}
	}
}

// moveRows swaps two runs of x's six rows, and leaves gaps on both sides.
func (b *bench) moveRows(x *graph.Node) *graph.Node {
	return b.Emit(graph.Node{Op: graph.MoveRows, Args: []*graph.Node{x, b.ints(0, 2, 3), b.ints(5, 0, 1), b.ints(2, 0, 3)}, Attr: graph.Attr{Index: 8}})
}

func TestUniformIsSplitMix64(t *testing.T) {
	// The generator's first outputs from the seed 0, whose first state is its increment.
	outputs := []uint64{0xe220a8397b1dcdaf, 0x6e789e6aa1b965f4, 0x06c45d188009454f, 0xf88bb8a8724c81ec}
	var want []float64
	for _, word := range outputs {
		want = append(want, float64(word>>40)*0x1p-24)
	}
	b := newBench(t, 1)
	key := b.ConstInt(graph.Type{DType: graph.I64}, 0x9e3779b97f4a7c15-1<<64)
	n := b.Emit(graph.Node{Op: graph.Uniform, Type: graph.Type{Shape: []int{2, 2}}, Args: []*graph.Node{key}})
	b.wantClose(b.run(b.Expand(n))[0], want, 0)
}

func TestCheckIndexNamesTheCulprit(t *testing.T) {
	for _, c := range []struct {
		shape []int
		index []float64
		want  string
	}{
		{[]int{0}, nil, ""},
		{[]int{2, 2}, []float64{0, 4, 2, 2}, ""},
		{nil, []float64{5}, "embedding: index 5 is out of range for size 5"},
		{[]int{3}, []float64{1, -1, 9}, "embedding: index -1 is out of range for size 5"},
	} {
		b := newBench(t, 1)
		index := b.data(graph.I32, c.shape, c.index...)
		b.Expand(&graph.Node{Op: graph.CheckIndex, Args: []*graph.Node{index}, Attr: graph.Attr{Index: 5, Text: "embedding"}})
		_, _, err := interp.Run(&b.Graph, b.inputs, nil)
		failure, failed := errors.AsType[*graph.Failure](err)
		if failed && failure.Error() != c.want || !failed && (err != nil || c.want != "") {
			t.Errorf("%v: got %v, want %q", c.index, err, c.want)
		}
	}
}
