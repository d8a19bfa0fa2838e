package cpu

import (
	"math"
	"testing"

	"github.com/gocompile/gocompile/graph"
	"github.com/gocompile/gocompile/graph/kernel"
)

func reducing(t testing.TB, reduced int, dims ...int) *sketch {
	s := newSketch(t, kernel.Loop, dims...)
	s.k.Reduced = reduced
	return s
}

// softmax stores the softmax of each row, and the logarithm of its denominator.
func softmax(t testing.TB, rows, n int) *sketch {
	s := reducing(t, 1, rows, n)
	softmaxOver(s, s.layout(0, 1), s.layout(0))
	return s
}

func softmaxOver(s *sketch, each, perRow []int) {
	x := s.load(graph.F32, each)
	highest := s.op(graph.ReduceMax, x)
	weight := s.op(graph.Exp, s.op(graph.Sub, x, highest))
	total := s.op(graph.Sum, weight)
	s.store(s.op(graph.Div, weight, total), each)
	s.store(s.op(graph.Add, highest, s.op(graph.Log, total)), perRow)
}

// columnSums is the gradient of a weight that scales each column.
func columnSums(t testing.TB, rows, columns int) *sketch {
	s := reducing(t, 1, columns, rows)
	product := s.op(graph.Mul, s.load(graph.F32, s.layout(1, 0)), s.load(graph.F32, s.layout(1)))
	s.store(s.op(graph.Add, s.op(graph.Sum, product), s.load(graph.F32, s.layout(0))), s.layout(0))
	return s
}

func TestDependentPasses(t *testing.T) {
	onEachTarget(t, func(t *testing.T, target Target) {
		for _, n := range append(edgeSizes(target), 300) {
			softmax(t, 37, n).check(target, 1e-6)

			down := reducing(t, 1, 3, n, 5)
			softmaxOver(down, down.layout(0, 2, 1), down.layout(0, 1))
			down.check(target, 1e-6)
		}
		all := reducing(t, 2, 3, 5000)
		softmaxOver(all, all.layout(1, 0), all.layout())
		all.check(target, 1e-6)
	})
}

