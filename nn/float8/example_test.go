package float8_test

import (
	"fmt"

	"github.com/gocompile/gocompile"
	"github.com/gocompile/gocompile/nn"
	"github.com/gocompile/gocompile/nn/float8"
	"github.com/gocompile/gocompile/nn/optim"
	"github.com/gocompile/gocompile/tensor"
)

func ExampleConvert() {
	tensor.Seed(1)
	hidden, head := nn.NewLinear(32, 64), nn.NewLinear(64, 10)
	model := nn.Group{"hidden": hidden, "head": head}
	layers := float8.Convert(model, float8.Config{Scaling: float8.Tensorwise})
	opt := optim.NewAdamW(nn.Parameters(model), 0.01)

	step := gocompile.Compile(func(x, labels *tensor.Tensor) *tensor.Tensor {
		loss := nn.CrossEntropy(head.Forward(hidden.Forward(x).SiLU()), labels, nn.Mean)
		loss.Backward()
		opt.Step()
		opt.ZeroGrad()
		layers.PrecomputeScales()
		return loss
	})
	x, labels := tensor.Randn(4, 32), tensor.FromSlice([]int{3, 1, 4, 9})
	for range 20 {
		step(x, labels)
	}
	fmt.Println(layers.Converted(), step(x, labels).Item() < 0.1)
	fmt.Println(layers.Skipped()[0])
	// Output:
	// [hidden] true
	// head is not in float8, and keeps its precision: its weight is [10 64], and the tensor cores take multiples of 16
}
