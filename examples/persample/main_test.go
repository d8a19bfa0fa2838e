package main

import (
	"testing"

	"github.com/gocompile/gocompile/examples/internal/twin"
	"github.com/gocompile/gocompile/tensor"
)

func example(rows, width int, limit float64) twin.Example {
	c := newClassifier(width, limit)
	images, labels := draw(tensor.Zeros(tensor.F32, classes, 1, side, side), rows)
	return twin.Example{
		Model: c, Batch: []*tensor.Tensor{images, labels},
		Step: func(batch []*tensor.Tensor) *tensor.Tensor { return c.step(batch[0], batch[1]) },
	}
}

func TestStepMatchesPyTorch(t *testing.T) {
	twin.Check(t, func() twin.Example { return example(6, 2, 1.3) })
}

func BenchmarkStep(b *testing.B) { twin.Time(b, example(rows, width, 1)) }
