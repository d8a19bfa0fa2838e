package optim_test

import (
	"fmt"

	"github.com/gocompile/gocompile"
	"github.com/gocompile/gocompile/nn/optim"
	"github.com/gocompile/gocompile/tensor"
)

// AdamW with clipping and a schedule. The rate changes at every step, and nothing is compiled again.
func Example() {
	const steps = 200
	w, target := tensor.Zeros(tensor.F32, 2).RequireGrad(), tensor.FromSlice([]float32{1, -2})
	params := []*tensor.Tensor{w}
	opt, schedule := optim.NewAdamW(params, 0), optim.WarmupCosine(0.1, 10, steps)
	opt.WeightDecay = 0

	step := gocompile.Compile(func() {
		w.Sub(target).Square().Sum().Backward()
		optim.ClipGradNorm(params, 1)
		opt.Step()
		opt.ZeroGrad()
	})
	for n := 1; n <= steps; n++ {
		opt.LR = schedule(n)
		step()
	}
	fmt.Printf("%.1f\n", tensor.ToSlice[float32](w))
	// Output: [1.0 -2.0]
}
