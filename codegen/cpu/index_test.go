package cpu

import (
	"testing"

	"github.com/gocompile/gocompile/graph"
	"github.com/gocompile/gocompile/graph/kernel"
	"github.com/gocompile/gocompile/graph/kernel/kerneltest"
)

func TestGatherAndScatterAdd(t *testing.T) {
	onEachTarget(t, func(t *testing.T, target Target) {
		for _, width := range append(edgeSizes(target), 100, 257) {
			for _, kind := range []kernel.Kind{kernel.Gather, kernel.ScatterAdd} {
				kerneltest.Indexed(t, kind, graph.F32, graph.I64, []int{1500, width, 50}, []int{kernel.TableDim, kernel.WidthDim}).Check(on(target), 0)
				kerneltest.Indexed(t, kind, graph.F32, graph.I32, []int{9, width, 3}, []int{kernel.WidthDim, kernel.TableDim}).Check(on(target), 0)
				kerneltest.Indexed(t, kind, graph.F64, graph.I64, []int{9, width, 3}, []int{kernel.TableDim, kernel.WidthDim}).Check(on(target), 0)
			}
			kerneltest.Indexed(t, kernel.Gather, graph.BF16, graph.I64, []int{9, width, 3}, []int{kernel.TableDim, kernel.WidthDim}).Check(on(target), 0)
		}
	})
}

func TestSortIsStableWithNaNLast(t *testing.T) {
	for _, dtype := range []graph.DType{graph.Bool, graph.I32, graph.I64, graph.F32, graph.F64} {
		for _, n := range []int{1, 2, 3, 16, 17, 128, 129, 256, 257, 1000} {
			kerneltest.Sorting(t, dtype, 5, n).Check(on(hostTarget(t)), 0)
		}
	}
}
