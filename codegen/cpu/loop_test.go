package cpu

import (
	"fmt"
	"math"
	"runtime"
	"strings"
	"testing"

	"github.com/gocompile/gocompile/graph"
	"github.com/gocompile/gocompile/graph/kernel"
	"github.com/gocompile/gocompile/graph/kernel/kerneltest"
)

// edgeSizes returns 1, and the sizes around one and two vectors.
func edgeSizes(target Target) []int {
	return []int{1, 2, target.Lanes - 1, target.Lanes, target.Lanes + 1, 2*target.Lanes + 1}
}

func TestShortRowsShareVectors(t *testing.T) {
	onEachTarget(t, func(t *testing.T, target Target) {
		for _, dtype := range []graph.DType{graph.F32, graph.BF16} {
			for _, half := range []int{2, 3, 4, 5, 8, 9} {
				for _, heads := range []int{2, 3, 8} {
					kerneltest.RotaryByFlip(t, dtype, 3, 67, heads, half, false).Check(on(target), 0)
					kerneltest.RotaryByFlip(t, dtype, 2, 2, heads, half, true).Check(on(target), 0)
				}
			}
			c := kerneltest.RotaryByFlip(t, dtype, 8, 16, 8, 4, false).Call()
			if _, ok := target.bindBundles(c); target.mayBundle(c.Kernel) && !ok {
				t.Errorf("the rows of a head of 8 %v are not bundled", dtype)
			}
		}
	})
}

func TestRandomLayouts(t *testing.T) {
	onEachTarget(t, func(t *testing.T, target Target) {
		rng := kerneltest.Seeded()
		for range 30 {
			s := kerneltest.New(t, kernel.Loop, 1+rng.IntN(9), 1+rng.IntN(5), 1+rng.IntN(4))
			x, y := s.Load(graph.F32, s.Layout(0, 1, 2)), s.Load(graph.F32, s.Layout(rng.Perm(3)[rng.IntN(2):]...))
			s.StoreOver(x, s.Op(graph.Sub, x, y))
			s.Store(y, s.Layout(rng.Perm(3)...))
			s.Check(on(target), 0)
		}
	})
}

func TestPointwiseIsExact(t *testing.T) {
	onEachTarget(t, func(t *testing.T, target Target) {
		for _, n := range append(edgeSizes(target), taskElements-1, taskElements+1, 3*taskElements+5) {
			kerneltest.AdamW(t, n).Check(on(target), 0)
		}
		for _, pairs := range edgeSizes(target) {
			kerneltest.Rotary(t, 3, 5, 3, pairs).Check(on(target), 0)
		}
		kerneltest.Rotary(t, 7, 101, 5, 4).Check(on(target), 0)
		kerneltest.Rotary(t, 2, 1, 3, taskElements+3).Check(on(target), 0)
	})
}

func TestStridesOfEveryType(t *testing.T) {
	onEachTarget(t, func(t *testing.T, target Target) {
		for _, dtype := range []graph.DType{graph.Bool, graph.I32, graph.I64, graph.BF16, graph.F32, graph.F64} {
			for _, n := range edgeSizes(target)[2:] {
				s := kerneltest.New(t, kernel.Loop, 5, n)
				transposed, reversed := s.Load(dtype, s.Layout(1, 0)), s.Load(dtype, []int{-n, -1})
				below := s.Op(graph.Lt, s.Iota(1<<33+2, s.Layout(1)), s.Iota(1<<33, []int{7, -1}))
				s.Store(s.Op(graph.Where, below, transposed, reversed), s.Layout(0, 1))
				s.Store(s.Load(dtype, s.Layout(0)), s.Layout(1, 0))
				s.Store(s.Load(dtype, []int{2 * n, 2}), []int{2 * n, 2})
				s.Check(on(target), 0)
			}
		}
	})
}

