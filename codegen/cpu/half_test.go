package cpu

import (
	"math"
	"testing"

	"github.com/gocompile/gocompile/graph"
	"github.com/gocompile/gocompile/graph/kernel"
	"github.com/gocompile/gocompile/graph/kernel/kerneltest"
)

var halves = []graph.DType{graph.F16, graph.BF16}

func TestEveryHalfToF32AndBack(t *testing.T) {
	onEachTarget(t, func(t *testing.T, target Target) {
		for _, dtype := range halves {
			s := kerneltest.New(t, kernel.Loop, 1<<16)
			x := s.Load(dtype, s.Layout(0))
			widened := s.Cast(graph.F32, x)
			wide, back := s.Store(widened, s.Layout(0)), s.Store(s.Cast(dtype, widened), s.Layout(0))
			for i := range 1 << 16 {
				s.Input(x).Set(i, graph.Bits(i))
			}
			run(t, target, s.Call(), s.Buffers)
			for i, got := range wide.Floats() {
				want := graph.Bits(i).Float(dtype)
				if unitsOff(got, want) != 0 || back.Get(i) != graph.FloatBits(dtype, want) {
					t.Fatalf("%v %#04x is %v, but widens to %v and comes back as %#04x", dtype, i, want, got, back.Get(i))
				}
			}
		}
	})
}

func TestHalvesRoundToNearestEven(t *testing.T) {
	// With every upper half, these are the ties of either type, denormal f16 included, and their neighbours.
	lower := []int{0, 1, 0x0fff, 0x1000, 0x1001, 0x2000, 0x3000, 0x4000, 0x7fff, 0x8000, 0x8001, 0xefff, 0xf000, 0xffff}
	checkRounding(t, lower, graph.F16, graph.BF16)
}

// checkRounding casts to each dtype every f32 that has one of the given lower halves.
func checkRounding(t *testing.T, lower []int, dtypes ...graph.DType) {
	onEachTarget(t, func(t *testing.T, target Target) {
		s := kerneltest.New(t, kernel.Loop, len(lower)<<16)
		in := s.Operand(graph.F32, s.Layout(0), false)
		x, floats := s.Instr(kernel.Instr{Op: graph.Input, DType: graph.F32, Operand: in}), s.Buffer(in).Floats()
		for i := range floats {
			floats[i] = math.Float32frombits(uint32(i<<16 | lower[i>>16]))
		}
		var outs []kerneltest.Buffer
		for _, dtype := range dtypes {
			outs = append(outs, s.Store(s.Cast(dtype, x), s.Layout(0)))
		}
		newLaunch(t, target, s.Call(), s.Buffers).inOrder()
		for _, out := range outs {
			for i, x := range floats {
				if got, want := out.Get(i), graph.FloatBits(out.DType, float64(x)); got != want {
					t.Fatalf("%#08x as %v is %#04x, want %#04x", math.Float32bits(x), out.DType, got, want)
				}
			}
		}
	})
}

func TestRoundingInsideAKernelIsKept(t *testing.T) {
	onEachTarget(t, func(t *testing.T, target Target) {
		s := kerneltest.New(t, kernel.Loop, 1)
		x := s.Load(graph.F32, s.Layout(0))
		s.Input(x).Floats()[0] = 1 + 0x1p-10
		out := s.Store(s.Cast(graph.F32, s.Cast(graph.BF16, x)), s.Layout(0))
		run(t, target, s.Call(), s.Buffers)
		if got := out.Floats()[0]; got != 1 {
			t.Errorf("1 + 2^-10 to bf16 and back is %v", got)
		}
	})
}

func TestHalvesAtEveryStride(t *testing.T) {
	onEachTarget(t, func(t *testing.T, target Target) {
		for _, dtype := range halves {
			for _, stride := range []int{1, 2, -3} {
				for _, n := range edgeSizes(target) {
					s := kerneltest.New(t, kernel.Loop, 3, n)
					strides := []int{4 * n, stride}
					x, perRow := s.Load(dtype, strides), s.Load(dtype, s.Layout(0))
					chosen := s.Op(graph.Where, s.Load(graph.Bool, s.Layout(0, 1)), x, s.Constant(dtype, 0.1))
					s.Store(s.Cast(dtype, s.Op(graph.Mul, s.Cast(graph.F32, chosen), s.Cast(graph.F32, perRow))), strides)
					s.Check(on(target), 0)
				}
			}
		}
	})
}
