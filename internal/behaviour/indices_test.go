package behaviour

import (
	"fmt"
	"math"
	"slices"
	"testing"

	"github.com/gocompile/gocompile"
	"github.com/gocompile/gocompile/nn"
	"github.com/gocompile/gocompile/tensor"
)

func TestFlatArgMinOfATransposeIsLogical(t *testing.T) {
	inBothModes(t, func(t *testing.T, r *trial) {
		f := jit(r, func(x *tensor.Tensor) *tensor.Tensor {
			return tensor.Stack(0, x.Reshape(-1).ArgMin(0), x.Neg().Reshape(-1).ArgMax(0))
		})
		x := vector(5, 0, 4, 0, 3, 2).Reshape(2, 3) // of the two zeros, each comes first in one order
		wantValues(t, f(x), 1, 1)
		wantValues(t, f(x.T()), 1, 1)
		wantValues(t, f(vector(5, 4, 0, 1, 3, 2).Reshape(2, 3).T()), 4, 4)
	})
}

func TestIndexOutOfRangeIsNamedAndTouchesNothing(t *testing.T) {
	for name, op := range map[string]func(table, index *tensor.Tensor) *tensor.Tensor{
		"gather":      func(x, i *tensor.Tensor) *tensor.Tensor { return x.Gather(0, i.Unsqueeze(1)) },
		"scatter":     func(x, i *tensor.Tensor) *tensor.Tensor { return x.Scatter(0, i.Unsqueeze(1), wave(1, 3, 1)) },
		"scatter-add": func(x, i *tensor.Tensor) *tensor.Tensor { return x.ScatterAdd(0, i.Unsqueeze(1), wave(1, 3, 1)) },
		"embedding":   func(x, i *tensor.Tensor) *tensor.Tensor { return (&nn.Embedding{Weight: x}).Forward(i) },
		"loss":        func(x, i *tensor.Tensor) *tensor.Tensor { return nn.CrossEntropy(x, i, nn.Sum) },
		"fused loss":  func(x, i *tensor.Tensor) *tensor.Tensor { return nn.CrossEntropy(x.MatMul(x), i, nn.Sum) },
	} {
		t.Run(name, func(t *testing.T) {
			inBothModes(t, func(t *testing.T, r *trial) {
				// The table is the middle of a storage, so an index that is just out of range has memory to hit.
				whole := wave(2, 5, 3)
				f := jit(r, func(index int) {
					table := whole.Narrow(0, 1, 3)
					table.AddInPlace(op(table, tensor.FromSlice([]int{0, index, 2})).Sum())
				})
				for _, bad := range []int{3, -1, 1 << 32, math.MaxInt, math.MinInt} {
					before := floatsOf(whole)
					wantFailure(t, fmt.Sprintf("index %d is out of range for size 3", bad), func() { f(bad) })
					wantExactly(t, whole, before...)
					whole.CopyFrom(wave(2, 5, 3))
					f(1)
				}
			})
		})
	}
}

func TestRepeatedIndicesAddUpAlikeOnEveryRun(t *testing.T) {
	defer gocompile.SetThreads(0)
	tensor.Seed(1)
	ids, rows := tensor.RandInt(0, 5, 20_000), tensor.Randn(20_000, 24).Scale(3).Exp()
	inBothModes(t, func(t *testing.T, r *trial) {
		f := jit(r, func() *tensor.Tensor {
			table := &nn.Embedding{Weight: wave(1, 5, 24).RequireGrad()}
			table.Forward(ids).Mul(rows).Sum().Backward()
			return tensor.Cat(0, table.Weight.Grad(), wave(1, 5, 24).ScatterAdd(0, ids.Unsqueeze(1).Expand(-1, 24), rows))
		})
		first := floatsOf(f())
		for _, threads := range []int{1, 2, 3, 7, 7} {
			gocompile.SetThreads(threads)
			wantExactly(t, f(), first...)
		}
	})
}

// The table of positions has 2³³ elements, but is only computed where the slices look.
func TestFusedSliceWithAnOffsetPast32Bits(t *testing.T) {
	if gocompile.ReadStats().Backend == "reference" {
		t.Skip("the interpreter would store the whole table")
	}
	const rows, columns = 1 << 17, 1 << 16
	f := gocompile.Compile(func(row int) *tensor.Tensor {
		positions := tensor.Arange(rows*columns).Reshape(rows, columns)
		return positions.Narrow(0, row, 2).Narrow(1, 5, 2).Add(tensor.Scalar(1))
	})
	for _, row := range []int{1, 1<<15 - 1, 1 << 16, rows - 2} {
		at := row*columns + 6
		if got, want := f(row).Ints(), []int{at, at + 1, at + columns, at + columns + 1}; !slices.Equal(got, want) {
			t.Errorf("from row %d: got %v, want %v", row, got, want)
		}
	}
}

// Fresh buffers are full of NaN in these tests, so an element that a kernel skips shows. The
// values are small integers, whose sums are exact in any order.
func TestSizesAroundEveryVectorAndTileWidth(t *testing.T) {
	sizes := []int{0, 1, 2}
	for _, width := range []int{4, 6, 8, 12, 16, 24, 32, 48, 64, 128, 256} {
		sizes = append(sizes, width-1, width, width+1)
	}
	inBothModes(t, func(t *testing.T, r *trial) {
		for _, dtype := range []tensor.DType{tensor.F32, tensor.BF16} {
			f := jit(r, func(a, b *tensor.Tensor) []*tensor.Tensor {
				return []*tensor.Tensor{a.Add(a), a.Sum(0), a.Sum(1), a.MatMul(b)}
			})
			for i, m := range sizes {
				k, n := sizes[(i+7)%len(sizes)], sizes[(i+19)%len(sizes)]
				a, b := smallIntegers(m*k), smallIntegers(k*n)
				want := [][]float64{make([]float64, m*k), make([]float64, k), make([]float64, m), make([]float64, m*n)}
				for at, v := range a {
					want[0][at] = 2 * v
					want[1][at%k] += v
					want[2][at/k] += v
					for j := range n {
						want[3][at/k*n+j] += v * b[at%k*n+j]
					}
				}
				for j, got := range f(tensor.FromSliceAs(dtype, a, m, k), tensor.FromSliceAs(dtype, b, k, n)) {
					wantValues(t, got, floatsOf(tensor.FromSliceAs(dtype, want[j]))...)
				}
			}
		}
	})
}

func smallIntegers(n int) []float64 {
	values := make([]float64, n)
	for i := range values {
		values[i] = float64(i*i%7 - 2)
	}
	return values
}

func TestIntegerDivisionByZeroIsAnError(t *testing.T) {
	inBothModes(t, func(t *testing.T, r *trial) {
		for name, op := range map[string]func(x, y *tensor.Tensor) *tensor.Tensor{
			"FloorDiv": (*tensor.Tensor).FloorDiv, "TruncDiv": (*tensor.Tensor).TruncDiv,
			"Remainder": (*tensor.Tensor).Remainder, "Fmod": (*tensor.Tensor).Fmod,
		} {
			for dtype, least := range map[tensor.DType]int{tensor.I32: math.MinInt32, tensor.I64: math.MinInt64} {
				f, x := jit(r, op), tensor.FromSliceAs(dtype, []int{least, 6})
				f(x, tensor.FromSliceAs(dtype, []int{-1, 3})) // the other division that traps
				wantFailure(t, name+": integer division by zero", func() { f(x, tensor.FromSliceAs(dtype, []int{1, 0})) })
			}
		}
	})
}
