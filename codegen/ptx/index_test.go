package ptx_test

import (
	"math"
	"math/rand/v2"
	"testing"

	"github.com/gocompile/gocompile/tensor"
)

func indicesBelow(limit, n int) *tensor.Tensor {
	random, indices := rand.New(rand.NewPCG(uint64(limit), uint64(n))), make([]int, n)
	for i := range indices {
		indices[i] = random.IntN(1 + random.IntN(limit))
	}
	return tensor.FromSlice(indices, n)
}

func TestGather(t *testing.T) {
	agree(t, 0, func() (results tensors) {
		for _, size := range [][2]int{{1, 1}, {1030, 1}, {9, 7}, {33, 8}, {70, 72}, {2, 4104}} {
			table, index := quarters(tensor.BF16, 11, size[1]), indicesBelow(11, size[0])
			results = append(results, table.IndexSelect(0, index), quarters(tensor.F32, size[1], 11).IndexSelect(1, index.To(tensor.I32)))
		}
		return results
	})
}

// The terms differ so much in size that any other order would round differently.
func TestScatterAddKeepsTheOrder(t *testing.T) {
	symbols := agree(t, 0, func() (results tensors) {
		for _, size := range [][3]int{{1, 1, 1}, {300, 1, 300}, {1100, 1, 20}, {70, 7, 5}, {90, 132, 4}, {700, 1, 4}, {257, 3, 1}} {
			n, width, rows := size[0], size[1], size[2]
			results = append(results, quarters(tensor.F32, rows, width).IndexAdd(0, indicesBelow(rows, n), quarters(tensor.F32, n, width).Exp()))
		}
		return append(results, indicesBelow(3, 500).Bincount(5), indicesBelow(30, 50).Bincount(30))
	})
	if !launchedAny(symbols, "scatter_add_long") {
		t.Errorf("no histogram had a warp for each bin: %v", symbols)
	}
}

func TestSortIsStable(t *testing.T) {
	agree(t, 0, func() (results tensors) {
		for _, size := range [][2]int{{1, 2}, {300, 3}, {70, 16}, {5, 257}, {1, 1024}, {2, 1025}, {1, 4500}} {
			x := quarters(tensor.F32, size[0], size[1])
			x = x.MaskedFill(x.Eq(tensor.ScalarFor(x, 1)), math.NaN()).MaskedFill(x.Eq(tensor.ScalarFor(x, 2)), math.Copysign(0, -1))
			results = append(results, x.ArgSort(1))
		}
		return append(results, quarters(tensor.BF16, 37, 5).ArgSort(0), quarters(tensor.I64, 99).ArgSortDescending(0))
	})
}

func TestCountingSort(t *testing.T) {
	symbols := agree(t, 0, func() tensors {
		spread := indicesBelow(1<<40, 2*1100).Sub(tensor.Scalar(1<<38)).Reshape(1100, 2)
		return tensors{
			indicesBelow(16, 1025).ArgSort(0), indicesBelow(1, 2048).ArgSort(0), indicesBelow(5000, 1<<14).ArgSort(0), spread.ArgSort(0),
			indicesBelow(300, 1500).To(tensor.I32).ArgSortDescending(0), indicesBelow(2, 1200).To(tensor.Bool).ArgSort(0),
		}
	})
	if launchedAny(symbols, "sort_merge") {
		t.Errorf("integers were merged: %v", symbols)
	}
}

func TestScan(t *testing.T) {
	agree(t, 0, func() (results tensors) {
		for _, size := range [][2]int{{1, 2}, {100, 3}, {9, 31}, {3, 33}, {2, 129}, {1, 2048}, {3, 2049}, {1, 9000}, {200, 40}} {
			x := quarters(tensor.F32, size[0], size[1])
			results = append(results, x.CumSum(1), x.CumSum(0), x.To(tensor.I64).CumSum(1))
		}
		return append(results, quarters(tensor.BF16, 2100).CumSum(0), tensor.FromSlice([]float32{1, float32(math.Inf(1)), 2}, 3).CumSum(0))
	})
}
