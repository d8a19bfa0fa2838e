package cpu

import (
	"testing"

	"github.com/gocompile/gocompile/graph"
	"github.com/gocompile/gocompile/graph/kernel"
)

// runningSums scans rows of n into a row-major result. order is the layout of the input.
func runningSums(t testing.TB, dtype graph.DType, rows, n int, order ...int) *sketch {
	s := newSketch(t, kernel.Scan, rows, n)
	s.operand(dtype, s.layout(order...), true)
	s.operand(dtype, s.layout(0, 1), false)
	return s
}

func TestScanRoundsEachSumOnce(t *testing.T) {
	onEachTarget(t, func(t *testing.T, target Target) {
		for _, dtype := range []graph.DType{graph.I32, graph.I64, graph.F32, graph.F64} {
			for _, rows := range append(edgeSizes(target), 131) {
				for _, n := range []int{1, 300} {
					checkScan(target, runningSums(t, dtype, rows, n, 0, 1))
					checkScan(target, runningSums(t, dtype, rows, n, 1, 0))
				}
			}
			checkScan(target, runningSums(t, dtype, 2, taskElements+1, 1))
		}
	})
}

func checkScan(target Target, s *sketch) {
	run(s.t, target, s.call(), s.buffers)
	in, out := s.buffer(0), s.buffer(1)
	for row := range s.dims[0] {
		sum := 0.0
		for i := range s.dims[1] {
			sum += in.get(s.offset(0, row, i)).Float(in.dtype)
			if got := out.get(s.offset(1, row, i)); got != graph.FloatBits(out.dtype, sum) {
				s.t.Fatalf("[%d, %d] = %s, want %v, at sizes %v of\n%v", row, i, got.Format(out.dtype), sum, s.dims, s.k)
			}
		}
	}
}
