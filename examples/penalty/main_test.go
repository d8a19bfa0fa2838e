package main

import (
	"testing"

	"github.com/gocompile/gocompile/examples/internal/twin"
	"github.com/gocompile/gocompile/tensor"
)

func example(rows, inputs, width int) twin.Example {
	c := newCritic(inputs, width)
	genuine, fake, mix := draw(rows, inputs)
	return twin.Example{
		Model: c, Batch: []*tensor.Tensor{genuine, fake, mix},
		Step: func(batch []*tensor.Tensor) *tensor.Tensor { return c.step(batch[0], batch[1], batch[2]) },
	}
}

func TestStepMatchesPyTorch(t *testing.T) {
	twin.Check(t, func() twin.Example { return example(6, 5, 8) })
}

func BenchmarkStep(b *testing.B) { twin.Time(b, example(rows, inputs, width)) }
