package kerneltest

import (
	"math/rand/v2"
	"slices"

	"github.com/gocompile/gocompile/graph"
)

// Conv has the shapes of a convolution's factors, by their numbers.
type Conv struct {
	shapes [3][]int
	sweeps []graph.Sweep
}

// NewConv slides the window as far as the padding lets it.
func NewConv(images, groups, outputs, channels int, sizes []int, sweeps ...graph.Sweep) Conv {
	y, taps := []int{images, groups, outputs}, 1
	for d, s := range sweeps {
		y, taps = append(y, max(0, sizes[d]+2*s.Padding-s.Span())/s.Stride+1), taps*s.Taps
	}
	return Conv{[3][]int{y, append([]int{images, groups, channels}, sizes...), {groups, outputs, channels, taps}}, sweeps}
}

// RandomConv has up to three sweeps of any kind, over images of at least some size.
func RandomConv(rng *rand.Rand, least int) Conv {
	var sizes []int
	var sweeps []graph.Sweep
	for range 1 + rng.IntN(graph.MaxSweeps) {
		sweeps = append(sweeps, graph.Sweep{Taps: 1 + rng.IntN(3), Stride: 1 + rng.IntN(3), Dilation: 1 + rng.IntN(3), Padding: rng.IntN(3)})
		sizes = append(sizes, least+rng.IntN(4))
	}
	return NewConv(2, 2, 2+rng.IntN(9), 2+rng.IntN(2), sizes, sweeps...)
}

// Graph makes one factor, in f32, from the other two.
func (c Conv) Graph(made int) *graph.Graph {
	var b graph.Builder
	n := graph.Node{Op: graph.Conv + graph.Op(made), Type: graph.Type{Shape: c.shapes[made]}, Attr: graph.Window(c.sweeps...)}
	for i, shape := range slices.Delete(c.shapes[:], made, made+1) {
		n.Args = append(n.Args, b.Input(i, graph.Type{DType: graph.F32, Shape: shape}))
	}
	b.Graph.Outputs = []*graph.Node{b.Emit(n)}
	return &b.Graph
}
