package cpu

import (
	"fmt"
	"math"
	"slices"
	"testing"

	"github.com/gocompile/gocompile/graph"
	"github.com/gocompile/gocompile/graph/kernel"
)

// edgeSizes returns 1, and the sizes around one and two vectors.
func edgeSizes(target Target) []int {
	return []int{1, 2, target.Lanes - 1, target.Lanes, target.Lanes + 1, 2*target.Lanes + 1}
}

// adamW updates n parameters and their two moments in place.
func adamW(t testing.TB, n int) *sketch {
	s := newSketch(t, kernel.Loop, n)
	each, once := s.layout(0), s.layout()
	p, g, m, v := s.load(graph.F32, each), s.load(graph.F32, each), s.load(graph.F32, each), s.load(graph.F32, each)
	rate, bias := s.load(graph.F32, once), s.op(graph.Abs, s.load(graph.F32, once))
	blend := func(old, fresh valueID, weight float64) valueID {
		return s.op(graph.Add, old, s.op(graph.Mul, s.op(graph.Sub, fresh, old), s.constant(graph.F32, weight)))
	}
	m1, v1 := blend(m, g, 0.1), blend(s.op(graph.Abs, v), s.op(graph.Mul, g, g), 0.001)
	scale := s.op(graph.Add, s.op(graph.Div, s.op(graph.Sqrt, v1), s.op(graph.Sqrt, bias)), s.constant(graph.F32, 1e-8))
	s.storeOver(m, m1)
	s.storeOver(v, v1)
	s.storeOver(p, s.op(graph.Sub, p, s.op(graph.Mul, rate, s.op(graph.Div, m1, scale))))
	return s
}

// rotary turns interleaved pairs of [batch, position, head, 2·pairs].
func rotary(t testing.TB, batch, positions, heads, pairs int) *sketch {
	s := newSketch(t, kernel.Loop, batch, positions, heads, pairs)
	double := s.layout(0, 1, 2, 3)
	for d := range double {
		double[d] *= 2
	}
	x, y := s.load(graph.F32, double), s.load(graph.F32, double)
	cos, sin := s.load(graph.F32, s.layout(1, 3)), s.load(graph.F32, s.layout(1, 3))
	s.store(s.op(graph.Sub, s.op(graph.Mul, x, cos), s.op(graph.Mul, y, sin)), double)
	s.store(s.op(graph.Add, s.op(graph.Mul, x, sin), s.op(graph.Mul, y, cos)), s.layout(0, 2, 1, 3))
	return s
}

// rotaryByFlip turns the pairs of [batch, position, head, 2·half] as x·cos + flip(x)·sin. A pair's
// elements are half apart in the result, and so they are in x unless they are adjacent.
func rotaryByFlip(t testing.TB, dtype graph.DType, batch, positions, heads, half int, adjacent bool) *sketch {
	s := newSketch(t, kernel.Loop, batch, positions, heads, 2, half)
	apart, table := s.layout(0, 1, 2, 3, 4), s.layout(1, 3, 4)
	source := apart
	if adjacent {
		source = s.layout(0, 1, 2, 4, 3)
	}
	flipped := slices.Clone(source)
	flipped[3] *= -1
	direct := s.op(graph.Mul, s.cast(graph.F32, s.load(dtype, source)), s.load(graph.F32, table))
	crossed := s.op(graph.Mul, s.cast(graph.F32, s.load(dtype, flipped)), s.load(graph.F32, table))
	s.store(s.cast(dtype, s.op(graph.Mul, s.op(graph.Add, direct, crossed), s.load(graph.F32, s.layout()))), apart)
	return s
}

func TestShortRowsShareVectors(t *testing.T) {
	onEachTarget(t, func(t *testing.T, target Target) {
		for _, dtype := range []graph.DType{graph.F32, graph.BF16} {
			for _, half := range []int{2, 3, 4, 5, 8, 9} {
				for _, heads := range []int{2, 3, 8} {
					rotaryByFlip(t, dtype, 3, 67, heads, half, false).check(target, 0)
					rotaryByFlip(t, dtype, 2, 2, heads, half, true).check(target, 0)
				}
			}
			c := rotaryByFlip(t, dtype, 8, 16, 8, 4, false).call()
			if _, ok := target.bindBundles(c); target.mayBundle(c.Kernel) && !ok {
				t.Errorf("the rows of a head of 8 %v are not bundled", dtype)
			}
		}
	})
}

