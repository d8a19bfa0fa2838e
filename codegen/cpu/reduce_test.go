package cpu

import (
	"fmt"
	"math"
	"testing"

	"github.com/gocompile/gocompile/graph"
	"github.com/gocompile/gocompile/graph/kernel/kerneltest"
)

func TestDependentPasses(t *testing.T) {
	onEachTarget(t, func(t *testing.T, target Target) {
		for _, n := range append(edgeSizes(target), 300) {
			kerneltest.Softmax(t, 37, n).Check(on(target), 1e-6)

			down := kerneltest.Reducing(t, 1, 3, n, 5)
			kerneltest.SoftmaxOver(down, down.Layout(0, 2, 1), down.Layout(0, 1))
			down.Check(on(target), 1e-6)
		}
		all := kerneltest.Reducing(t, 2, 3, 5000)
		kerneltest.SoftmaxOver(all, all.Layout(1, 0), all.Layout())
		all.Check(on(target), 1e-6)
	})
}

func TestShortRowsAreReducedSideBySide(t *testing.T) {
	onEachTarget(t, func(t *testing.T, target Target) {
		for n := 2; n <= 6; n++ {
			s := kerneltest.Softmax(t, 45, n)
			if lane := planReduction(s.Call().Kernel).kept.lane; lane != 0 {
				t.Errorf("rows of %d have their lanes along %d", n, lane)
			}
			s.Check(on(target), 1e-6)
		}
	})
}

func TestRowsTooLongToSaveAreComputedAgain(t *testing.T) {
	target := hostTarget(t)
	for n, saves := range map[int]bool{maxSavedBytes / f32Size: true, maxSavedBytes/f32Size + 1: false} {
		s := kerneltest.Softmax(t, 1, n)
		if scratch := target.Bind(s.Call()).Scratch; (scratch > 0) != saves {
			t.Errorf("a row of %d takes %d bytes of scratch", n, scratch)
		}
		s.Check(on(target), 1e-6)
	}
}

func TestColumnSums(t *testing.T) {
	onEachTarget(t, func(t *testing.T, target Target) {
		for _, columns := range append(edgeSizes(target), 129, 300) {
			for _, rows := range []int{1, 63, 64, 65, 600} {
				kerneltest.ColumnSums(t, rows, columns).Check(on(target), 1e-6)
			}
		}
	})
}

func TestReductionsInEveryMode(t *testing.T) {
	modes := []struct {
		name        string
		reduced     int
		dims, order []int
	}{
		{"rows", 3, []int{3, 5, 2, 3, 19}, []int{2, 0, 3, 1, 4}},
		{"columns", 2, []int{2, 3, 21, 11, 13}, []int{3, 0, 4, 1, 2}},
		{"all", 3, []int{7, 41, 67}, []int{1, 0, 2}},
		{"one long row", 1, []int{2*taskElements + 1}, []int{0}},
	}
	onEachTarget(t, func(t *testing.T, target Target) {
		for _, mode := range modes {
			s := kerneltest.Reducing(t, mode.reduced, mode.dims...)
			each, perRow := s.Layout(mode.order...), s.Layout([]int{0, 1, 2}[:len(mode.dims)-mode.reduced]...)
			x, spoilt := s.Load(graph.F32, each), s.Load(graph.F32, each)
			s.Input(spoilt).Floats()[17] = float32(math.NaN())
			hundreds := s.Op(graph.Mul, x, s.Constant(graph.F32, 100))
			negative := s.Op(graph.Sub, s.Cast(graph.I32, hundreds), s.Constant(graph.I32, 1000))
			for _, v := range []valueID{x, spoilt, negative, s.Iota(5, each), s.Load(graph.F32, perRow)} {
				for _, op := range []graph.Op{graph.Sum, graph.ReduceMax, graph.ReduceMin} {
					s.Store(s.Op(op, v), perRow)
				}
			}
			s.Store(s.Op(graph.ReduceMax, s.Op(graph.Lt, s.Constant(graph.F32, 2.5), x)), perRow)
			s.Store(s.Op(graph.ReduceMin, s.Op(graph.Lt, x, s.Constant(graph.F32, 2.5))), perRow)
			s.Store(hundreds, each)
			t.Run(mode.name, func(t *testing.T) { s.T = t; s.Check(on(target), 1e-6) })
		}
	})
}

