package nn_test

import (
	"fmt"
	"math"
	"testing"

	"github.com/gocompile/gocompile"
	"github.com/gocompile/gocompile/gocompiletest"
	"github.com/gocompile/gocompile/nn"
	"github.com/gocompile/gocompile/nn/optim"
	"github.com/gocompile/gocompile/tensor"
)

// A player is a small network with an optimizer of its own.
type player struct {
	hidden, out *nn.Linear
	opt         *optim.AdamW
}

func newPlayer(in int, lr float64) *player {
	p := &player{hidden: nn.NewLinear(in, 32), out: nn.NewLinear(32, 1)}
	p.opt = optim.NewAdamW(nn.Parameters(p.hidden, p.out), lr)
	p.opt.Beta1 = 0.5
	return p
}

func (p *player) Forward(x *tensor.Tensor) *tensor.Tensor {
	return p.out.Forward(p.hidden.Forward(x).SiLU())
}

func (p *player) learn(loss *tensor.Tensor) {
	p.opt.ZeroGrad()
	loss.Backward()
	p.opt.Step()
}

// A gan's generator learns to make numbers that its critic takes for real ones.
type gan struct{ generator, critic *player }

func newGAN() *gan { return &gan{generator: newPlayer(4, 1e-3), critic: newPlayer(1, 1e-2)} }

func (g *gan) sample(n int) *tensor.Tensor { return g.generator.Forward(tensor.Randn(n, 4)) }

// judge is the loss of the critic's verdicts on x, were label the right one.
func (g *gan) judge(x *tensor.Tensor, label float64) *tensor.Tensor {
	return nn.BCEWithLogits(g.critic.Forward(x), tensor.Full(tensor.F32, label, x.Shape()...), nn.Mean)
}

// step updates the critic, and then the generator against the updated critic.
func (g *gan) step(genuine *tensor.Tensor) (criticLoss, generatorLoss *tensor.Tensor) {
	fake := g.sample(genuine.Dim(0))
	criticLoss = g.judge(genuine, 1).Add(g.judge(fake.Detach(), 0))
	g.critic.learn(criticLoss)
	generatorLoss = g.judge(fake, 1)
	g.generator.learn(generatorLoss)
	return criticLoss, generatorLoss
}

// bell returns numbers with a mean of 2 and a standard deviation of 0.5.
func bell() *tensor.Tensor { return tensor.Randn(256, 1).Scale(0.5).AddScalar(2) }

// A generative adversarial network learns a normal distribution. Its two backward passes
// and two optimizers are one graph.
func Example_twoOptimizers() {
	const steps = 1000
	tensor.Seed(1)
	g := newGAN()
	fade := optim.WarmupLinear(1e-3, 0, steps)

	var report gocompile.Report
	step := gocompile.Compile(g.step, gocompile.Into(&report))
	for n := 1; n <= steps; n++ {
		g.generator.opt.LR = fade(n)
		report.Mark()
		step(bell())
	}
	fmt.Println("graphs:", report.Graphs(), "breaks:", len(report.Breaks()))

	x := g.sample(10_000).Detach()
	mean := x.Mean().Item()
	deviation := math.Sqrt(x.AddScalar(-mean).Square().Mean().Item())
	fmt.Println("the mean is near 2:", math.Abs(mean-2) < 0.1)
	fmt.Println("the deviation is near 0.5:", math.Abs(deviation-0.5) < 0.1)
	// Output:
	// graphs: 1 breaks: 0
	// the mean is near 2: true
	// the deviation is near 0.5: true
}

func TestGANCompilesRight(t *testing.T) {
	gocompiletest.Compare(t, func() gocompiletest.Setup {
		g := newGAN()
		step := gocompile.Compile(g.step, gocompile.FullGraph())
		return gocompiletest.Setup{Model: g, Step: func(int) any {
			criticLoss, generatorLoss := step(bell())
			return []*tensor.Tensor{criticLoss, generatorLoss}
		}}
	}, gocompiletest.Reference(), gocompiletest.FindNaN())
}
