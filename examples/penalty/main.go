// Penalty trains the critic of a Wasserstein GAN, with a penalty on the norm of its gradient. The critic learns
// the distance between two clouds of points. The loss holds a gradient, and a step is still one graph.
package main

import (
	"fmt"
	"math"

	"github.com/gocompile/gocompile"
	"github.com/gocompile/gocompile/nn"
	"github.com/gocompile/gocompile/nn/optim"
	"github.com/gocompile/gocompile/tensor"
)

const rows, inputs, width = 64, 784, 512

type critic struct {
	first, second, out *nn.Linear
	opt                *optim.AdamW
}

func newCritic(inputs, width int) *critic {
	c := &critic{first: nn.NewLinear(inputs, width), second: nn.NewLinear(width, width/2), out: nn.NewLinear(width/2, 1)}
	c.opt = optim.NewAdamW(nn.Parameters(c), 1e-3)
	c.opt.Beta1, c.opt.Beta2 = 0.5, 0.9
	return c
}

func (c *critic) Members() nn.Group { return nn.Group{"0": c.first, "1": c.second, "2": c.out} }

func (c *critic) Forward(x *tensor.Tensor) *tensor.Tensor {
	return c.out.Forward(c.second.Forward(c.first.Forward(x).LeakyReLU(0.2)).LeakyReLU(0.2))
}

// slopes returns the norm of the critic's gradient at each row of x.
func (c *critic) slopes(x *tensor.Tensor) *tensor.Tensor {
	x = x.Detach().RequireGrad()
	return tensor.Gradients(c.Forward(x).Sum(), x)[0].Norm(2, 1)
}

// gap is how much higher the critic scores genuine points than fake ones.
func (c *critic) gap(genuine, fake *tensor.Tensor) *tensor.Tensor {
	return c.Forward(genuine).Mean().Sub(c.Forward(fake).Mean())
}

// step widens the gap, and holds the slope near 1 at a mix of each two points.
func (c *critic) step(genuine, fake, mix *tensor.Tensor) *tensor.Tensor {
	c.opt.ZeroGrad()
	penalty := c.slopes(genuine.LerpBy(fake, mix)).AddScalar(-1).Square().Mean()
	loss := penalty.Scale(10).Sub(c.gap(genuine, fake))
	loss.Backward()
	c.opt.Step()
	return loss
}

// draw returns points from two clouds whose centres are 4 apart.
func draw(rows, inputs int) (genuine, fake, mix *tensor.Tensor) {
	return tensor.Randn(rows, inputs).AddScalar(4 / math.Sqrt(float64(inputs))), tensor.Randn(rows, inputs), tensor.Rand(rows, 1)
}

func main() {
	c := newCritic(inputs, width)
	step := gocompile.Compile(c.step, gocompile.FullGraph())
	for n := 1; n <= 500; n++ {
		loss := step(draw(rows, inputs))
		if n%100 == 0 {
			genuine, fake, mix := draw(1024, inputs)
			fmt.Printf("step %d  loss %.3f  gap %.2f  slope %.2f\n", n, loss, c.gap(genuine, fake), c.slopes(genuine.LerpBy(fake, mix)).Mean())
		}
	}
}
