package cpu

import (
	"errors"
	"math"
	"strings"
	"testing"

	"github.com/gocompile/gocompile/codegen/llvm"
	"github.com/gocompile/gocompile/graph"
	"github.com/gocompile/gocompile/graph/kernel/kerneltest"
)

// The order of summation, as it was found on a Xeon. A product of two bf16 is exact in f32.
func TestModelSumsAsTheHardwareDoes(t *testing.T) {
	t.Parallel()
	const m, n, k = 35, 40, 100
	s := kerneltest.NewGEMM(t, m, n, k)
	s.Store(s.Multiply(s.Load(graph.BF16, s.Strides("mk")), s.Load(graph.BF16, s.Strides("nk"))), s.Strides("mn"))
	run(t, modelTarget(t), s.Call(), s.Buffers)
	a, b := s.Input(s.A), s.Input(s.B)
	for at, got := range s.Buffer(s.Kernel.Stores[0].Operand).Floats() {
		var want float32
		for first := 0; first < k; first += 2 * amxSide {
			var chains [2]float32
			for i := first; i < min(k, first+2*amxSide); i++ {
				chains[i%2] += float32(a.Float(at/n*k+i) * b.Float(at%n*k+i))
			}
			want += chains[0] + chains[1]
		}
		if math.Float32bits(got) != math.Float32bits(want) {
			t.Fatalf("element %d is %v, want %v", at, got, want)
		}
	}
}

func TestCheckFindsTilesThatDifferFromTheModel(t *testing.T) {
	t.Parallel()
	target := modelTarget(t)
	if err := target.compareWithModel(builder(t, target)); err != nil {
		t.Error(err)
	}
	target.bf16 = newAMX(&tileSet{"_faulty", newModelTiles, func(state value, instruction string, args ...value) {
		if n, _ := args[0].Known(); instruction != "tdpbf16ps" || n != 3 {
			issueToModel(state, instruction, args...)
		}
	}})
	if err := target.compareWithModel(builder(t, target)); err == nil {
		t.Error("tiles that lose a product pass")
	}
}

func TestTilesThatCannotBeUsedFallBack(t *testing.T) {
	target := emulated.withTiles("amx", amx)
	k := kerneltest.NewGEMM(t, 9, 9, 9).Mixed("mk", "nk", "mn").Call().Kernel
	single := kerneltest.NewGEMM(t, 256, 256, 256).Plain("mk", "nk", "mn").Call()
	if !target.NeedsCheck(k) || !target.NeedsCheck(single.Kernel) || target.NeedsCheck(kerneltest.AdamW(t, 9).Call().Kernel) {
		t.Error("products need the check, and loops do not")
	}
	multiplier := func(t Target) Multiplier { return t.MultiplierOf(single.Kernel, t.Bind(single).Driver) }
	got, err := target.Checked(func(Routine) (llvm.Function, error) { return 0, errors.ErrUnsupported })
	if err == nil || got.Multiplier(k) != FMA || multiplier(got) != FMA || multiplier(target) != BF16Triples {
		t.Errorf("got %s, and the error %v", got.Name, err)
	}
}

func TestTilesProbeDoesTheWorkThatItCounts(t *testing.T) {
	target := Targets("+avx512f,+avx512vl,+avx512bw,+avx512dq,+avx512bf16,+amx-tile,+amx-bf16")[0]
	machine := llvm.Machine{Triple: "x86_64-unknown-linux-gnu", CPU: "x86-64", Features: target.Features}
	code, err := library(t).Assembly(machine, target.MultiplierProbe(BF16Dot).IR)
	if got := strings.Count(code, "tdpbf16ps"); err != nil || got != 8 || strings.Count(code, "tileloadd") != 4 {
		t.Errorf("%d products, want 4 with their loads and 4 in the loop; error %v", got, err)
	}
}
