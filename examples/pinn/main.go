// Pinn solves Burgers' equation with a physics-informed network:
//
//	∂u/∂t + u ∂u/∂x = ν ∂²u/∂x²,   u(x, 0) = -sin πx,   u(±1, t) = 0
//
// The loss is the equation's residual at random points, so a step takes a third derivative. It is one graph.
package main

import (
	"fmt"
	"math"
	"strconv"

	"github.com/gocompile/gocompile"
	"github.com/gocompile/gocompile/nn"
	"github.com/gocompile/gocompile/nn/optim"
	"github.com/gocompile/gocompile/tensor"
)

const points, width, viscosity = 2048, 64, 0.1

type solver struct {
	layers []*nn.Linear
	opt    *optim.AdamW
}

func newSolver(width int) *solver {
	s := &solver{layers: []*nn.Linear{nn.NewLinear(2, width)}}
	for _, out := range []int{width, width, width, 1} {
		s.layers = append(s.layers, nn.NewLinear(width, out))
	}
	s.opt = optim.NewAdamW(nn.Parameters(s), 2e-3)
	return s
}

func (s *solver) Members() nn.Group {
	members := nn.Group{}
	for i, layer := range s.layers {
		members[strconv.Itoa(i)] = layer
	}
	return members
}

// solution returns u for columns of x and t. Its form meets the initial and boundary conditions.
func (s *solver) solution(x, t *tensor.Tensor) *tensor.Tensor {
	h := s.layers[0].Forward(tensor.Cat(1, x, t))
	for _, layer := range s.layers[1:] {
		h = layer.Forward(h.Tanh())
	}
	return t.Mul(x.Square().Neg().AddScalar(1)).Mul(h).Sub(x.Scale(math.Pi).Sin())
}

func (s *solver) step(x, t *tensor.Tensor) *tensor.Tensor {
	s.opt.ZeroGrad()
	x, t = x.Detach().RequireGrad(), t.Detach().RequireGrad()
	u := s.solution(x, t)
	// Each point's u depends on that point alone, so the gradient of the sum holds each one's derivative.
	first := tensor.Gradients(u.Sum(), x, t)
	ux, ut := first[0], first[1]
	uxx := tensor.Gradients(ux.Sum(), x)[0]
	loss := ut.Add(u.Mul(ux)).Sub(uxx.Scale(viscosity)).Square().Mean()
	loss.Backward()
	s.opt.Step()
	return loss
}

func draw(points int) (x, t *tensor.Tensor) {
	return tensor.Rand(points, 1).Scale(2).AddScalar(-1), tensor.Rand(points, 1)
}

// exact returns the true u, by the Cole-Hopf transformation and the trapezoidal rule.
func exact(x, t float64) float64 {
	var above, below float64
	for z := -8.0; z <= 8; z += 1.0 / 16 {
		y := math.Pi * (x - z*math.Sqrt(4*viscosity*t))
		weight := math.Exp(-math.Cos(y)/(2*math.Pi*viscosity) - z*z)
		above, below = above-math.Sin(y)*weight, below+weight
	}
	return above / below
}

// worstError is the largest error of the solution at some random points.
func (s *solver) worstError() (worst float64) {
	x, t := draw(256)
	xs, ts := tensor.ToSlice[float64](x), tensor.ToSlice[float64](t)
	for i, u := range tensor.ToSlice[float64](s.solution(x, t)) {
		worst = max(worst, math.Abs(u-exact(xs[i], ts[i])))
	}
	return worst
}

func main() {
	const steps = 2000
	s := newSolver(width)
	step, rate := gocompile.Compile(s.step, gocompile.FullGraph()), optim.WarmupCosine(1e-2, 50, steps)
	for n := 1; n <= steps; n++ {
		s.opt.LR = rate(n)
		if loss := step(draw(points)); n%400 == 0 {
			fmt.Printf("step %4d  residual %.5f  largest error %.4f\n", n, loss, s.worstError())
		}
	}
}