func TestRandomLayouts(t *testing.T) {
	onEachTarget(t, func(t *testing.T, target Target) {
		rng := seeded()
		for range 30 {
			s := newSketch(t, kernel.Loop, 1+rng.IntN(9), 1+rng.IntN(5), 1+rng.IntN(4))
			x, y := s.load(graph.F32, s.layout(0, 1, 2)), s.load(graph.F32, s.layout(rng.Perm(3)[rng.IntN(2):]...))
			s.storeOver(x, s.op(graph.Sub, x, y))
			s.store(y, s.layout(rng.Perm(3)...))
			s.check(target, 0)
		}
	})
}

func TestPointwiseIsExact(t *testing.T) {
	onEachTarget(t, func(t *testing.T, target Target) {
		for _, n := range append(edgeSizes(target), taskElements-1, taskElements+1, 3*taskElements+5) {
			adamW(t, n).check(target, 0)
		}
		for _, pairs := range edgeSizes(target) {
			rotary(t, 3, 5, 3, pairs).check(target, 0)
		}
		rotary(t, 7, 101, 5, 4).check(target, 0)
		rotary(t, 2, 1, 3, taskElements+3).check(target, 0)
	})
}

func TestStridesOfEveryType(t *testing.T) {
	onEachTarget(t, func(t *testing.T, target Target) {
		for _, dtype := range []graph.DType{graph.Bool, graph.I32, graph.I64, graph.BF16, graph.F32, graph.F64} {
			for _, n := range edgeSizes(target)[2:] {
				s := newSketch(t, kernel.Loop, 5, n)
				transposed, reversed := s.load(dtype, s.layout(1, 0)), s.load(dtype, []int{-n, -1})
				below := s.op(graph.Lt, s.iota(1<<33+2, s.layout(1)), s.iota(1<<33, []int{7, -1}))
				s.store(s.op(graph.Where, below, transposed, reversed), s.layout(0, 1))
				s.store(s.load(dtype, s.layout(0)), s.layout(1, 0))
				s.store(s.load(dtype, []int{2 * n, 2}), []int{2 * n, 2})
				s.check(target, 0)
			}
		}
	})
}

func TestScalarKernel(t *testing.T) {
	s := newSketch(t, kernel.Loop, 1)
	sum := s.constant(graph.F32, 0.1)
	for range 300 {
		sum = s.op(graph.Add, sum, s.load(graph.F32, s.layout()))
	}
	s.store(sum, s.layout())
	s.check(hostTarget(t), 0)
}

func TestConstantsKeepTheirBits(t *testing.T) {
	// 0.1, -0, the least denormal, -Inf and a NaN with a payload.
	constants := map[graph.DType][]graph.Bits{
		graph.F16:  {0x2e66, 0x8000, 1, 0xfc00, 0x7e12},
		graph.BF16: {0x3dcd, 0x8000, 1, 0xff80, 0x7fc3},
		graph.F32:  {0x3dcccccd, 0x80000000, 1, 0xff800000, 0x7fc01234},
		graph.F64:  {0x3fb999999999999a, 1 << 63, 1, 0xfff << 52, 0x7ff8000000001234},
	}
	onEachTarget(t, func(t *testing.T, target Target) {
		for dtype, all := range constants {
			s := newSketch(t, kernel.Loop, 5)
			for _, bits := range all {
				s.store(s.instr(kernel.Instr{Op: graph.Const, DType: dtype, Bits: bits}), s.layout(0))
			}
			run(t, target, s.call(), s.buffers)
			for i, want := range all {
				if got := s.buffers[i].get(4); got != want {
					t.Errorf("%v: got %#x, want %#x", dtype, got, want)
				}
			}
		}
	})
}

