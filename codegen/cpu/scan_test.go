package cpu

import (
	"testing"

	"github.com/gocompile/gocompile/graph"
	"github.com/gocompile/gocompile/graph/kernel/kerneltest"
)

func TestScanRoundsEachSumOnce(t *testing.T) {
	onEachTarget(t, func(t *testing.T, target Target) {
		for _, dtype := range []graph.DType{graph.I32, graph.I64, graph.F32, graph.F64} {
			for _, rows := range append(edgeSizes(target), 131) {
				for _, n := range []int{1, 300} {
					kerneltest.RunningSums(t, dtype, rows, n, 0, 1).Check(on(target), 0)
					kerneltest.RunningSums(t, dtype, rows, n, 1, 0).Check(on(target), 0)
				}
			}
			kerneltest.RunningSums(t, dtype, 2, taskElements+1, 1).Check(on(target), 0)
		}
	})
}
