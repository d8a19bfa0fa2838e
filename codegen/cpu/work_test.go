package cpu

import (
	"slices"
	"strings"
	"testing"

	"github.com/gocompile/gocompile/graph/kernel"
	"github.com/gocompile/gocompile/graph/kernel/kerneltest"
)

func TestCallOfUndoesBind(t *testing.T) {
	want := kerneltest.NewGEMM(t, 5, 7, 3).Plain("km", "nk", "mn").Call()
	got := CallOf(want.Kernel, NewTarget("").Bind(want).Block)
	sameStrides := func(a, b kernel.Access) bool { return slices.Equal(a.Strides, b.Strides) }
	if !slices.Equal(got.Dims, want.Dims) || !slices.EqualFunc(got.Args, want.Args, sameStrides) {
		t.Errorf("got %v %v, want %v %v", got.Dims, got.Args, want.Dims, want.Args)
	}
}

func TestGroupedWorkCountsRealRowsOnce(t *testing.T) {
	const rows, in, out = 20, 3, 7
	for _, c := range []struct {
		sizes        []int
		real, groups int
	}{
		{[]int{5, 5, 5, 5}, 20, 4},
		{[]int{4, 0, -2, 6}, 10, 2},
		{[]int{15, 15, 15, 0}, 20, 2},
		{[]int{0, 0, 0, 0}, 0, 0},
	} {
		after, flops := Aftermath{GroupSize: func(group int) int { return c.sizes[group] }}, 2*c.real*in*out
		forward := kerneltest.NewGrouped(t, kernel.RaggedM, c.sizes, rows, out, in).Plain("mk", "bkn", "mn").Call()
		want := Work{flops, 8*len(c.sizes) + 4*(c.real*in+c.groups*in*out+rows*out)}
		if got := NewTarget("").Work(forward, after); got != want {
			t.Errorf("ragged rows %v: got %+v, want %+v", c.sizes, got, want)
		}
		gradient := kerneltest.NewGrouped(t, kernel.RaggedK, c.sizes, in, out, rows).Plain("km", "kn", "bmn").Call()
		want = Work{flops, 8*len(c.sizes) + 4*(c.real*(in+out)+len(c.sizes)*in*out)}
		if got := NewTarget("").Work(gradient, after); got != want {
			t.Errorf("ragged depth %v: got %+v, want %+v", c.sizes, got, want)
		}
	}
}

// A peak would be too high if LLVM merged any of the probe's chains.
func TestMultiplierProbeKeepsItsInstructions(t *testing.T) {
	onEachTarget(t, func(t *testing.T, target Target) {
		instructions := map[Multiplier]string{}
		if target.Lanes > 4 {
			instructions[FMA] = "vfmadd"
		}
		if target.bf16 == dotProducts {
			instructions[BF16Dot] = "vdpbf16ps"
		}
		for m, name := range instructions {
			lib := library(t)
			code, err := lib.Assembly(lib.Host(target.Features), target.MultiplierProbe(m).IR)
			if err != nil {
				t.Fatal(err)
			}
			if got, chains := strings.Count(code, name), target.Registers*3/4; got == 0 || got%chains != 0 {
				t.Errorf("%d of %s for %d chains", got, name, chains)
			}
		}
	})
}
