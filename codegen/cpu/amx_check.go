package cpu

import (
	"fmt"
	"math"
	"math/rand/v2"
	"runtime"

	"github.com/gocompile/gocompile/codegen/llvm"
	"github.com/gocompile/gocompile/graph"
	"github.com/gocompile/gocompile/graph/kernel"
)

// NeedsCheck reports whether k's code has instructions that may run only on a target from [Target.Checked].
func (t Target) NeedsCheck(k *kernel.Kernel) bool {
	return t.bf16 == amx && (k.IsProduct() || k.Kind == kernel.Convolution || t.Multiplier(k) == BF16Dot)
}

// Checked asks the system for AMX's tiles, and holds one product on them to the model. If either fails, it
// returns why, and a target that widens bf16 instead. build compiles a routine for t.
func (t Target) Checked(build func(Routine) (llvm.Function, error)) (Target, error) {
	if t.bf16 != amx {
		return t, nil
	}
	err := requestTiles()
	if err == nil {
		err = t.compareWithModel(build)
	}
	if err != nil {
		t.Name, t.bf16 = "avx512", nil
	}
	return t, err
}

// compareWithModel runs the microkernels of t.bf16 and of the model, over whole and half tiles.
func (t Target) compareWithModel(build func(Routine) (llvm.Function, error)) error {
	const rows, columns, steps = 3 * amxSide, 3 * amxSide, 3 * amxSide
	memory := &struct {
		a, b [2 * 2 * amxSide * steps][2]uint16 // two rows of whole tiles, and two panels
		sums [2][rows * columns]float32
		job  tilesJob[int]
		args llvm.Args
	}{}
	defer runtime.KeepAlive(memory)
	rng := rand.New(rand.NewPCG(0, 0))
	random := func() uint16 { return uint16(graph.FloatBits(graph.BF16, rng.NormFloat64())) }
	for i := range memory.a {
		memory.a[i], memory.b[i] = [2]uint16{random(), random()}, [2]uint16{random(), random()}
	}
	for i, unit := range []*matrixUnit{t.bf16, amxModel} {
		g := t.gemmOn(unit)
		g.a.panel = 1
		tiles, err := build(g.defineTiles())
		if err != nil {
			return err
		}
		memory.job = tilesJob[int]{
			a: addressOf(&memory.a), aStride: steps, b: addressOf(&memory.b), bStride: steps, bStep: g.tileColumns,
			rows: rows, vectors: columns / amxSide, steps: steps, out: addressOf(&memory.sums[i]), outStride: columns,
		}
		memory.args[0] = uintptr(addressOf(&memory.job))
		tiles.Call(&memory.args)
	}
	for i, want := range memory.sums[1] {
		if got := memory.sums[0][i]; math.Float32bits(got) != math.Float32bits(want) {
			return fmt.Errorf("a product on the tiles gave %v where their model gives %v", got, want)
		}
	}
	return nil
}
