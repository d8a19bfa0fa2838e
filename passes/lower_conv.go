package passes

import (
	"slices"

	"github.com/gocompile/gocompile/graph"
	"github.com/gocompile/gocompile/graph/kernel"
)

// convolution is the part of lower that maps one onto its iteration space. With fewer than the most sweeps,
// the first are of a single tap over a single element.
func (l *lowering) convolution(n *graph.Node, out kernel.BufferID) {
	factors, made := n.ConvFactors()
	sweeps := n.Sweeps()
	missing := graph.MaxSweeps - len(sweeps)
	g := newGroup(kernel.Convolution, make([]int, kernel.ConvRank), n)
	g.sweeps = append(slices.Repeat([]graph.Sweep{{Taps: 1, Stride: 1, Dilation: 1}}, missing), sweeps...)
	g.Made, g.Pace = made, kernel.StepOf(sweeps[len(sweeps)-1].Stride)

	var walks [len(factors)]graph.Layout
	for i, factor := range factors {
		shape := factor.Shape
		if i != graph.ConvW {
			shape = slices.Insert(slices.Clone(shape), 3, slices.Repeat([]int{1}, missing)...)
		}
		for d, dim := range kernel.ConvDims[i] {
			g.space[dim] = shape[d]
		}
		walks[i] = spread(g.space, shape, kernel.ConvDims[i]...)
	}
	var given []kernel.Value
	for i, factor := range factors {
		switch i {
		case made:
		case graph.ConvW:
			given = append(given, g.load(l.read(factor, walks[i])))
		default:
			given = append(given, l.value(g, factor, walks[i]))
		}
	}
	g.store(out, walks[made], g.apply(graph.MatMul, graph.F32, given...))
	l.add(g)
}
