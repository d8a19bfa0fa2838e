package graph_test

import (
	"testing"

	"github.com/gocompile/gocompile/graph"
)

func TestViewsOfOneValueArePutTogether(t *testing.T) {
	matrix := graph.RowMajor([]int{4, 6})
	rows := func(start, length int) graph.Layout { return matrix.Narrow(0, start, length) }
	columns := func(start, length int) graph.Layout { return matrix.Narrow(1, start, length) }
	alternate := func(start int) graph.Layout { return graph.RowMajor([]int{4, 3, 2}).Narrow(2, start, 1) }
	for _, c := range []struct {
		name             string
		views            []graph.Layout
		concats, updates int
	}{
		{"transposed", []graph.Layout{matrix.Transpose(0, 1)}, 0, 0},
		{"flipped", []graph.Layout{matrix.Flip(graph.AllAxes(2))}, 0, 0},
		{"broadcast", []graph.Layout{matrix.Expand([]int{3, 4, 6})}, 0, 0},
		{"empty", []graph.Layout{rows(4, 0)}, 0, 0},
		{"bands of rows", []graph.Layout{rows(1, 3), rows(0, 1)}, 1, 0},
		{"bands of columns", []graph.Layout{columns(0, 2), columns(3, 3), columns(2, 1)}, 1, 0},
		{"gaps", []graph.Layout{columns(1, 1), columns(3, 2)}, 1, 0},
		{"one band twice", []graph.Layout{columns(1, 2), columns(1, 2).Transpose(0, 1)}, 1, 0},
		{"a band and the whole", []graph.Layout{columns(1, 2), matrix}, 1, 0},
		{"stride 2", []graph.Layout{alternate(0), alternate(1)}, 1, 0},
		{"flipped and broadcast bands", []graph.Layout{columns(0, 3).Flip(graph.Axis(1)), columns(3, 3).Expand([]int{2, 4, 3})}, 1, 0},
		{"overlapping bands", []graph.Layout{columns(0, 4), columns(2, 4)}, 0, 2},
		{"a row and a column", []graph.Layout{rows(1, 1), columns(2, 1)}, 0, 2},
		{"a block", []graph.Layout{rows(1, 2).Narrow(1, 2, 3)}, 0, 1},
	} {
		t.Run(c.name, func(t *testing.T) {
			b := newBench(t, 1)
			x := b.variable(matrix.Shape...)
			var views []*graph.Node
			for _, l := range c.views {
				views = append(views, b.View(x, l))
			}
			b.checkGradients(views...)
			if ops := b.ops(); ops[graph.Concat] != c.concats || ops[graph.Update] != c.updates {
				t.Errorf("want %d concats and %d updates in\n%s", c.concats, c.updates, &b.Graph)
			}
		})
	}
}

// Relative positions are often laid out by repeating a vector, and cutting it into longer rows. Each
// step is an ordinary view, yet together they read one element at several indices with no stride of 0.
func TestSkewedBroadcastHasItsGradient(t *testing.T) {
	b := newBench(t, 1)
	repeated := b.Reshape(b.Broadcast(b.variable(5), []int{4, 5}), 20)
	b.checkGradients(b.Narrow(b.Reshape(b.Narrow(repeated, 0, 0, 18), 3, 6), 1, 0, 3))
}

func TestRandomViewsHaveTheirGradients(t *testing.T) {
	for seed := range uint64(3000) {
		b := newBench(t, seed)
		x := b.variable(randomShape(b.random, 24)...)
		// Each element of each view sends its seed back to the element of x that it reads.
		views, sources := []*graph.Node{x}, [][]int{count(x.Len())}
		var seeds []*graph.Node
		want := make([]float64, x.Len())
		for range 1 + b.random.IntN(3) {
			parent := b.random.IntN(len(views)) * b.random.IntN(2)
			l := randomLayout(b.random, views[parent].Len())
			for l.MayOverlap() {
				l = randomLayout(b.random, views[parent].Len())
			}
			reads := enumerate(l)
			seeds = append(seeds, b.noise(l.Shape...))
			for i, seed := range b.run(seeds[len(seeds)-1])[0] {
				reads[i] = sources[parent][reads[i]]
				want[reads[i]] += seed
			}
			views, sources = append(views, b.View(views[parent], l)), append(sources, reads)
		}
		b.wantClose(b.run(b.gradients(views[1:], seeds)...)[0], want, 1e-5)
	}
}
