package passes_test

import (
	"testing"

	"github.com/gocompile/gocompile"
	"github.com/gocompile/gocompile/nn"
	"github.com/gocompile/gocompile/tensor"
)

func TestOnlyARecurrenceIsLeftInALoop(t *testing.T) {
	const layers, length, width = 2, 12, 128
	tensor.Seed(1)
	var inputs, hiddens nn.List[*nn.Linear]
	for range layers {
		inputs, hiddens = append(inputs, nn.NewLinear(width, width)), append(hiddens, nn.NewLinear(width, width))
	}
	params, xs := nn.Parameters(inputs, hiddens), tensor.Randn(80, length, width).RequireGrad()
	step := func() (grads []value) {
		states, loss := [layers]value{xs.Select(1, 0), xs.Select(1, 1)}, tensor.Scalar(0.0)
		for _, x := range xs.Unbind(1) {
			for i := range states {
				x = inputs[i].Forward(x).Add(hiddens[i].Forward(states[i])).Tanh()
				states[i] = x
			}
			loss = loss.Add(x.Square().Sum())
		}
		loss.Backward()
		for _, p := range append(params, xs) {
			grads = append(grads, p.Grad())
			p.SetGrad(nil)
		}
		return grads
	}
	var report gocompile.Report
	agreeWithin(t, 1e-5, gocompile.Compile(step, gocompile.Into(&report))(), step())
	// A layer has its recurrence each way, its inputs' product each way, and two weights' gradients.
	if got, want := launches(&report, "gemm"), layers*(2*length+4); got != want {
		t.Errorf("%d products, want %d", got, want)
	}
}

func TestASumOfTheUsersKeepsItsOrder(t *testing.T) {
	one := tensor.Ones(tensor.F32, 1, 4)
	term := func(x value) value { return x.Transpose(0, 1).MatMul(one) }
	sum := gocompile.Compile(func(large, small, other value) value {
		return term(small).Add(term(other)).Add(term(large).Add(term(large.Neg())))
	})
	if got := sum(one.Scale(1e9), one, one.Scale(2)).Mean().Item(); got != 3 {
		t.Errorf("(1 + 2) + (1e9 - 1e9) is %v", got)
	}
}
