package cpu

import (
	"testing"

	"github.com/gocompile/gocompile/graph"
	"github.com/gocompile/gocompile/graph/kernel"
)

var float8s = []graph.DType{graph.E4M3, graph.E5M2}

func TestEveryFloat8ToF32(t *testing.T) {
	onEachTarget(t, func(t *testing.T, target Target) {
		for _, dtype := range float8s {
			s := newSketch(t, kernel.Loop, 256)
			x := s.load(dtype, s.layout(0))
			wide := s.store(s.cast(graph.F32, x), s.layout(0))
			for i := range 256 {
				s.input(x).set(i, graph.Bits(i))
			}
			run(t, target, s.call(), s.buffers)
			for i, got := range wide.floats() {
				if want := graph.Bits(i).Float(dtype); unitsOff(got, want) != 0 {
					t.Fatalf("%v %#02x is %v, but widens to %v", dtype, i, want, got)
				}
			}
		}
	})
}

func TestFloat8RoundsToNearestEven(t *testing.T) {
	lower := []int{0, 1, 0xffff} // with every upper half, these are all the ties and their neighbours
	checkRounding(t, lower, graph.E4M3, graph.E5M2)
}

func TestFloat8AtEveryStride(t *testing.T) {
	onEachTarget(t, func(t *testing.T, target Target) {
		for _, stride := range []int{1, 2, -3} {
			for _, n := range edgeSizes(target) {
				s := newSketch(t, kernel.Loop, 3, n)
				strides := []int{4 * n, stride}
				x, perRow := s.load(graph.E4M3, strides), s.load(graph.E5M2, s.layout(0))
				chosen := s.op(graph.Where, s.load(graph.Bool, s.layout(0, 1)), x, s.constant(graph.E4M3, 0.1))
				s.store(s.cast(graph.E5M2, s.op(graph.Mul, s.cast(graph.F32, chosen), s.cast(graph.F32, perRow))), strides)
				s.check(target, 0)
			}
		}
	})
}
