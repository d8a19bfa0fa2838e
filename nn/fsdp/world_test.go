package fsdp_test

import (
	"testing"

	"github.com/gocompile/gocompile/nn"
	"github.com/gocompile/gocompile/nn/fsdp"
	"github.com/gocompile/gocompile/tensor"
)

// This is the last test, by its file's name: no collective works after it.
func TestRanksOutOfStep(t *testing.T) {
	if fsdp.Size() == 1 {
		t.Skip("one rank is always in step")
	}
	a, b := nn.NewLinear(4, 4), nn.NewLinear(4, 4)
	first, second := fsdp.Shard(a), fsdp.Shard(b)
	x := noise(1, 2, 4)
	wantError(t, "the ranks are out of step: rank 0 has come to all_gather of unit", func() {
		if fsdp.Rank() == 0 {
			x = first.Run(func() *tensor.Tensor { return a.Forward(x) })
		}
		second.Run(func() *tensor.Tensor { return b.Forward(x) })
	})
	wantError(t, "out of step", func() { fsdp.AllReduce(x) })
}
