package tensor_test

import (
	"strings"
	"testing"

	"github.com/gocompile/gocompile"
	"github.com/gocompile/gocompile/nn"
	"github.com/gocompile/gocompile/tensor"
)

// This file tests what recorded cases cannot show: breaks, mixed precision and random numbers.

func breaksOf(fn func() T) []gocompile.Break {
	var report gocompile.Report
	gocompile.Compile(fn, gocompile.Into(&report))()
	return report.Breaks()
}

func TestSizesThatDependOnDataAreBreaks(t *testing.T) {
	for name, op := range map[string]func(x T) T{
		"Nonzero":      func(x T) T { return x.Nonzero().Max() },
		"MaskedSelect": func(x T) T { return x.MaskedSelect(x.Not()).Max() },
		"RepeatBy":     func(x T) T { return x.RepeatBy(x, 0) },
		"NumClasses":   func(x T) T { return x.OneHot(x.NumClasses(0)) },
	} {
		breaks := breaksOf(func() T { return op(ints(2, 0, -1).Abs()) })
		if len(breaks) != 1 || !strings.HasPrefix(breaks[0].Reason, name) || breaks[0].Hint == "" {
			t.Errorf("%s has the breaks %v, want one that names it and has a hint", name, breaks)
		}
	}
}

func TestLayersKeepPiecesRagged(t *testing.T) {
	expert := func(p, w T) T {
		row := w.Select(0, 0)
		p = tensor.LayerNorm(tensor.Linear(p, w, row), 1, row, row, 1e-5).GELU(tensor.GELUExact)
		p = p.Softplus(1, 20).Mul(p.Sign()).ClampBetween(row, nil).Add(p.FloorDiv(row.Exp()))
		return p.Sub(p.LogSumExp(-1, tensor.KeepDims)).Div(p.Norm(2, -1, tensor.KeepDims))
	}
	operands := in(noise(1, 5, 4), noise(2, 2, 4, 4))
	grouped := func(x []T) T {
		pieces := x[0].SplitBy(ints(2, 3).Abs())
		return tensor.Cat(0, expert(pieces[0], x[1].Select(0, 0)), expert(pieces[1], x[1].Select(0, 1)))
	}
	agree(t, operands, grouped, func(x []T) T {
		return tensor.Cat(0, expert(x[0].Narrow(0, 0, 2), x[1].Select(0, 0)), expert(x[0].Narrow(0, 2, 3), x[1].Select(0, 1)))
	})
	if breaks := breaksOf(func() T { return grouped(leaves(operands)) }); len(breaks) > 0 {
		t.Errorf("the loop has the breaks %v", breaks)
	}
}

func TestAutocastRoundsConvolutionsAndNotLosses(t *testing.T) {
	inEveryMode(t, func(t *testing.T, m mode) {
		x, w, bias := floats(1, 2, 5), floats(3, 2, 2).RequireGrad(), floats(3)
		exact := arrayOf(tensor.Conv1d(x, w, bias, tensor.ConvOptions{}))
		y := m.run(func() (y T) {
			tensor.Autocast(tensor.BF16, func() {
				y = tensor.Conv1d(x, w, bias, tensor.ConvOptions{})
				for _, loss := range []T{nn.L1(y, y, nn.Sum), nn.BCEWithLogits(y, y, nn.None), nn.CrossEntropy(y, y, nn.Mean)} {
					if loss.DType() != tensor.F32 {
						t.Errorf("a loss is %s", loss.DType())
					}
				}
				nn.MSE(y, y.Neg(), nn.Mean).Backward()
			})
			return y
		})
		expect(t, "the result", y, array{tensor.BF16, exact.shape, exact.data}, 2e-2)
		if w.Grad().DType() != tensor.F32 {
			t.Errorf("the weight's gradient is %s", w.Grad().DType())
		}
	})
}

func TestAttentionDropoutActsOnTheWeights(t *testing.T) {
	identity := tensor.Arange(4).OneHot(4).To(tensor.F32)
	attend := func(q, k, v T, p float64) T {
		tensor.Seed(1)
		return tensor.ScaledDotProductAttention(q, k, v, tensor.SDPAOptions{Causal: true, Dropout: p})
	}
	agree(t, in(noise(1, 2, 4, 3), noise(2, 2, 4, 3), noise(3, 2, 4, 2)),
		func(x []T) T { return attend(x[0], x[1], x[2], 0.5) },
		func(x []T) T { return attend(x[0], x[1], identity, 0).Dropout(0.5).MatMul(x[2]) })
}
