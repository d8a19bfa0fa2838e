package codegen

import (
	"math"
	"strings"
	"testing"

	"github.com/gocompile/gocompile/graph"
	"github.com/gocompile/gocompile/graph/kernel"
)

func TestOnlyAssignedVariablesBecomePhis(t *testing.T) {
	m := NewModule()
	m.Export("sum", []Type{I64.Pointer(), I64.Scalar()}, func(f *Func) {
		total, step := f.Var(f.Int(0)), f.Var(f.Params[1])
		f.Loop(f.Int(0), f.Params[1], 1, func(Value) { total.Set(total.Get().Add(step.Get())) })
		f.Params[0].Store(total.Get())
	})
	if n := strings.Count(m.String(), " phi "); n != 2 {
		t.Errorf("%d phis, want one for the index and one for the total:\n%s", n, m)
	}
}

func TestHoistLeavesOnlyWhatVariesInTheLoop(t *testing.T) {
	k := &kernel.Kernel{
		Rank:     1,
		Operands: []kernel.Operand{{DType: graph.F32, Steps: []kernel.Step{kernel.Zero}}, {DType: graph.F32, Steps: []kernel.Step{kernel.Unit}}},
		Body: []kernel.Instr{
			{Op: graph.Input, DType: graph.F32, Operand: 1},
			{Op: graph.Input, DType: graph.F32, Operand: 0},
			{Op: graph.Neg, DType: graph.F32, Args: []kernel.Value{1}},
			{Op: graph.Mul, DType: graph.F32, Args: []kernel.Value{0, 2}},
		},
	}
	m := NewModule()
	m.Export("scale", []Type{F32.Pointer(), F32.Pointer()}, func(f *Func) {
		body := NewBody(f, k, []Operand{
			{f.Params[0], k.Operands[0].Steps, []Value{f.Int(0)}},
			{f.Params[1], k.Operands[1].Steps, []Value{f.Int(1)}},
		})
		body.Hoist(3)
		f.Loop(f.Int(0), f.Int(64), 8, func(i Value) {
			body.Across(i, Span{Lanes: 8}).Store(kernel.Store{Operand: 1, Value: 3})
		})
	})
	before, loop, _ := strings.Cut(m.String(), " phi ")
	if !strings.Contains(before, "fneg float") || strings.Contains(loop, "fneg") || !strings.Contains(loop, "fmul <8 x float>") {
		t.Errorf("the negation belongs before the loop, and the product inside:\n%s", m)
	}
}

func TestShortSeriesForPowersOfTwo(t *testing.T) {
	for _, low := range []float64{-0.5, 0} {
		p := Exp2Series(6, low, low+1)
		for x := low; x <= low+1; x += 1.0 / 1024 {
			sum := 0.0
			for i, c := range p {
				sum += c * math.Pow(x, float64(i))
			}
			if off := math.Abs(sum/math.Exp2(x) - 1); off > 2.5e-7 {
				t.Fatalf("2^%v is off by %.2g", x, off)
			}
		}
	}
}