func TestReductionsOfF64AndWidenedHalves(t *testing.T) {
	onEachTarget(t, func(t *testing.T, target Target) {
		for _, order := range [][]int{{0, 1}, {1, 0}} {
			s := kerneltest.Reducing(t, 1, 19, 601)
			each, perRow := s.Layout(order...), s.Layout(0)
			x := s.Load(graph.F64, each)
			s.Input(x).Set(17, graph.FloatBits(graph.F64, math.NaN()))
			for _, op := range []graph.Op{graph.Sum, graph.ReduceMax, graph.ReduceMin} {
				s.Store(s.Op(op, x), perRow)
			}
			for _, dtype := range halves {
				s.Store(s.Cast(dtype, s.Op(graph.Sum, s.Cast(graph.F32, s.Load(dtype, each)))), perRow)
			}
			s.Check(on(target), 1e-12)
		}
	})
}

func TestRandomReductions(t *testing.T) {
	onEachTarget(t, func(t *testing.T, target Target) {
		rng := kerneltest.Seeded()
		for range 20 {
			dims := make([]int, 1+rng.IntN(4))
			for d := range dims {
				dims[d] = []int{1, 2, 3, 7, 17, 70}[rng.IntN(6-len(dims)/3)]
			}
			s := kerneltest.Reducing(t, 1+rng.IntN(len(dims)), dims...)
			anyLayout := func() []int { return s.Layout(rng.Perm(len(dims))[rng.IntN(2):]...) }
			x := s.Op(graph.Mul, s.Load(graph.F32, anyLayout()), s.Load(graph.F32, anyLayout()))
			if rng.IntN(2) == 0 {
				x = s.Op(graph.Sub, x, s.Op(graph.ReduceMax, x))
			}
			if rng.IntN(2) == 0 {
				s.Store(x, s.Layout(rng.Perm(len(dims))...))
			}
			s.Store(s.Op(graph.Sum, x), s.Layout(rng.Perm(len(dims)-s.Kernel.Reduced)...))
			s.Check(on(target), 1e-6)
		}
	})
}

func TestLongSumsDoNotDrift(t *testing.T) {
	const n = 10_000_000
	tenth := float64(float32(0.1))
	onEachTarget(t, func(t *testing.T, target Target) {
		for _, strides := range [][]int{{0}, {0, 0}, {1, 0}} {
			s := kerneltest.Reducing(t, 1, []int{2, n}[2-len(strides):]...)
			x := s.Load(graph.F32, strides)
			for i := range s.Input(x).Floats() {
				s.Input(x).Floats()[i] = float32(tenth)
			}
			out := s.Store(s.Op(graph.Sum, x), strides)
			run(t, target, s.Call(), s.Buffers)
			if got := float64(out.Floats()[0]); !kerneltest.Near(got, n*tenth, 1e-7*n*tenth) {
				t.Errorf("strides %v: got %v, want %v", strides, got, n*tenth)
			}
		}
	})
}

func BenchmarkSoftmax(b *testing.B) {
	for _, mask := range []float64{0, -80, -1e9, math.Inf(-1)} {
		s := kerneltest.Softmax(b, 2048, 512)
		for i, scores := 1, s.Buffer(0); i < scores.Len(); i += 2 {
			scores.SetFloat(i, scores.Float(i)+mask)
		}
		b.Run(fmt.Sprint("mask=", mask), func(b *testing.B) { measure(b, s.Call(), s.Buffers, 2048*512, "Gelements/s") })
	}
}

func BenchmarkRMSNorm(b *testing.B) {
	s := kerneltest.Reducing(b, 1, 2048, 64)
	x := s.Load(graph.F32, s.Layout(0, 1))
	scale := s.Op(graph.Div, s.Constant(graph.F32, 8), s.Op(graph.Sqrt, s.Op(graph.Sum, s.Op(graph.Mul, x, x))))
	s.Store(s.Op(graph.Mul, s.Op(graph.Mul, x, scale), s.Load(graph.F32, s.Layout(1))), s.Layout(0, 1))
	measure(b, s.Call(), s.Buffers, 2048*64, "Gelements/s")
}

func BenchmarkColumnSums(b *testing.B) {
	s := kerneltest.ColumnSums(b, 2048, 512)
	measure(b, s.Call(), s.Buffers, 2048*512, "Gelements/s")
}

func BenchmarkSumOfSquares(b *testing.B) {
	const n = 20 << 20
	s := kerneltest.Reducing(b, 1, n)
	x := s.Load(graph.F32, s.Layout(0))
	s.Store(s.Op(graph.Sum, s.Op(graph.Mul, x, x)), s.Layout())
	measure(b, s.Call(), s.Buffers, 4*n, "GB/s")
}
