package fsdp_test

import (
	"testing"

	"github.com/gocompile/gocompile/nn"
	"github.com/gocompile/gocompile/nn/fsdp"
	"github.com/gocompile/gocompile/nn/optim"
	"github.com/gocompile/gocompile/tensor"
)

func TestShardsAreRoundedAsTheWholeIs(t *testing.T) {
	for _, build := range []func([]*tensor.Tensor) optim.Optimizer{
		func(p []*tensor.Tensor) optim.Optimizer { return optim.NewSGD(p, 1e-3) },
		func(p []*tensor.Tensor) optim.Optimizer { return optim.NewAdamW(p, 1e-3) },
	} {
		whole, shard := noise(1, 7, 32).To(tensor.BF16).RequireGrad(), noise(1, 7, 32).To(tensor.BF16).RequireGrad()
		fsdp.Shard(nn.Parameter(shard))
		for _, weight := range []*tensor.Tensor{whole, shard} {
			weight.SetGrad(tensor.Ones(tensor.BF16, weight.Shape()...))
			opt := build([]*tensor.Tensor{weight})
			opt.Step()
			opt.Step()
		}
		wantClose(t, "the weight", fsdp.Whole(shard), whole, 0)
	}
}
