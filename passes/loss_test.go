package passes_test

import (
	"math"
	"testing"

	"github.com/gocompile/gocompile"
	"github.com/gocompile/gocompile/nn"
	"github.com/gocompile/gocompile/tensor"
)

func TestTheFusedLossLooksThroughWhatAllRowsShare(t *testing.T) {
	const width = 4
	for name, c := range map[string]struct {
		rows, classes int
		change        func(logits, gain value) value
		half, whole   bool
	}{
		"a bias":              {rows: 2000, classes: 200, change: func(y, _ value) value { return y }},
		"a learned scale":     {rows: 2000, classes: 200, change: value.Mul},
		"a soft cap":          {rows: 2000, classes: 200, change: func(y, gain value) value { return y.Div(gain).Tanh().Scale(30) }},
		"halves":              {rows: 2000, classes: 200, change: func(y, gain value) value { return y.Mul(gain).Tanh() }, half: true},
		"a banned class":      {rows: 2000, classes: 200, change: func(y, _ value) value { return y.MaskedFill(tensor.Arange(200).Eq(tensor.Scalar(0)), math.Inf(-1)) }},
		"a large vocabulary":  {rows: 600, classes: 1 << 14, change: func(y, _ value) value { return y }},
		"a bias for each row": {rows: 600, classes: 200, change: func(y, _ value) value { return y.Mul(tensor.Arange(300).Unsqueeze(1).Sin()) }, whole: true},
	} {
		t.Run(name, func(t *testing.T) {
			tensor.Seed(1)
			head, x, gain := nn.NewLinear(width, c.classes), tensor.Randn(2, c.rows/2, width).RequireGrad(), tensor.Scalar(1.5).RequireGrad()
			targets := tensor.RandInt(1, c.classes, 2, c.rows/2).MaskedFill(tensor.Rand(c.rows/2).Lt(tensor.Scalar(0.3)), nn.IgnoreIndex)
			dtype, tolerance := tensor.F32, 1e-4
			if c.half {
				dtype, tolerance = tensor.BF16, 0.02
			}
			forward := func() (loss value) {
				tensor.Autocast(dtype, func() { loss = nn.CrossEntropy(c.change(head.Forward(x), gain), targets, nn.Mean) })
				return loss
			}
			backward := func(loss value) []value {
				results := []value{loss.Detach()}
				loss.Backward()
				for _, p := range []value{head.Weight, head.Bias, x, gain} {
					if p.Grad() != nil {
						results = append(results, p.Grad())
						p.SetGrad(nil)
					}
				}
				return results
			}
			var report gocompile.Report
			want := backward(forward())
			agreeWithin(t, tolerance, gocompile.Compile(func() []value { return backward(forward()) }, gocompile.Into(&report))(), want)
			if whole := report.ScratchBytes() >= 4*c.rows*c.classes; whole != c.whole {
				t.Errorf("%d bytes of scratch, for %d of logits", report.ScratchBytes(), 4*c.rows*c.classes)
			}
			if c.rows > 1000 {
				agreeWithin(t, tolerance, backward(gocompile.Compile(forward)()), want)
			}
		})
	}
}
