package ptx_test

import (
	"testing"

	"github.com/gocompile/gocompile/codegen/ptx"
	"github.com/gocompile/gocompile/graph"
	"github.com/gocompile/gocompile/graph/kernel"
	"github.com/gocompile/gocompile/graph/kernel/kerneltest"
	"github.com/gocompile/gocompile/nn"
	"github.com/gocompile/gocompile/tensor"
)

func TestQuantizedFactorsAreWidenedInBands(t *testing.T) {
	const columns, depth, bandBytes = 1100, 32, 768 * 32 * 2
	ptx.WidenAtMost(t, bandBytes)
	for _, target := range []ptx.Target{ptx.H100, ptx.A100} {
		for groups, s := range map[int]*kerneltest.Sketch{
			1: kerneltest.NewGEMM(t, 9, columns, depth).OfQuantized(graph.I32, graph.BF16, "nk"),
			2: kerneltest.NewGrouped(t, kernel.RaggedM, []int{3, 5}, 9, columns, depth).OfQuantized(graph.I32, graph.BF16, "bkn"),
		} {
			if bytes := target.Bind([]kernel.Call{s.Call()}).Workspace; bytes != groups*bandBytes {
				t.Errorf("%d matrices take a workspace of %d bytes", groups, bytes)
			}
			s.Check(simulator(target), 0)
		}
	}
}

func TestBandsShareTheOtherFactor(t *testing.T) {
	ptx.WidenAtMost(t, 1)
	tensor.Seed(1)
	w := tensor.Randn(1030, 8)
	nn.Quantize(w)
	agree(t, 1e-2, func() (results []*tensor.Tensor) {
		for _, dtype := range []tensor.DType{tensor.F32, tensor.BF16} {
			x := tensor.Rand(3, 8)
			tensor.Autocast(dtype, func() { results = append(results, x.MatMul(w.T()).Add(tensor.Rand(1030)), w.MatMul(x.T())) })
		}
		return results
	})
}

func TestQuantizedInLoopsAndEpilogues(t *testing.T) {
	tensor.Seed(1)
	w := tensor.Randn(24, 40)
	nn.Quantize(w)
	agree(t, 1e-5, func() []*tensor.Tensor {
		return []*tensor.Tensor{w.T().Clone(), w.Narrow(1, 3, 32).Sum(1), tensor.Rand(24, 24).MatMul(w).Add(w)}
	})
}
