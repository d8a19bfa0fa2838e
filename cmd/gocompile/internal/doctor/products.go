package doctor

import (
	"github.com/gocompile/gocompile/nn/float8"
	"github.com/gocompile/gocompile/tensor"
)

// An operation makes operands of about n by n, and a function of them.
type operation func(n int) (operands tensors, apply func() *tensor.Tensor)

func forward(op operation) func(n int) func() tensors {
	return func(n int) func() tensors {
		_, apply := op(n)
		return func() tensors { return tensors{apply()} }
	}
}

// backward adds the gradients, whose products read the same operands transposed.
func backward(op operation) func(n int) func() tensors {
	return func(n int) func() tensors {
		operands, apply := op(n)
		seed := halves(apply().Shape()...)
		for _, operand := range operands {
			operand.RequireGrad()
		}
		return func() tensors {
			result := apply()
			result.BackwardWith(seed)
			results := tensors{result.Detach()}
			for _, operand := range operands {
				results = append(results, operand.Grad())
				operand.SetGrad(nil)
			}
			return results
		}
	}
}

func halves(shape ...int) *tensor.Tensor { return tensor.Randn(shape...).To(tensor.BF16) }

func product(dtype tensor.DType) operation {
	return func(n int) (tensors, func() *tensor.Tensor) {
		x, w := tensor.Randn(n, n).To(dtype), tensor.Randn(n, n).To(dtype)
		return tensors{x, w}, func() *tensor.Tensor { return x.MatMul(w.T()) }
	}
}

func float8Product(n int) (tensors, func() *tensor.Tensor) {
	x, w := halves(n, n), halves(n, n)
	return tensors{x, w}, func() *tensor.Tensor { return float8.Linear(x, w, float8.Tensorwise) }
}

func groupedProduct(n int) (tensors, func() *tensor.Tensor) {
	const experts = 8
	sizes, left := make([]int64, experts), int64(2*n) // the first group is empty, and the last takes what is left
	for i := 1; i < experts-1; i++ {
		sizes[i] = int64(2*n/experts + i)
		left -= sizes[i]
	}
	sizes[experts-1] = left
	x, weights, counts := halves(2*n, n), halves(experts, n/8*4, n), tensor.FromSlice(sizes, experts)
	return tensors{x, weights}, func() *tensor.Tensor {
		pieces := x.SplitBy(counts)
		for i, piece := range pieces {
			pieces[i] = piece.MatMul(weights.Select(0, i).T())
		}
		return tensor.Cat(0, pieces...)
	}
}

// attention is over n positions, with two heads of queries to each of keys.
func attention(headSize int) operation {
	return func(n int) (tensors, func() *tensor.Tensor) {
		keyHeads := 1 + n/512
		q, k, v := halves(1, 2*keyHeads, n, headSize), halves(1, keyHeads, n, headSize), halves(1, keyHeads, n, headSize)
		return tensors{q, k, v}, func() *tensor.Tensor { return tensor.Attention(q, k, v, tensor.WithMask(tensor.Causal)) }
	}
}
