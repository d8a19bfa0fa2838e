package cpu

import (
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/gocompile/gocompile/graph"
	"github.com/gocompile/gocompile/graph/kernel"
	"github.com/gocompile/gocompile/internal/llvm"
)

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

func TestKernelsNeedNoLibrary(t *testing.T) {
	t.Parallel()
	s := newSketch(t, kernel.Loop, 3)
	x := s.load(graph.F32, s.layout(0))
	for op := graph.Neg; op <= graph.Sigmoid; op++ {
		x = s.op(op, x)
	}
	whole := s.cast(graph.I64, s.op(graph.Pow, x, x))
	s.store(s.op(graph.Div, s.iota(0, s.layout(0)), whole), s.layout(0))
	attention := newAttention(t, causal, 2, 2, 2, 3, 3, 4)
	calls := []kernel.Call{s.call(), softmax(t, 3, 3).call(), attention.forwardCall(), attention.call()}

	outsideCall := regexp.MustCompile(`\s(callq|bl)\s+(\w+)`)
	for _, machine := range []llvm.Machine{
		{Triple: "aarch64-unknown-linux-gnu", CPU: "neoverse-n1", Features: "+neon"},
		{Triple: "x86_64-unknown-linux-gnu", CPU: "x86-64-v2", Features: "+sse2"},
	} {
		for _, c := range calls {
			text, err := library(t).Assembly(machine, NewTarget(machine.Features).Generate(c.Kernel))
			if err != nil {
				t.Fatal(err)
			}
			outside := slices.DeleteFunc(outsideCall.FindAllStringSubmatch(text, -1), func(call []string) bool {
				return strings.Contains(text, "\n"+call[2]+":")
			})
			if len(outside) > 0 {
				t.Errorf("on %s, a %v kernel calls %s", machine.CPU, c.Kernel.Kind, outside[0][2])
			}
		}
	}
}
