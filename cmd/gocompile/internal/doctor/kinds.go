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

// Sums in f32 differ with their order, and those of narrower numbers by a rounding or two. A trial
// allows TF32 if that is its tolerance.
const exact, inF32, inTF32, inBF16 = 0, 1e-4, 2e-3, 2e-2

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
	{"gemm f32", "gemm", inF32, forward(product(tensor.F32))},
	{"gemm tf32", "gemm", inTF32, forward(product(tensor.F32))},
	{"gemm bf16", "gemm", inBF16, forward(product(tensor.BF16))},
	{"gemm bf16, and backward", "gemm", inBF16, backward(product(tensor.BF16))},
	{"gemm float8, and backward", "gemm", inBF16, backward(float8Product)},
	{"grouped gemm bf16", "grouped_gemm", inBF16, forward(groupedProduct)},
	{"grouped gemm, and backward", "grouped_gemm", inBF16, backward(groupedProduct)},
	{"attention bf16", "attention", inBF16, forward(attention(128))},
	{"attention bf16, and backward", "attention", inBF16, backward(attention(128))},
	// Each size of head has a layout of its own in shared memory.
	{"attention bf16, heads of 64", "attention", inBF16, backward(attention(64))},
	{"attention bf16, heads of 32", "attention", inBF16, backward(attention(32))},
	{"attention bf16, heads of 16", "attention", inBF16, backward(attention(16))},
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