func TestScalarKernel(t *testing.T) {
	s := kerneltest.New(t, kernel.Loop, 1)
	sum := s.Constant(graph.F32, 0.1)
	for range 300 {
		sum = s.Op(graph.Add, sum, s.Load(graph.F32, s.Layout()))
	}
	s.Store(sum, s.Layout())
	s.Check(on(hostTarget(t)), 0)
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
			s := kerneltest.New(t, kernel.Loop, 5)
			for _, bits := range all {
				s.Store(s.Instr(kernel.Instr{Op: graph.Const, DType: dtype, Bits: bits}), s.Layout(0))
			}
			run(t, target, s.Call(), s.Buffers)
			for i, want := range all {
				if got := s.Buffers[i].Get(4); got != want {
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
			s := kerneltest.New(t, kernel.Loop, len(edges), len(edges))
			x, y, both := s.Load(dtype, s.Layout(1)), s.Load(dtype, s.Layout(0)), s.Layout(0, 1)
			for i, edge := range edges {
				s.Input(x).Set(i, graph.FloatBits(dtype, edge))
				s.Input(y).Set(i, graph.FloatBits(dtype, edge))
			}
			for _, op := range ops {
				s.Store(s.Op(op, x, y), both)
				s.Store(s.Op(op, y, x), both)
			}
			for _, op := range unary[dtype] {
				s.Store(s.Op(op, x), both)
			}
			for to := graph.Bool; graph.Valid(to); to++ {
				s.Store(s.Cast(to, x), both)
				s.Store(s.Cast(to, y), both)
			}
			s.Check(on(target), 0)
		}
	})
}

func BenchmarkAdamW(b *testing.B) {
	const n = 20 << 20
	s := kerneltest.AdamW(b, n)
	measure(b, s.Call(), s.Buffers, 7*4*n, "GB/s")
}

func BenchmarkMixedSum(b *testing.B) {
	const n = 20 << 20
	for _, dtype := range []graph.DType{graph.F32, graph.BF16, graph.F16} {
		b.Run(dtype.String(), func(b *testing.B) {
			s := kerneltest.New(b, kernel.Loop, n)
			sum := s.Op(graph.Add, s.Cast(graph.F32, s.Load(dtype, s.Layout(0))), s.Load(graph.F32, s.Layout(0)))
			s.Store(s.Cast(dtype, sum), s.Layout(0))
			measure(b, s.Call(), s.Buffers, float64(n*(4+2*dtype.Size())), "GB/s")
		})
	}
}

func BenchmarkRotary(b *testing.B) {
	for _, half := range []int{4, 32} {
		for _, adjacent := range []bool{false, true} {
			for _, dtype := range []graph.DType{graph.F32, graph.BF16} {
				s := kerneltest.RotaryByFlip(b, dtype, 8, 256, 32/half, half, adjacent)
				b.Run(fmt.Sprint(dtype, half, adjacent), func(b *testing.B) { measure(b, s.Call(), s.Buffers, 8*256*64, "Gelements/s") })
			}
		}
	}
}

func BenchmarkBind(b *testing.B) {
	target, c := hostTarget(b), kerneltest.Softmax(b, 8, 8).Call()
	for b.Loop() {
		target.Bind(c)
	}
}

func BenchmarkCompile(b *testing.B) {
	lib, target := library(b), hostTarget(b)
	attention := kerneltest.NewAttention(b, kerneltest.Causal, 2, 2, 2, 8, 8, 64)
	for name, c := range map[string]kernel.Call{
		"adamw": kerneltest.AdamW(b, 8).Call(), "rotary": kerneltest.RotaryByFlip(b, graph.F32, 3, 3, 3, 4, false).Call(),
		"softmax": kerneltest.Softmax(b, 8, 8).Call(), "columns": kerneltest.ColumnSums(b, 8, 8).Call(),
		"attention": attention.ForwardCall(), "attention_grad": attention.Call(),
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

// Every lane has a tiny gradient and tiny moments, of any size down to the least denormal.
func TestDecayedMomentsKeepTheirBits(t *testing.T) {
	onEachTarget(t, func(t *testing.T, target Target) {
		s, rng := kerneltest.AdamW(t, 4000), kerneltest.Seeded()
		if !decays(s.Call().Kernel) {
			t.Fatal("AdamW does not decay")
		}
		for load := range kernel.Value(4) {
			s.Fill(load, func([]int) float64 { return math.Ldexp(rng.NormFloat64(), -60-rng.IntN(90)) })
		}
		s.Check(on(target), 0)
		lib := library(t)
		if code, err := lib.Assembly(lib.Host(target.Features), target.Generate(s.Call().Kernel)); runtime.GOARCH == "amd64" && !strings.Contains(code, "sqrtpd") {
			t.Errorf("no root is taken in f64; error %v", err)
		}
	})
}