func TestOperationsAtTheirEdges(t *testing.T) {
	edges := []float64{0, math.Copysign(0, -1), 1, -1, 2.5, -2.5, 7, 33, 65, 1e-45, 1<<31 - 128, 1 << 31, -1 << 31, -3e9, 1 << 63, -1 << 63, math.Inf(1), math.Inf(-1), math.NaN()}
	ordering := []graph.Op{graph.Max, graph.Min, graph.Eq, graph.Lt, graph.Le}
	integers := append([]graph.Op{graph.Add, graph.Sub, graph.Mul, graph.Div, graph.And, graph.Or, graph.Xor, graph.Shr}, ordering...)
	floats := append([]graph.Op{graph.Add, graph.Sub, graph.Mul, graph.Div, graph.Fmod}, ordering...)
	binary := map[graph.DType][]graph.Op{
		graph.Bool: append([]graph.Op{graph.And, graph.Or, graph.Xor}, ordering...),
		graph.I32:  integers,
		graph.I64:  integers,
		graph.F32:  floats,
		graph.F64:  floats,
	}
	unary := map[graph.DType][]graph.Op{
		graph.I32: {graph.Neg, graph.Abs},
		graph.I64: {graph.Neg, graph.Abs},
		graph.F32: {graph.Neg, graph.Abs, graph.Floor, graph.Round, graph.Sqrt},
		graph.F64: {graph.Neg, graph.Abs, graph.Floor, graph.Round, graph.Sqrt},
	}
	onEachTarget(t, func(t *testing.T, target Target) {
		for dtype, ops := range binary {
			s := newSketch(t, kernel.Loop, len(edges), len(edges))
			x, y, both := s.load(dtype, s.layout(1)), s.load(dtype, s.layout(0)), s.layout(0, 1)
			for i, edge := range edges {
				s.input(x).set(i, graph.FloatBits(dtype, edge))
				s.input(y).set(i, graph.FloatBits(dtype, edge))
			}
			for _, op := range ops {
				s.store(s.op(op, x, y), both)
				s.store(s.op(op, y, x), both)
			}
			for _, op := range unary[dtype] {
				s.store(s.op(op, x), both)
			}
			for to := graph.Bool; graph.Valid(to); to++ {
				s.store(s.cast(to, x), both)
				s.store(s.cast(to, y), both)
			}
			s.check(target, 0)
		}
	})
}

func BenchmarkAdamW(b *testing.B) {
	const n = 20 << 20
	s := adamW(b, n)
	measure(b, s.call(), s.buffers, 7*4*n, "GB/s")
}

func BenchmarkMixedSum(b *testing.B) {
	const n = 20 << 20
	for _, dtype := range []graph.DType{graph.F32, graph.BF16, graph.F16} {
		b.Run(dtype.String(), func(b *testing.B) {
			s := newSketch(b, kernel.Loop, n)
			sum := s.op(graph.Add, s.cast(graph.F32, s.load(dtype, s.layout(0))), s.load(graph.F32, s.layout(0)))
			s.store(s.cast(dtype, sum), s.layout(0))
			measure(b, s.call(), s.buffers, float64(n*(4+2*dtype.Size())), "GB/s")
		})
	}
}

func BenchmarkRotary(b *testing.B) {
	for _, half := range []int{4, 32} {
		for _, adjacent := range []bool{false, true} {
			for _, dtype := range []graph.DType{graph.F32, graph.BF16} {
				s := rotaryByFlip(b, dtype, 8, 256, 32/half, half, adjacent)
				b.Run(fmt.Sprint(dtype, half, adjacent), func(b *testing.B) { measure(b, s.call(), s.buffers, 8*256*64, "Gelements/s") })
			}
		}
	}
}

func BenchmarkBind(b *testing.B) {
	target, c := hostTarget(b), softmax(b, 8, 8).call()
	for b.Loop() {
		target.Bind(c)
	}
}

func BenchmarkCompile(b *testing.B) {
	lib, target := library(b), hostTarget(b)
	attention := newAttention(b, causal, 2, 2, 2, 8, 8, 64)
	for name, c := range map[string]kernel.Call{
		"adamw": adamW(b, 8).call(), "rotary": rotaryByFlip(b, graph.F32, 3, 3, 3, 4, false).call(),
		"softmax": softmax(b, 8, 8).call(), "columns": columnSums(b, 8, 8).call(),
		"attention": attention.forwardCall(), "attention_grad": attention.call(),
	} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				if _, err := lib.Compile(target.Generate(c.Kernel), target.Features); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
