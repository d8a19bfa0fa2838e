package main

import (
	"testing"

	"github.com/gocompile/gocompile/examples/internal/twin"
	"github.com/gocompile/gocompile/tensor"
)

func example(points, width int) twin.Example {
	s := newSolver(width)
	x, t := draw(points)
	return twin.Example{
		Model: s, Batch: []*tensor.Tensor{x, t},
		Step: func(batch []*tensor.Tensor) *tensor.Tensor { return s.step(batch[0], batch[1]) },
	}
}

func TestStepMatchesPyTorch(t *testing.T) {
	twin.Check(t, func() twin.Example { return example(16, 8) })
}

func BenchmarkStep(b *testing.B) { twin.Time(b, example(points, width)) }
