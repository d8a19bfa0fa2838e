package doctor

import (
	"github.com/gocompile/gocompile/tensor"
)

// A trial exercises one kind of kernel.
type trial struct {
	name      string
	kind      string  // as reports name it
	tolerance float64 // as a share of the largest result
	// make returns a function that launches the kernel, on matrices of about n by n. n is a multiple of 8.
	make func(n int) func() tensors
}

type tensors = []*tensor.Tensor

// Sums in f32 differ with their order, and results in bf16 by a rounding or two.
const exact, inF32, inBF16 = 0, 1e-4, 2e-2

const experts, headSize = 8, 128

var trials = []trial{
	{"pointwise", "pointwise", inF32, func(n int) func() tensors {
		x, y := tensor.Randn(n, n), tensor.Randn(n, n)
		return func() tensors { return tensors{x.SiLU().Mul(y)} }
	}},
	{"reduction", "reduction", inF32, func(n int) func() tensors {
		x := tensor.Randn(n, n)
		return func() tensors { return tensors{x.Softmax(1), x.Sum(0)} }
	}},
	{"foreach", "foreach", inF32, func(n int) func() tensors {
		var xs, ys tensors
		for i := range 16 {
			xs, ys = append(xs, tensor.Randn(n/8+i, n)), append(ys, tensor.Randn(n/8+i, n))
		}
		return func() (results tensors) {
			for i, x := range xs {
				results = append(results, x.Lerp(ys[i], 0.1))
			}
			return results
		}
	}},
	{"gemm f32", "gemm", inF32, product(tensor.F32)},
	{"gemm bf16", "gemm", inBF16, product(tensor.BF16)},
	{"grouped gemm bf16", "grouped_gemm", inBF16, func(n int) func() tensors {
		sizes := make([]int64, experts) // the first group is empty, and the last takes what is left
		for i := 1; i < experts; i++ {
			sizes[i] = int64(2*n/experts + i)
			sizes[0] += sizes[i]
		}
		sizes[0], sizes[experts-1] = 0, sizes[experts-1]+int64(2*n)-sizes[0]
		x, weights, counts := halves(2*n, n), halves(experts, n/8*4, n), tensor.FromSlice(sizes, experts)
		return func() tensors {
			pieces := x.SplitBy(counts)
			for i, piece := range pieces {
				pieces[i] = piece.MatMul(weights.Select(0, i).T())
			}
			return tensors{tensor.Cat(0, pieces...)}
		}
	}},
	{"attention bf16", "attention", inBF16, func(n int) func() tensors {
		q, k, v := heads(n)
		return func() tensors { return tensors{tensor.Attention(q, k, v, tensor.WithMask(tensor.Causal))} }
	}},
	{"attention bf16, and backward", "attention", inBF16, func(n int) func() tensors {
		q, k, v := heads(n)
		seed := halves(q.Shape()...)
		leaves := tensors{q.RequireGrad(), k.RequireGrad(), v.RequireGrad()}
		return func() (grads tensors) {
			tensor.Attention(q, k, v, tensor.WithMask(tensor.Causal)).BackwardWith(seed)
			for _, leaf := range leaves {
				grads = append(grads, leaf.Grad())
				leaf.SetGrad(nil)
			}
			return grads
		}
	}},
	{"gather", "gather", exact, func(n int) func() tensors {
		table, index := tensor.Randn(n, n), tensor.RandInt(0, n, n)
		return func() tensors { return tensors{table.IndexSelect(0, index)} }
	}},
	{"scatter add", "scatter_add", inF32, func(n int) func() tensors {
		table, rows, index := tensor.Randn(n, n), tensor.Randn(n, n), tensor.RandInt(0, n, n)
		return func() tensors { return tensors{table.IndexAdd(0, index, rows)} }
	}},
	{"sort", "sort", exact, func(n int) func() tensors {
		keys := tensor.Randn(n/8, n)
		return func() tensors { return tensors{keys.ArgSort(1)} }
	}},
	{"scan", "scan", inF32, func(n int) func() tensors {
		x := tensor.Randn(n, n)
		return func() tensors { return tensors{x.CumSum(1)} }
	}},
}

func halves(shape ...int) *tensor.Tensor { return tensor.Randn(shape...).To(tensor.BF16) }

func product(dtype tensor.DType) func(n int) func() tensors {
	return func(n int) func() tensors {
		x, w := tensor.Randn(n, n).To(dtype), tensor.Randn(n, n).To(dtype)
		return func() tensors { return tensors{x.MatMul(w.T())} }
	}
}

// heads returns the operands of an attention over n positions, with two heads of queries to each of keys.
func heads(n int) (q, k, v *tensor.Tensor) {
	keyHeads := 1 + n/512
	return halves(1, 2*keyHeads, n, headSize), halves(1, keyHeads, n, headSize), halves(1, keyHeads, n, headSize)
}
