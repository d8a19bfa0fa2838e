package ptx_test

import (
	"math"
	"slices"
	"testing"

	"github.com/gocompile/gocompile/codegen/ptx"
	"github.com/gocompile/gocompile/tensor"
)

func TestRowsOfEveryTeam(t *testing.T) {
	for _, dtype := range []tensor.DType{tensor.F32, tensor.BF16} {
		agree(t, 0, func() (results tensors) {
			for i, n := range []int{2, 7, 8, 16, 17, 64, 127, 512, 520, 1032, 4095, 4096, 4104, 8200} {
				rows := 2 + 2000/n
				x := shifted(dtype, i%2*i%3, rows*n).Reshape(rows, n)
				centred := x.Sub(x.Max(1, tensor.KeepDims))
				results = append(results, centred.Div(centred.Sum(1, tensor.KeepDims)), x.Min(1))
			}
			return results
		})
	}
}

func TestColumnsOfEveryTeam(t *testing.T) {
	agree(t, 0, func() (results tensors) {
		for _, size := range [][2]int{{2, 2}, {3, 1100}, {9, 260}, {33, 128}, {70, 131}, {300, 12}, {1100, 3}} {
			x := quarters(tensor.F32, size[0], size[1])
			padded := quarters(tensor.BF16, size[0], 1104).Narrow(1, 4, size[1])
			results = append(results, x.Sub(x.Max(0)).Mul(x.Sum(0)), padded.Sum(0))
		}
		return results
	})
}

func TestReductionsOfEveryTypeAndLayout(t *testing.T) {
	agree(t, 0, func() (results tensors) {
		for _, shape := range [][]int{{3, 5, 7}, {12, 9, 40}} {
			x, n := quarters(tensor.F64, shape...), quarters(tensor.I32, shape...)
			spoilt := x.MaskedFill(n.Eq(tensor.ScalarFor(n, 8)), math.NaN())
			results = append(results, x.Sum(0, 2), x.Sum(1), x.Flip(2).ArgMax(2), spoilt.Max(2), spoilt.Min(0),
				n.Max(0, 2), n.Min(1), n.Sum(), n.To(tensor.Bool).All(2), n.To(tensor.Bool).Not().Any(0))
		}
		return results
	})
}

func TestFewLongRowsAreSplit(t *testing.T) {
	for name, body := range map[string]func() tensors{
		"norms": func() (results tensors) {
			for i, n := range []int{5, 1 << 16, 3000, 70_003} {
				results = append(results, shifted(tensor.F32, i%2*4, n).Square().Sum())
			}
			return results
		},
		"columns": func() tensors {
			return tensors{quarters(tensor.F32, 601, 132).Sum(0), quarters(tensor.F32, 17_000, 3).Sum(0)}
		},
		"passes": func() tensors {
			x := quarters(tensor.F32, 2, 66_000)
			most := x.Max(1, tensor.KeepDims)
			centred := x.Sub(most)
			return tensors{centred, centred.Div(centred.Sum(1, tensor.KeepDims)), most.Neg()}
		},
		"ragged rows": func() tensors { return tensors{quarters(tensor.I64, 300, 2, 120).Sum(0, 2)} },
	} {
		t.Run(name, func(t *testing.T) {
			if symbols := agree(t, 0, body); len(symbols) < 2 {
				t.Errorf("launched only %v", symbols)
			}
		})
	}
}

func TestColumnsAndRowsAreReadOnce(t *testing.T) {
	ptx.LimitBands(t, 2)
	for _, c := range []struct {
		dtype        tensor.DType
		rows, length int
		twoSums      bool
	}{
		{tensor.F32, 9, 4096, false}, {tensor.F32, 7, 5120, false}, {tensor.F32, 131, 200, true},
		{tensor.BF16, 33, 1032, false}, {tensor.F32, 1601, 8, true},
	} {
		g, x := quarters(c.dtype, c.rows, c.length), shifted(c.dtype, 8, c.rows*c.length).Reshape(c.rows, c.length)
		symbols := agree(t, 0, func() tensors {
			results := tensors{g.Mul(x).Sum(0)}
			if c.twoSums {
				results = append(results, g.Max(0))
			}
			total := g.Add(x).Sum(1, tensor.KeepDims)
			return append(results, g.Sub(x.Mul(total)), total)
		})
		if !launchedAny(symbols, "reduce_bands") {
			t.Errorf("%v: launched only %v", c, symbols)
		}
	}

	g := quarters(tensor.F32, 131, 200)
	agree(t, 0, func() tensors { return tensors{g.Sub(g.Sum(0)).Max(1)} }) // the rows wait for the columns
}

func TestSumsDependOnSizesAlone(t *testing.T) {
	for _, n := range []int{100, 4099, 40_001} {
		data := make([]float64, n)
		for i := range data {
			data[i] = math.Exp(20 * math.Sin(float64(i)))
		}
		sums, _ := runOn(t, "sim", func() (results tensors) {
			for offset := range 2 {
				x := tensor.FromSlice(slices.Concat(make([]float64, offset), data), offset+n)
				results = append(results, x.Narrow(0, offset, n).Sum())
			}
			return results
		})
		if sums[0][0] != sums[1][0] {
			t.Errorf("%d terms make %v if aligned, and %v if not", n, sums[0], sums[1])
		}
	}
}
