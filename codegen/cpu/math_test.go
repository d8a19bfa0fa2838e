package cpu

import (
	"math"
	"testing"

	"github.com/gocompile/gocompile/graph"
	"github.com/gocompile/gocompile/graph/kernel"
	"github.com/gocompile/gocompile/graph/kernel/kerneltest"
)

var specialFloats = []float64{
	0, 1e-45, 1e-39, 0x1p-126, 1e-20, 0.5, 0.999, 1, 1.0000001, 2, 3, 2.5, 9.1, 88.72, 88.73, 103.9, 104,
	math.Pi / 2, math.Pi, 1e7, 1<<24 - 1, 1 << 24, math.MaxFloat32, math.Inf(1), math.NaN(),
}

// special returns the special floats and their negations, in a cycle.
func special(i int) float32 {
	return float32(math.Copysign(specialFloats[i/2%len(specialFloats)], float64(-(i % 2))))
}

// unitsOff returns the error of got in units in the last place of an f32, which is infinite if a
// zero has the wrong sign, or an infinity or NaN is not matched.
func unitsOff(got float32, want float64) float64 {
	rounded := float32(want)
	if want == 0 || math.IsInf(float64(rounded), 0) || math.IsNaN(want) || math.IsNaN(float64(got)) {
		if math.Float32bits(got) == math.Float32bits(rounded) || math.IsNaN(want) && math.IsNaN(float64(got)) {
			return 0
		}
		return math.Inf(1)
	}
	return math.Abs(float64(got)-want) / math.Ldexp(1, max(math.Ilogb(want), -126)-23)
}

func TestElementaryFunctions(t *testing.T) {
	bounds := map[graph.Op]float64{
		graph.Round: 0, graph.Expm1: 2, graph.Erf: 1.5,
		graph.Exp: 1.5, graph.Log: 1.5, graph.Log1p: 1.5, graph.Sigmoid: 3, graph.Tanh: 3, graph.Sin: 1, graph.Cos: 1,
	}
	onEachTarget(t, func(t *testing.T, target Target) {
		for op, bound := range bounds {
			s := kerneltest.New(t, kernel.Loop, 100_000)
			x := s.Load(graph.F32, s.Layout(0))
			in, out := s.Input(x).Floats(), s.Store(s.Op(op, x), s.Layout(0)).Floats()
			for i := range in {
				switch {
				case i < 2*len(specialFloats):
					in[i] = special(i)
				case i%3 == 0:
					in[i] = math.Float32frombits(s.Rand.Uint32())
				case i%3 == 1:
					in[i] *= 40
				}
			}
			run(t, target, s.Call(), s.Buffers)
			for i, got := range out {
				if want := kerneltest.Functions[op](float64(in[i])); unitsOff(got, want) > bound {
					t.Fatalf("%v(%v) = %v, %.2f units from %v", op, in[i], got, unitsOff(got, want), want)
				}
			}
		}
	})
}

func TestPow(t *testing.T) {
	onEachTarget(t, func(t *testing.T, target Target) {
		s := kerneltest.New(t, kernel.Loop, 100_000)
		x, y := s.Load(graph.F32, s.Layout(0)), s.Load(graph.F32, s.Layout(0))
		bases, powers, out := s.Input(x).Floats(), s.Input(y).Floats(), s.Store(s.Op(graph.Pow, x, y), s.Layout(0)).Floats()
		for i, n := 0, 2*len(specialFloats); i < len(out); i++ {
			switch {
			case i < n*n:
				bases[i], powers[i] = special(i), special(i/n)
			case i%3 == 0:
				bases[i] = math.Float32frombits(s.Rand.Uint32())
			case i%3 == 1:
				bases[i], powers[i] = 1+bases[i]/1000, float32(i)
			}
		}
		run(t, target, s.Call(), s.Buffers)
		for i, got := range out {
			if want := math.Pow(float64(bases[i]), float64(powers[i])); unitsOff(got, want) > 0.51 {
				t.Fatalf("pow(%v, %v) = %v, %.2f units from %v", bases[i], powers[i], got, unitsOff(got, want), want)
			}
		}
	})
}

func TestFunctionsOfF64(t *testing.T) {
	onEachTarget(t, func(t *testing.T, target Target) {
		s := kerneltest.New(t, kernel.Loop, 3, 101)
		x, perRow := s.Load(graph.F64, s.Layout(0, 1)), s.Load(graph.F64, s.Layout(0))
		for i, edge := range []float64{0, 1, -1, 0.5, 2.5, 1e-300, 700, -700, 1e300, math.Inf(1), math.Inf(-1), math.NaN()} {
			s.Input(x).Set(i, graph.FloatBits(graph.F64, edge))
		}
		for op := graph.Neg; op <= graph.Sigmoid; op++ {
			s.Store(s.Op(op, x), s.Layout(0, 1))
			s.Store(s.Op(op, perRow), s.Layout(0, 1))
		}
		s.Store(s.Op(graph.Pow, x, perRow), s.Layout(0, 1))
		s.Check(on(target), 1e-13)
	})
}

func TestScalarsEqualVectors(t *testing.T) {
	onEachTarget(t, func(t *testing.T, target Target) {
		const n = 2000
		s := kerneltest.New(t, kernel.Loop, n, 1)
		scalar := s.Load(graph.F32, []int{1, 0})
		same := s.Place(graph.F32, kernel.Access{Strides: []int{1, 1}})
		vector := s.Instr(kernel.Instr{Op: graph.Input, DType: graph.F32, Operand: same})
		for op := graph.Sqrt; op <= graph.Sigmoid; op++ {
			s.Store(s.Op(op, scalar), s.Layout(0, 1))
			s.Store(s.Op(op, vector), s.Layout(0, 1))
		}
		run(t, target, s.Call(), s.Buffers)
		for b := 1; b < len(s.Buffers); b += 2 {
			for i, x := range s.Buffers[b].Floats() {
				if y := s.Buffers[b+1].Floats()[i]; unitsOff(x, float64(y)) != 0 {
					t.Fatalf("%v: %v as a scalar, %v in a vector", graph.Sqrt+graph.Op(b/2), x, y)
				}
			}
		}
	})
}
