// Persample trains a convolutional classifier on gradients that are clipped for each sample, as
// differentially private SGD does before it adds noise. A step is one graph, with no loop over the samples.
package main

import (
	"fmt"
	"math"

	"github.com/gocompile/gocompile"
	"github.com/gocompile/gocompile/nn"
	"github.com/gocompile/gocompile/nn/optim"
	"github.com/gocompile/gocompile/tensor"
)

const rows, width, classes, side = 256, 16, 10, 28

type classifier struct {
	first, second *nn.Conv2d
	hidden, out   *nn.Linear
	limit         float64 // of the norm of one sample's gradient
	opt           *optim.SGD
}

func newClassifier(width int, limit float64) *classifier {
	c := &classifier{
		first:  nn.NewConv2d(1, width, 8, 8, tensor.ConvOptions{Stride: []int{2}, Padding: []int{3}}),
		second: nn.NewConv2d(width, 2*width, 4, 4, tensor.ConvOptions{Stride: []int{2}}),
		hidden: nn.NewLinear(2*width*16, 2*width),
		out:    nn.NewLinear(2*width, classes),
		limit:  limit,
	}
	c.opt = optim.NewSGD(nn.Parameters(c), 0.5)
	return c
}

func (c *classifier) Members() nn.Group {
	return nn.Group{"first": c.first, "second": c.second, "hidden": c.hidden, "out": c.out}
}

func (c *classifier) Forward(x *tensor.Tensor) *tensor.Tensor {
	pool := nn.MaxPool2d{Size: []int{2}, Stride: []int{1}}
	x = pool.Forward(c.first.Forward(x).ReLU())
	x = pool.Forward(c.second.Forward(x).ReLU())
	return c.out.Forward(c.hidden.Forward(x.Flatten(1, -1)).ReLU())
}

// clipped returns one sample's loss, and then its clipped gradient for each weight.
func (c *classifier) clipped(sample ...*tensor.Tensor) []*tensor.Tensor {
	loss := nn.CrossEntropy(c.Forward(sample[0].Unsqueeze(0)), sample[1].Unsqueeze(0), nn.Mean)
	results, squares := []*tensor.Tensor{loss.Detach()}, tensor.Zeros(tensor.F32)
	tensor.NoGrad(func() { // nothing differentiates these gradients again
		grads := tensor.Gradients(loss, nn.Parameters(c)...)
		for _, grad := range grads {
			squares = squares.Add(grad.Square().Sum())
		}
		factor := squares.Rsqrt().Scale(c.limit).Clamp(math.Inf(-1), 1)
		for _, grad := range grads {
			results = append(results, grad.Mul(factor))
		}
	})
	return results
}

func (c *classifier) step(images, labels *tensor.Tensor) *tensor.Tensor {
	results := tensor.VMap(c.clipped, images, labels)
	for i, w := range nn.Parameters(c) {
		w.SetGrad(results[1+i].Mean(0))
	}
	c.opt.Step()
	return results[0].Mean()
}

// draw returns noisy copies of the classes' patterns, and their classes.
func draw(patterns *tensor.Tensor, rows int) (images, labels *tensor.Tensor) {
	labels = tensor.RandInt(0, classes, rows)
	return patterns.IndexSelect(0, labels).Add(tensor.Randn(rows, 1, side, side)), labels
}

func main() {
	c, patterns := newClassifier(width, 1), tensor.Randn(classes, 1, side, side).Scale(0.5)
	step := gocompile.Compile(c.step, gocompile.FullGraph())
	for n := 1; n <= 200; n++ {
		if loss := step(draw(patterns, rows)); n%40 == 0 {
			images, labels := draw(patterns, 1024)
			fmt.Printf("step %3d  loss %.3f  accuracy %.3f\n", n, loss, c.Forward(images).ArgMax(1).Eq(labels).To(tensor.F32).Mean())
		}
	}
}
