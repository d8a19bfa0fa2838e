package ptx_test

import (
	"fmt"
	"testing"

	"github.com/gocompile/gocompile/codegen/ptx"
	"github.com/gocompile/gocompile/graph"
	"github.com/gocompile/gocompile/graph/kernel/kerneltest"
)

// ampere gives every product the widest tiles that it fills.
var ampere = ptx.Target{Generation: ptx.Ampere, Multiprocessors: 1, TF32: true}

// Each width of a tile has its own arrangement of warps, and a sum of 330 terms laps the ring twice.
func TestAmpereGEMMLayouts(t *testing.T) {
	for _, test := range []struct {
		a, b    graph.DType
		layouts string
		loops   int
		sizes   [][3]int
	}{
		{graph.BF16, graph.BF16, "mk nk mn", 0, [][3]int{{129, 260, 65}, {113, 128, 31}, {125, 60, 330}}},
		{graph.BF16, graph.BF16, "km kn mn", 0, [][3]int{{127, 257, 63}, {130, 127, 2}, {128, 63, 161}}},
		{graph.F16, graph.F16, "km nk nm", 0, [][3]int{{68, 130, 70}}},
		{graph.BF16, graph.BF16, "!mk !kn !mn", 2, [][3]int{{33, 35, 67}, {1, 1, 1}}},
		{graph.E5M2, graph.E4M3, "mk kn mn", 2, [][3]int{{48, 32, 141}}},
		{graph.F32, graph.F32, "km nk mn", 2, [][3]int{{70, 132, 70}}},
	} {
		t.Run(fmt.Sprint(test.a, " ", test.b, " ", test.layouts), func(t *testing.T) {
			for _, size := range test.sizes {
				wantGrids(t, verify(kerneltest.NewGEMM(t, size[:]...).Padded().PlainOf(test.a, test.b, test.layouts), ampere), test.loops, "gemm_mma")
			}
		})
	}
	verify(kerneltest.NewGEMM(t, 2, 3, 10, 12, 70).Padded().PlainOf(graph.BF16, graph.BF16, "bmk kbn mbn"), ampere)
}
