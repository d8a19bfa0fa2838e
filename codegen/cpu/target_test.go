package cpu

import (
	"bytes"
	"debug/elf"
	"slices"
	"strings"
	"testing"

	"github.com/gocompile/gocompile/codegen/llvm"
	"github.com/gocompile/gocompile/graph"
	"github.com/gocompile/gocompile/graph/kernel"
	"github.com/gocompile/gocompile/graph/kernel/kerneltest"
	"github.com/gocompile/gocompile/passes"
)

func TestCorpus(t *testing.T) {
	onEachGEMMTarget(t, func(t *testing.T, target Target) { kerneltest.RunCorpus(t, on(target)) })
}

func TestNewTarget(t *testing.T) {
	const avx2, avx512 = "+sse2,+avx2,+fma", "+sse2,+avx2,+fma,+avx512f,+avx512vl,+avx512bw,+avx512dq"
	for _, c := range []struct {
		features, forced string
		lanes, registers int
	}{
		{avx512, "", 16, 32},
		{avx512, "avx2", 8, 16},
		{avx2 + ",-avx512f", "avx512", 8, 16},
		{avx2, "128", 4, 16},
		{"+neon", "", 4, 32},
	} {
		t.Setenv("GOCOMPILE_VECTORS", c.forced)
		got := NewTarget(c.features)
		if got.Lanes != c.lanes || got.Registers != c.registers {
			t.Errorf("%s, forced to %q: got %+v", c.features, c.forced, got)
		}
		if c.features == avx512 && c.lanes < 16 && !strings.HasSuffix(got.Features, "-avx512f") {
			t.Errorf("a narrower target still compiles with %s", got.Features)
		}
	}
}

// everyFunction applies each elementary function to elements of type dtype.
func everyFunction(t *testing.T, dtype graph.DType) *kerneltest.Sketch {
	s := kerneltest.New(t, kernel.Loop, 3)
	x := s.Load(dtype, s.Layout(0))
	for op := graph.Neg; op <= graph.Sigmoid; op++ {
		x = s.Op(op, x)
	}
	whole := s.Cast(graph.I64, s.Op(graph.Pow, x, x))
	s.Store(s.Op(graph.Div, s.Iota(0, s.Layout(0)), whole), s.Layout(0))
	return s
}

// everyKind returns calls that between them have every kind of kernel, dtype and class of stride.
func everyKind(t *testing.T) []kernel.Call {
	mixed := kerneltest.New(t, kernel.Loop, 3)
	for _, stride := range []int{0, 1, 2, 3} {
		x := mixed.Cast(graph.F32, mixed.Load(graph.F16, []int{stride}))
		y := mixed.Cast(graph.F32, mixed.Load(graph.BF16, []int{stride}))
		rest := mixed.Op(graph.Fmod, x, y)
		mixed.Store(mixed.Cast(graph.F16, rest), []int{max(1, stride)})
		mixed.Store(mixed.Cast(graph.BF16, rest), []int{max(1, stride)})
	}
	attention := kerneltest.NewAttention(t, kerneltest.Causal, 2, 2, 2, 3, 3, 4).NarrowHeads(graph.BF16)
	calls := []kernel.Call{
		everyFunction(t, graph.F32).Call(), everyFunction(t, graph.F64).Call(), mixed.Call(), kerneltest.Softmax(t, 3, 3).Call(),
		kerneltest.RotaryByFlip(t, graph.F16, 3, 3, 3, 4, false).Call(), attention.ForwardCall(), attention.Call(),
		kerneltest.RunningSums(t, graph.F32, 3, 3, 1, 0).Call(),
	}
	for _, dtype := range []graph.DType{graph.F32, graph.BF16} {
		for _, s := range []*kerneltest.Sketch{kerneltest.NewGEMM(t, 3, 3, 3), kerneltest.NewGrouped(t, kernel.RaggedM, []int{1, 2}, 3, 3, 3)} {
			factors := []valueID{s.Load(dtype, s.Strides("mk")), s.Load(dtype, s.Strides("bkn"))}
			product := s.Instr(kernel.Instr{Op: graph.MatMul, DType: graph.F32, Args: factors})
			s.Store(s.Cast(dtype, product), s.Strides("mn"))
			calls = append(calls, s.Call())
		}
	}
	for kind, dtype := range map[kernel.Kind]graph.DType{kernel.Gather: graph.BF16, kernel.ScatterAdd: graph.F64} {
		calls = append(calls, kerneltest.Indexed(t, kind, dtype, graph.I64, []int{3, 3, 3}, []int{kernel.TableDim, kernel.WidthDim}).Call())
	}
	sort := kerneltest.New(t, kernel.Sort, 3, 3)
	sort.Operand(graph.F64, sort.Layout(0, 1), false)
	sort.Operand(graph.I64, sort.Layout(0, 1), false)
	conv := kerneltest.NewConv(2, 1, 3, 2, []int{5}, graph.Sweep{Taps: 3, Stride: 1, Dilation: 1}).Graph(graph.ConvY)
	calls = append(calls, passes.Compile(conv, passes.Options{}).Launches[0].Calls[0])
	return append(calls, sort.Call())
}

