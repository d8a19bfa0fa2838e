package cpu

import (
	"math"
	"testing"

	"github.com/gocompile/gocompile/graph"
	"github.com/gocompile/gocompile/graph/kernel"
)

var halves = []graph.DType{graph.F16, graph.BF16}

func TestEveryHalfToF32AndBack(t *testing.T) {
	onEachTarget(t, func(t *testing.T, target Target) {
		for _, dtype := range halves {
			s := newSketch(t, kernel.Loop, 1<<16)
			x := s.load(dtype, s.layout(0))
			widened := s.cast(graph.F32, x)
			wide, back := s.store(widened, s.layout(0)), s.store(s.cast(dtype, widened), s.layout(0))
			for i := range 1 << 16 {
				s.input(x).set(i, graph.Bits(i))
			}
			run(t, target, s.call(), s.buffers)
			for i, got := range wide.floats() {
				want := graph.Bits(i).Float(dtype)
				if unitsOff(got, want) != 0 || back.get(i) != graph.FloatBits(dtype, want) {
					t.Fatalf("%v %#04x is %v, but widens to %v and comes back as %#04x", dtype, i, want, got, back.get(i))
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
		s := newSketch(t, kernel.Loop, len(lower)<<16)
		in := s.operand(graph.F32, s.layout(0), false)
		x, floats := s.instr(kernel.Instr{Op: graph.Input, DType: graph.F32, Operand: in}), s.buffer(in).floats()
		for i := range floats {
			floats[i] = math.Float32frombits(uint32(i<<16 | lower[i>>16]))
		}
		var outs []buffer
		for _, dtype := range dtypes {
			outs = append(outs, s.store(s.cast(dtype, x), s.layout(0)))
		}
		newLaunch(t, target, s.call(), s.buffers).inOrder()
		for _, out := range outs {
			for i, x := range floats {
				if got, want := out.get(i), graph.FloatBits(out.dtype, float64(x)); got != want {
					t.Fatalf("%#08x as %v is %#04x, want %#04x", math.Float32bits(x), out.dtype, got, want)
				}
			}
		}
	})
}

func TestRoundingInsideAKernelIsKept(t *testing.T) {
	onEachTarget(t, func(t *testing.T, target Target) {
		s := newSketch(t, kernel.Loop, 1)
		x := s.load(graph.F32, s.layout(0))
		s.input(x).floats()[0] = 1 + 0x1p-10
		out := s.store(s.cast(graph.F32, s.cast(graph.BF16, x)), s.layout(0))
		run(t, target, s.call(), s.buffers)
		if got := out.floats()[0]; got != 1 {
			t.Errorf("1 + 2^-10 to bf16 and back is %v", got)
		}
	})
}

func TestHalvesAtEveryStride(t *testing.T) {
	onEachTarget(t, func(t *testing.T, target Target) {
		for _, dtype := range halves {
			for _, stride := range []int{1, 2, -3} {
				for _, n := range edgeSizes(target) {
					s := newSketch(t, kernel.Loop, 3, n)
					strides := []int{4 * n, stride}
					x, perRow := s.load(dtype, strides), s.load(dtype, s.layout(0))
					chosen := s.op(graph.Where, s.load(graph.Bool, s.layout(0, 1)), x, s.constant(dtype, 0.1))
					s.store(s.cast(dtype, s.op(graph.Mul, s.cast(graph.F32, chosen), s.cast(graph.F32, perRow))), strides)
					s.check(target, 0)
				}
			}
		}
	})
}
