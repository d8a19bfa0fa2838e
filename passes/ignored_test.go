package passes_test

import (
	"fmt"
	"slices"
	"testing"

	"github.com/gocompile/gocompile"
	"github.com/gocompile/gocompile/nn"
	"github.com/gocompile/gocompile/tensor"
)

func TestProjectionSkipsIgnoredRows(t *testing.T) {
	const rows, width, classes = 300, 6, 1 << 14 // two chunks
	for _, c := range []struct {
		dtype      tensor.DType
		transposed bool
		late       bool // whether the loss's gradient depends on the loss
	}{{tensor.F32, true, false}, {tensor.F32, false, true}, {tensor.BF16, true, false}} {
		t.Run(fmt.Sprint(c), func(t *testing.T) {
			tensor.Seed(1)
			x, w, weights := tensor.Randn(rows, width).RequireGrad(), tensor.Randn(width, classes), tensor.Rand(rows)
			if c.transposed {
				w = tensor.Randn(classes, width)
			}
			w.RequireGrad()
			step := func(labels *tensor.Tensor) []*tensor.Tensor {
				projection, losses := w, x
				if c.transposed {
					projection = w.Transpose(0, 1)
				}
				tensor.Autocast(c.dtype, func() { losses = nn.CrossEntropy(x.MatMul(projection), labels, nn.None) })
				if c.late {
					losses = losses.Mul(losses).Scale(0.05)
				}
				losses.Mul(weights).Sum().Backward()
				defer x.SetGrad(nil)
				defer w.SetGrad(nil)
				return []*tensor.Tensor{losses.Detach(), x.Grad(), w.Grad()}
			}
			var report gocompile.Report
			compiled := gocompile.Compile(step, gocompile.Into(&report))
			for _, every := range []int{1, 3, 0} { // rows have a label
				labels := make([]int, rows)
				for i := range labels {
					if labels[i] = nn.IgnoreIndex; every > 0 && i%every == every-1 {
						labels[i] = i * 53
					}
				}
				got, want := compiled(tensor.FromSlice(labels)), step(tensor.FromSlice(labels))
				for i, what := range []string{"losses", "dx", "dw"} {
					if c.dtype == tensor.BF16 && i > 0 { // to a few roundings
						got[i], want[i] = got[i].Scale(1.0/300), want[i].Scale(1.0/300)
					}
					agree(t, what, got[i], want[i])
				}
			}
			if launches(&report, "gemm") > 0 || launches(&report, "grouped_gemm") < 6 {
				t.Errorf("not all products skip rows:\n%v", report.Kernels())
			}
		})
	}
}

func TestIgnoredRowsLeaveTheBiasFinite(t *testing.T) {
	const rows, classes = 300, 1 << 14
	tensor.Seed(1)
	x, w, bias := tensor.Rand(rows, 4), tensor.Rand(4, classes), tensor.Zeros(tensor.F32, classes).RequireGrad()
	labels := tensor.FromSlice(slices.Repeat([]int{7, nn.IgnoreIndex}, rows/2))
	step := func() *tensor.Tensor {
		nn.CrossEntropy(x.MatMul(w).Add(bias).Sqrt(), labels, nn.Mean).Backward()
		defer bias.SetGrad(nil)
		return bias.Grad()
	}
	agree(t, "the bias's gradient", gocompile.Compile(step)(), step())
}