// libmNeeds returns the functions that k may leave to the C library.
func libmNeeds(k *kernel.Kernel) (names []string) {
	for _, in := range k.Body {
		switch {
		case in.DType == graph.F64:
			names = append(names, in.Op.String())
		case in.Op == graph.Fmod:
			names = append(names, "fmodf")
		}
	}
	return names
}

func TestEveryKindCompilesForOtherProcessors(t *testing.T) {
	t.Parallel()
	calls := everyKind(t)
	for kind := range schedules {
		if !slices.ContainsFunc(calls, func(c kernel.Call) bool { return c.Kernel.Kind == kind }) {
			t.Errorf("%v has no case", kind)
		}
	}
	const x86, avx2 = "x86_64-unknown-linux-gnu", "+sse2,+avx2,+fma,+f16c"
	const avx512 = avx2 + ",+avx512f,+avx512vl,+avx512bw,+avx512dq"
	host := Targets(library(t).HostFeatures)
	for _, machine := range []llvm.Machine{
		{Triple: "aarch64-unknown-linux-gnu", CPU: "neoverse-n1", Features: "+neon"},
		{Triple: x86, CPU: "x86-64-v2", Features: "+sse2"},
		{Triple: x86, CPU: "haswell", Features: avx2},
		{Triple: x86, CPU: "skylake-avx512", Features: avx512 + ",+avx512bf16,+sse4a"},
	} {
		target := Targets(machine.Features)[0]
		if target.Lanes > 4 && slices.ContainsFunc(host, func(h Target) bool { return h.Name == target.Name }) {
			continue // the other tests run it
		}
		t.Run(machine.CPU, func(t *testing.T) {
			t.Parallel()
			for _, c := range calls {
				object, err := library(t).CompileFor(machine, target.Generate(c.Kernel))
				if err != nil {
					t.Fatalf("%v\n%v", err, c.Kernel)
				}
				for _, name := range undefinedSymbols(t, object) {
					if !slices.Contains(libmNeeds(c.Kernel), name) {
						t.Errorf("a %v kernel needs %s", c.Kernel.Kind, name)
					}
				}
			}
		})
	}
}

func undefinedSymbols(t *testing.T, object []byte) (names []string) {
	file, err := elf.NewFile(bytes.NewReader(object))
	if err != nil {
		t.Fatal(err)
	}
	symbols, err := file.Symbols()
	if err != nil {
		t.Fatal(err)
	}
	for _, symbol := range symbols {
		if symbol.Section == elf.SHN_UNDEF {
			names = append(names, symbol.Name)
		}
	}
	return names
}
