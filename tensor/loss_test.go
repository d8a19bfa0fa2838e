package tensor_test

import (
	"testing"

	"github.com/gocompile/gocompile/tensor"
)

const ignored = -100

func speltCrossEntropy(logits, targets T, ignore int) T {
	skipped := targets.Eq(tensor.Scalar(ignore))
	picked := logits.LogSoftmax(1).Gather(1, targets.MaskedFill(skipped, 0).Unsqueeze(1))
	return picked.Squeeze(1).Neg().MaskedFill(skipped, 0)
}

func TestCrossEntropyWithItsProjection(t *testing.T) {
	// The rows make three chunks, of which the second is wholly ignored.
	const rows, width, classes = 600, 6, 37
	targets := tabulate(tensor.I64, []int{rows}, func(i int) float64 {
		if i%7 == 0 || i >= 190 && i < 410 {
			return ignored
		}
		return float64(i * 11 % classes)
	})
	type crossEntropy = func(logits, targets T, ignore int) T
	for name, loss := range map[string]func(ce crossEntropy, x, w, y T) T{
		"by row": func(ce crossEntropy, x, w, y T) T { return ce(x.MatMul(w.T()), y, ignored) },
		"sum":    func(ce crossEntropy, x, w, y T) T { return ce(x.MatMul(w.T().Contiguous()), y, ignored).Sum() },
		"mean": func(ce crossEntropy, x, w, y T) T {
			return ce(x.MatMul(w.T()), y, ignored).Sum().Div(y.Ne(tensor.Scalar(ignored)).Sum())
		},
		"gradient depends on the loss": func(ce crossEntropy, x, w, y T) T { return ce(x.MatMul(w.T()), y, ignored).Square().Mean().Log() },
		"batched": func(ce crossEntropy, x, w, y T) T {
			return ce(x.Reshape(3, -1, width).MatMul(w.T()).Flatten(0, 1), y, ignored).Sum()
		},
		"logits used again": func(ce crossEntropy, x, w, y T) T {
			logits := x.MatMul(w.T())
			return ce(logits, y, ignored).Add(logits.Mean(1))
		},
		"frozen weight": func(ce crossEntropy, x, w, y T) T { return ce(x.MatMul(w.Detach().T()), y, ignored).Sum() },
		"tied weight": func(ce crossEntropy, _, w, y T) T {
			return ce(w.IndexSelect(0, y.Maximum(tensor.Scalar(0)).Flip(0)).MatMul(w.T()), y, ignored).Mean()
		},
		"two losses": func(ce crossEntropy, x, w, y T) T {
			first := ce(x.MatMul(w.T()), y, ignored)
			return first.Add(ce(x.Mul(first.Unsqueeze(1)).MatMul(w.T()), y.Flip(0), ignored)).Mean()
		},
		"product of losses": func(ce crossEntropy, x, w, y T) T {
			return ce(x.MatMul(w.T()), y, ignored).Mul(ce(x.MatMul(w.T()), y, ignored)).Mean()
		},
		"checkpointed": func(ce crossEntropy, x, w, y T) T {
			return tensor.Checkpoint(func() T { return ce(x.Tanh().MatMul(w.T()), y, ignored) }).Sum()
		},
		"all ignored": func(ce crossEntropy, x, w, y T) T { return ce(x.MatMul(w.T()), y.Clone().Fill(3), 3).Sum() },
	} {
		t.Run(name, func(t *testing.T) {
			agree(t, in(noise(1, rows, width), noise(2, classes, width), targets),
				func(x []T) T { return loss(tensor.CrossEntropy, x[0], x[1], x[2]) },
				func(x []T) T { return loss(speltCrossEntropy, x[0], x[1], x[2]) })
		})
	}
}

func TestCrossEntropyIgnoresWhatIgnoredLogitsHold(t *testing.T) {
	inEveryMode(t, func(t *testing.T, m mode) {
		logits := f32(nan, inf, 0, 0).as(2, 2).tensor().RequireGrad()
		m.run(func() T { tensor.CrossEntropy(logits, ints(ignored, 1), ignored).Sum().Backward(); return nil })
		expect(t, "the gradient", logits.Grad(), f32(0, 0, 0.5, -0.5).as(2, 2), rounding)
	})
}

func TestCrossEntropyDifferentiatedInALaterCall(t *testing.T) {
	arrays := in(noise(1, 300, 4), noise(2, 4, 9), tabulate(tensor.I32, []int{300}, func(i int) float64 { return float64(i % 9) }))
	theirs := leaves(arrays)
	speltCrossEntropy(theirs[0].MatMul(theirs[1]), theirs[2], 0).Mean().Backward()
	inEveryMode(t, func(t *testing.T, m mode) {
		x := leaves(arrays)
		losses := m.run(func() T { return tensor.CrossEntropy(x[0].MatMul(x[1]), x[2], 0) })
		m.run(func() T { losses.Mean().Backward(); return nil })
		expect(t, "the input's gradient", x[0].Grad(), arrayOf(theirs[0].Grad()), rounding)
		expect(t, "the weight's gradient", x[1].Grad(), arrayOf(theirs[1].Grad()), rounding)
	})
}