func TestColumnSums(t *testing.T) {
	onEachTarget(t, func(t *testing.T, target Target) {
		for _, columns := range append(edgeSizes(target), 129, 300) {
			for _, rows := range []int{1, 63, 64, 65, 600} {
				columnSums(t, rows, columns).check(target, 1e-6)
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
			s := reducing(t, mode.reduced, mode.dims...)
			each, perRow := s.layout(mode.order...), s.layout([]int{0, 1, 2}[:len(mode.dims)-mode.reduced]...)
			x, spoilt := s.load(graph.F32, each), s.load(graph.F32, each)
			s.input(spoilt).floats()[17] = float32(math.NaN())
			hundreds := s.op(graph.Mul, x, s.constant(graph.F32, 100))
			negative := s.op(graph.Sub, s.cast(graph.I32, hundreds), s.constant(graph.I32, 1000))
			for _, v := range []valueID{x, spoilt, negative, s.iota(5, each), s.load(graph.F32, perRow)} {
				for _, op := range []graph.Op{graph.Sum, graph.ReduceMax, graph.ReduceMin} {
					s.store(s.op(op, v), perRow)
				}
			}
			s.store(s.op(graph.ReduceMax, s.op(graph.Lt, s.constant(graph.F32, 2.5), x)), perRow)
			s.store(s.op(graph.ReduceMin, s.op(graph.Lt, x, s.constant(graph.F32, 2.5))), perRow)
			s.store(hundreds, each)
			t.Run(mode.name, func(t *testing.T) { s.t = t; s.check(target, 1e-6) })
		}
	})
}

func TestReductionsOfF64AndWidenedHalves(t *testing.T) {
	onEachTarget(t, func(t *testing.T, target Target) {
		for _, order := range [][]int{{0, 1}, {1, 0}} {
			s := reducing(t, 1, 19, 601)
			each, perRow := s.layout(order...), s.layout(0)
			x := s.load(graph.F64, each)
			s.input(x).set(17, graph.FloatBits(graph.F64, math.NaN()))
			for _, op := range []graph.Op{graph.Sum, graph.ReduceMax, graph.ReduceMin} {
				s.store(s.op(op, x), perRow)
			}
			for _, dtype := range halves {
				s.store(s.cast(dtype, s.op(graph.Sum, s.cast(graph.F32, s.load(dtype, each)))), perRow)
			}
			s.check(target, 1e-12)
		}
	})
}

func TestRandomReductions(t *testing.T) {
	onEachTarget(t, func(t *testing.T, target Target) {
		rng := seeded()
		for range 20 {
			dims := make([]int, 1+rng.IntN(4))
			for d := range dims {
				dims[d] = []int{1, 2, 3, 7, 17, 70}[rng.IntN(6-len(dims)/3)]
			}
			s := reducing(t, 1+rng.IntN(len(dims)), dims...)
			anyLayout := func() []int { return s.layout(rng.Perm(len(dims))[rng.IntN(2):]...) }
			x := s.op(graph.Mul, s.load(graph.F32, anyLayout()), s.load(graph.F32, anyLayout()))
			if rng.IntN(2) == 0 {
				x = s.op(graph.Sub, x, s.op(graph.ReduceMax, x))
			}
			if rng.IntN(2) == 0 {
				s.store(x, s.layout(rng.Perm(len(dims))...))
			}
			s.store(s.op(graph.Sum, x), s.layout(rng.Perm(len(dims)-s.k.Reduced)...))
			s.check(target, 1e-6)
		}
	})
}

func TestLongSumsDoNotDrift(t *testing.T) {
	const n = 10_000_000
	tenth := float64(float32(0.1))
	onEachTarget(t, func(t *testing.T, target Target) {
		for _, strides := range [][]int{{0}, {0, 0}, {1, 0}} {
			s := reducing(t, 1, []int{2, n}[2-len(strides):]...)
			x := s.load(graph.F32, strides)
			for i := range s.input(x).floats() {
				s.input(x).floats()[i] = float32(tenth)
			}
			out := s.store(s.op(graph.Sum, x), strides)
			run(t, target, s.call(), s.buffers)
			if got := float64(out.floats()[0]); !near(got, n*tenth, 1e-7*n*tenth) {
				t.Errorf("strides %v: got %v, want %v", strides, got, n*tenth)
			}
		}
	})
}

func BenchmarkSoftmax(b *testing.B) {
	s := softmax(b, 2048, 512)
	measure(b, s.call(), s.buffers, 2048*512, "Gelements/s")
}

func BenchmarkRMSNorm(b *testing.B) {
	s := reducing(b, 1, 2048, 64)
	x := s.load(graph.F32, s.layout(0, 1))
	scale := s.op(graph.Div, s.constant(graph.F32, 8), s.op(graph.Sqrt, s.op(graph.Sum, s.op(graph.Mul, x, x))))
	s.store(s.op(graph.Mul, s.op(graph.Mul, x, scale), s.load(graph.F32, s.layout(1))), s.layout(0, 1))
	measure(b, s.call(), s.buffers, 2048*64, "Gelements/s")
}

func BenchmarkColumnSums(b *testing.B) {
	s := columnSums(b, 2048, 512)
	measure(b, s.call(), s.buffers, 2048*512, "Gelements/s")
}

func BenchmarkSumOfSquares(b *testing.B) {
	const n = 20 << 20
	s := reducing(b, 1, n)
	x := s.load(graph.F32, s.layout(0))
	s.store(s.op(graph.Sum, s.op(graph.Mul, x, x)), s.layout())
	measure(b, s.call(), s.buffers, 4*n, "GB/s")
}
