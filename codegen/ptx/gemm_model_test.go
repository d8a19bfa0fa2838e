package ptx_test

import (
	"testing"

	"github.com/gocompile/gocompile/tensor"
)

// With any number of tokens, all of a layer's products run on the tensor cores, its experts' too.
func TestProductsInMixedPrecisionUseTheTensorCores(t *testing.T) {
	const tokens, width, hidden, experts = 37, 24, 40, 3
	for _, dtype := range []tensor.DType{tensor.BF16, tensor.F16} {
		symbols := agree(t, 0.02, func() []*tensor.Tensor {
			x, up := tensor.Randn(tokens, width).RequireGrad(), tensor.Randn(hidden, width).RequireGrad()
			down, counts := tensor.Randn(experts, hidden, width).RequireGrad(), tensor.FromSlice([]int{30, 0, 5})
			var y *tensor.Tensor
			tensor.Autocast(dtype, func() {
				pieces := tensor.Linear(x, up, nil).Tanh().SplitBy(counts)
				for e, weight := range down.Unbind(0) {
					pieces[e] = pieces[e].MatMul(weight)
				}
				y = tensor.Cat(0, pieces...)
			})
			y.BackwardWith(tensor.Randn(tokens, width).To(dtype))
			return []*tensor.Tensor{y, x.Grad(), up.Grad(), down.Grad()}
		})
		if !launchedAny(symbols, "gemm_wgmma") || !launchedAny(symbols, "grouped_gemm_wgmma") ||
			launchedAny(symbols, "gemm_fma") || launchedAny(symbols, "grouped_gemm_fma") {
			t.Errorf("in %v, launched %v", dtype, symbols)
		}
	}
}
