package fsdp_test

import (
	"fmt"

	"github.com/gocompile/gocompile"
	"github.com/gocompile/gocompile/nn"
	"github.com/gocompile/gocompile/nn/fsdp"
	"github.com/gocompile/gocompile/nn/optim"
	"github.com/gocompile/gocompile/tensor"
)

// A residual is a user's own module.
type residual struct{ up, down *nn.Linear }

func (r residual) Members() nn.Group { return nn.Group{"up": r.up, "down": r.down} }

func (r residual) Forward(x *tensor.Tensor) *tensor.Tensor {
	return x.Add(r.down.Forward(r.up.Forward(x).SiLU()))
}

// This trains on as many ranks as mpirun starts, or else on one. A program would also call [fsdp.Leave]
// before it exits.
func Example() {
	tensor.Seed(0)
	var blocks []residual
	var units []*fsdp.Unit
	var params []*tensor.Tensor
	for range 3 {
		// Each block is sharded as soon as it is made, so no rank ever has them all.
		block := residual{nn.NewLinear(8, 32), nn.NewLinear(32, 8)}
		blocks, units = append(blocks, block), append(units, fsdp.Shard(block))
		params = append(params, nn.Parameters(block)...)
	}
	opt := optim.NewAdamW(params, 0.01)

	step := gocompile.Compile(func(x, target *tensor.Tensor) *tensor.Tensor {
		for i, block := range blocks {
			x = units[i].Run(func() *tensor.Tensor { return block.Forward(x) })
		}
		// Gradients are summed over the ranks, so this makes them those of the mean over all rows.
		rows := fsdp.AllReduce(tensor.Scalar(float64(x.Dim(0))))
		loss := x.Sub(target).Square().Sum().Div(rows)
		loss.Backward()
		optim.ClipGradNorm(params, 1)
		opt.Step()
		opt.ZeroGrad()
		return fsdp.AllReduce(loss.Detach())
	}, gocompile.FullGraph())

	tensor.Seed(uint64(1 + fsdp.Rank())) // each rank has data of its own
	var losses []float64
	for range 100 {
		x := tensor.Randn(16, 8)
		losses = append(losses, step(x, x.Neg()).Item())
	}
	fmt.Println("the loss fell tenfold:", losses[99] < losses[0]/10)
	// Output: the loss fell tenfold: true
}
