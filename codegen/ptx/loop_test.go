package ptx_test

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/gocompile/gocompile/graph"
	"github.com/gocompile/gocompile/tensor"
)

type tensors = []*tensor.Tensor

// quarters returns the same multiples of 1/4 whenever it is called. Their sums are exact in any order.
func quarters(dtype tensor.DType, shape ...int) *tensor.Tensor {
	data := make([]float64, graph.Len(shape))
	random := rand.New(rand.NewPCG(uint64(len(data)), uint64(dtype)))
	for i := range data {
		data[i] = float64(random.IntN(64)-30) / 4
	}
	return tensor.FromSliceAs(dtype, data, shape...)
}

// shifted returns a vector that starts some elements into its storage.
func shifted(dtype tensor.DType, offset, n int) *tensor.Tensor {
	return quarters(dtype, offset+n).Narrow(0, offset, n)
}

func TestForeachOfAnySizesAndAlignments(t *testing.T) {
	for _, dtype := range []tensor.DType{tensor.Bool, tensor.E4M3, tensor.BF16, tensor.F16, tensor.F32, tensor.I64} {
		symbols := agree(t, 0, func() (results tensors) {
			for i, n := range []int{2, 3, 7, 8, 9, 255, 257, 1023, 1024, 1025, 2048, 4095, 4096, 4097, 9001} {
				x, y := shifted(dtype, 8*(i%3), n), shifted(dtype, 1+i%5, n)
				results = append(results, x.To(tensor.F32).Scale(0.3).To(dtype), y.To(tensor.F32).Scale(0.3).To(dtype))
			}
			return results
		})
		if len(symbols) != 1 {
			t.Errorf("%v took the launches %v", dtype, symbols)
		}
	}
}

func TestLoopInPlace(t *testing.T) {
	agree(t, 0, func() (results tensors) {
		for _, n := range []int{1, 5, 1024, 2051} {
			p, m, g := quarters(tensor.F32, n), quarters(tensor.F32, n).Abs(), shifted(tensor.BF16, 8, n).To(tensor.F32)
			m.LerpInPlace(g.Square(), 0.001)
			results = append(results, p.SubInPlace(g.Div(m.Sqrt().AddScalar(1e-8))), m)
		}
		return results
	})
}

func TestLoopLayouts(t *testing.T) {
	for _, dtype := range []tensor.DType{tensor.BF16, tensor.F64} {
		agree(t, 0, func() (results tensors) {
			for _, size := range [][2]int{{2, 3}, {4, 4}, {32, 64}, {36, 40}, {67, 33}, {5, 1030}} {
				rows, columns := size[0], size[1]
				x, padded := quarters(dtype, 3, rows, columns), quarters(dtype, 72, 1032).Narrow(0, 0, rows).Narrow(1, 8, min(columns, 1023))
				pairs := quarters(dtype, rows, columns, 2)
				results = append(results,
					x.Transpose(1, 2).Contiguous(), padded.T().Contiguous(), padded.Neg(),
					x.Mul(quarters(dtype, columns)).Add(quarters(dtype, rows, 1)), x.Flip(0, 2).Contiguous(), x.Tril(1),
					tensor.Stack(2, pairs.Select(2, 1), pairs.Select(2, 0).Neg()))
			}
			return results
		})
	}
}

func TestLoopOfManyOperands(t *testing.T) {
	for _, size := range [][2]int{{200, 1}, {40, 36}} {
		agree(t, 0, func() tensors {
			sum := quarters(tensor.F32, size[1])
			for i := range size[0] {
				sum = sum.Add(shifted(tensor.F32, 4*i, size[1]))
			}
			return tensors{sum}
		})
	}
}

func TestOperationsAtTheirEdges(t *testing.T) {
	edges := []float64{0, math.Copysign(0, -1), 1, -1, 0.3, -2.5, 7, 1e-45, 3e-8, 6e-5, 65520, 1 << 31, -3e9, 1 << 63, math.Inf(1), math.Inf(-1), math.NaN()}
	for _, dtype := range []tensor.DType{tensor.F32, tensor.F64, tensor.I32, tensor.I64} {
		agree(t, 0, func() tensors {
			x := tensor.FromSlice(edges, len(edges)).To(dtype)
			y := x.Unsqueeze(1)
			results := tensors{x.Add(y), x.Mul(y), x.Maximum(y), x.Minimum(y), x.Le(y), x.Abs()}
			if dtype.IsFloat() {
				results = append(results, x.Div(y), x.Fmod(y), x.Floor(), x.Round(), x.Sqrt())
			} else {
				results = append(results, x.TruncDiv(y.Or(tensor.ScalarFor(y, 1))))
			}
			if dtype == tensor.F32 {
				results = append(results, x.Exp(), x.Expm1(), x.Log(), x.Log1p(), x.Tanh(), x.Erf(), x.Sin(), x.Sigmoid(), x.Pow(y), x.Atan2(y))
			}
			for to := tensor.Bool; graph.Valid(to); to++ {
				results = append(results, x.To(to))
			}
			return results
		})
	}
}

func TestNewLengthsNeedNoNewCode(t *testing.T) {
	launched := func(n int) []string {
		return agree(t, 1e-6, func() tensors {
			x := quarters(tensor.F32, n, n+8)
			return tensors{x.Softmax(1), x.Sum(0), x.T().Contiguous(), x.Exp()}
		})
	}
	want := launched(3)
	for _, n := range []int{16, 33, 130} {
		if got := launched(n); !slices.Equal(got, want) {
			t.Errorf("length %d launched %v, and length 3 %v", n, got, want)
		}
	}
}
