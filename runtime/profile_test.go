package runtime_test

import (
	"testing"

	"github.com/gocompile/gocompile"
	"github.com/gocompile/gocompile/internal/profile"
	"github.com/gocompile/gocompile/runtime"
	"github.com/gocompile/gocompile/runtime/sim"
	"github.com/gocompile/gocompile/tensor"
)

func TestAGPUsSamplesCountTheWorkThatTheDataLeft(t *testing.T) {
	q, x, weights := tensor.Randn(1, 2, 72, 8), tensor.Randn(10, 4), tensor.Randn(2, 4, 3)
	a, b, counts := tensor.Randn(100), tensor.Randn(100), tensor.FromSlice([]int64{2, 5}, 2)
	watch(t, sim.Options{})
	f := gocompile.Compile(func() []*tensor.Tensor {
		pieces := x.SplitBy(counts)
		for i := range pieces {
			pieces[i] = pieces[i].MatMul(weights.Select(0, i))
		}
		return []*tensor.Tensor{tensor.Attention(q, q, q, tensor.WithMask(tensor.Causal)), tensor.Cat(0, pieces...), a.Mul(b)}
	})
	f()
	f() // which captures the grids that the next run must launch one by one

	var recording profile.Recording
	runtime.SetProfiler(&recording)
	f()
	runtime.SetProfiler(nil)
	flops, elementwiseBytes := map[string]int{}, 0
	for _, s := range recording.Step(0).Samples {
		if flops[s.Kind] += s.FLOPs; s.Points == 100 {
			elementwiseBytes = s.Bytes
		}
		if s.Name == "" || s.Took < 0 {
			t.Errorf("%+v", s)
		}
	}
	const scores = 2 * (72*72 - 64*8) // of two heads, less the cell above the diagonal
	if flops["attention"] != 4*8*scores || flops["grouped_gemm"] != 2*7*4*3 || elementwiseBytes != 3*4*100 {
		t.Errorf("the FLOPs are %v, and the product of two vectors took %d bytes", flops, elementwiseBytes)
	}
}
