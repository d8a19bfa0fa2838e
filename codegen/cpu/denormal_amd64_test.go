package cpu

import (
	"math"
	"runtime"
	"testing"

	"github.com/gocompile/gocompile/codegen"
	"github.com/gocompile/gocompile/codegen/llvm"
	"github.com/gocompile/gocompile/graph"
	"github.com/gocompile/gocompile/graph/kernel"
	"github.com/gocompile/gocompile/graph/kernel/kerneltest"
)

// metDenormal performs c, and reports whether the processor's flags say that an instruction read a denormal or
// underflowed. Those are set whether or not that is slow on it.
func metDenormal(t *testing.T, target Target, c kernel.Call, buffers []kerneltest.Buffer) bool {
	const denormal, underflow, flags = 1 << 1, 1 << 4, 1<<6 - 1
	takeFlags, err := builder(t, target)(Routine{"take_flags", []codegen.Type{codegen.I32.Pointer()}, func(f *codegen.Func) {
		status, cleared := f.Params[0], f.Stack(codegen.I32, 1)
		f.Intrinsic("llvm.x86.sse.stmxcsr", codegen.Type{}, status.PointerTo(codegen.I8))
		cleared.Store(status.Load().And(f.Const(codegen.I32.Scalar(), ^flags)))
		f.Intrinsic("llvm.x86.sse.ldmxcsr", codegen.Type{}, cleared.PointerTo(codegen.I8))
	}})
	if err != nil {
		t.Fatal(err)
	}
	l, status := newLaunch(t, target, c, buffers), kerneltest.NewBuffer(t, graph.I32, 1)
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	args := &llvm.Args{status.Address()}
	takeFlags.Call(args)
	l.inOrder()
	takeFlags.Call(args)
	return status.Get(0)&(denormal|underflow) != 0
}

func TestPeakedAttentionComputesNoDenormal(t *testing.T) {
	onEachTarget(t, func(t *testing.T, target Target) {
		s := peaked(kerneltest.NewAttention(t, kerneltest.Causal, 2, 2, 2, 70, 70, 8))
		for _, c := range []kernel.Call{s.ForwardCall(), s.Call()} {
			if metDenormal(t, target, c, s.Buffers) {
				t.Errorf("%v did", c.Kernel.Kind)
			}
		}
	})
}

func TestOnlyDenormalResultsMakeDenormals(t *testing.T) {
	onEachTarget(t, func(t *testing.T, target Target) {
		for op, inputs := range map[graph.Op][]float64{
			graph.Exp:     {math.Inf(-1), -1e9, -105, -100, -80, 0},
			graph.Sigmoid: {math.Inf(-1), -1e9, -100, 0, 100, 1e9},
		} {
			s := kerneltest.New(t, kernel.Loop, 40)
			x := s.Load(graph.F32, s.Layout(0))
			s.Store(s.Op(op, x), s.Layout(0))
			for _, input := range inputs {
				for i := range s.Input(x).Len() {
					s.Input(x).SetFloat(i, input)
				}
				met := metDenormal(t, target, s.Call(), s.Buffers)
				if result := s.Buffer(s.Kernel.Stores[0].Operand).Float(0); met != (input == -100) || input == -100 && result == 0 {
					t.Errorf("%v(%v) = %v; met a denormal: %t", op, input, result, met)
				}
			}
		}
	})
}
