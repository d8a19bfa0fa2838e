package cpu

import (
	"testing"

	"github.com/gocompile/gocompile/graph"
	"github.com/gocompile/gocompile/graph/kernel"
	"github.com/gocompile/gocompile/graph/kernel/kerneltest"
)

var float8s = []graph.DType{graph.E4M3, graph.E5M2}

func TestEveryFloat8ToF32(t *testing.T) {
	onEachTarget(t, func(t *testing.T, target Target) {
		for _, dtype := range float8s {
			s := kerneltest.New(t, kernel.Loop, 256)
			x := s.Load(dtype, s.Layout(0))
			wide := s.Store(s.Cast(graph.F32, x), s.Layout(0))
			for i := range 256 {
				s.Input(x).Set(i, graph.Bits(i))
			}
			run(t, target, s.Call(), s.Buffers)
			for i, got := range wide.Floats() {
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
				s := kerneltest.New(t, kernel.Loop, 3, n)
				strides := []int{4 * n, stride}
				x, perRow := s.Load(graph.E4M3, strides), s.Load(graph.E5M2, s.Layout(0))
				chosen := s.Op(graph.Where, s.Load(graph.Bool, s.Layout(0, 1)), x, s.Constant(graph.E4M3, 0.1))
				s.Store(s.Cast(graph.E5M2, s.Op(graph.Mul, s.Cast(graph.F32, chosen), s.Cast(graph.F32, perRow))), strides)
				s.Check(on(target), 0)
			}
		}
	})
}
