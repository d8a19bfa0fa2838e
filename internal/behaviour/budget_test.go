package behaviour

import (
	"encoding/json"
	"regexp"
	"slices"
	"strconv"
	"testing"

	"github.com/gocompile/gocompile"
	"github.com/gocompile/gocompile/tensor"
)

type layer func(x, w *tensor.Tensor) *tensor.Tensor

// deepStep runs two micro-batches through a stack of layers, and returns the loss and the gradients.
func deepStep(each layer, depth int, opts ...gocompile.Option) (values []float64, report *gocompile.Report) {
	const rows, width = 256, 16
	tensor.Seed(3)
	var weights []*tensor.Tensor
	for range depth {
		weights = append(weights, tensor.Rand(width, width).AddScalar(-0.5).Scale(0.5).RequireGrad())
	}
	report = new(gocompile.Report)
	loss := gocompile.Compile(func(batches ...*tensor.Tensor) (loss *tensor.Tensor) {
		for _, x := range batches {
			for _, w := range weights {
				x = each(x, w)
			}
			loss = x.Square().Mean()
			loss.Backward()
		}
		return loss
	}, append(opts, gocompile.Into(report))...)(tensor.Rand(rows, width), tensor.Rand(rows, width))
	values = floatsOf(loss)
	for _, w := range weights {
		values = append(values, floatsOf(w.Grad())...)
	}
	return values, report
}

func extraWork(t *testing.T, report *gocompile.Report) float64 {
	var d struct {
		Budget struct {
			ExtraWork float64 `json:"extra_work"`
		}
	}
	text, err := json.Marshal(report)
	if err != nil || json.Unmarshal(text, &d) != nil {
		t.Fatalf("%v: %s", err, text)
	}
	return d.Budget.ExtraWork
}

func TestMemoryBudget(t *testing.T) {
	const depth = 16
	for name, each := range map[string]layer{
		"a chain":     func(x, w *tensor.Tensor) *tensor.Tensor { return x.MatMul(w).Tanh() },
		"no products": func(x, w *tensor.Tensor) *tensor.Tensor { return x.Mul(w.Select(0, 0)).Softmax(-1).Scale(8) },
		"attention and dropout": func(x, w *tensor.Tensor) *tensor.Tensor {
			q := x.RMSNorm(1e-5).MatMul(w).Reshape(4, 1, -1, x.Dim(1))
			mixed := tensor.Attention(q, q, q, tensor.WithMask(tensor.Causal)).Reshape(x.Shape()...)
			return x.Add(mixed.Mul(tensor.Rand(x.Shape()...).Round()))
		},
	} {
		t.Run(name, func(t *testing.T) {
			want, unbounded := deepStep(each, depth)
			whole := unbounded.ScratchBytes()
			failure := failureOf(func() { deepStep(each, depth, gocompile.MemoryBudget(0)) })
			if failure == nil {
				t.Fatal("a budget of 0 was met")
			}
			least, _ := strconv.Atoi(regexp.MustCompile(`can be met is (\d+) bytes`).FindStringSubmatch(failure.Message)[1])
			if least > whole*2/3 {
				t.Errorf("the least budget is %d, and no budget takes %d", least, whole)
			}
			var works []float64
			for _, budget := range []int{whole, (whole + least) / 2, least} {
				got, report := deepStep(each, depth, gocompile.MemoryBudget(budget))
				if report.ScratchBytes() > budget || !slices.Equal(got, want) {
					t.Errorf("a budget of %d takes %d, and gives the loss %v for %v, or other gradients", budget, report.ScratchBytes(), got[0], want[0])
				}
				works = append(works, extraWork(t, report))
			}
			// No value is computed more than twice, and the forward pass is less than half of the work.
			if works[0] != 0 || works[1] <= 0 || works[2] <= works[1] || works[2] > 0.5 {
				t.Errorf("with less and less memory, the extra work is %v", works)
			}
		})
	}
}
