package fsdp_test

import (
	"math"
	"testing"

	"github.com/gocompile/gocompile/nn/fsdp"
	"github.com/gocompile/gocompile/tensor"
	"github.com/gocompile/gocompile/trace"
)

// definitions gives each collective's result on one rank, from the tensors of all.
var definitions = map[string]struct {
	collective func(*tensor.Tensor) *tensor.Tensor
	on         func(rank int, all []*tensor.Tensor) *tensor.Tensor
}{
	"AllGather": {fsdp.AllGather, func(_ int, all []*tensor.Tensor) *tensor.Tensor { return tensor.Cat(0, all...) }},
	"AllReduce": {fsdp.AllReduce, func(_ int, all []*tensor.Tensor) *tensor.Tensor {
		return tensor.Stack(0, all...).Sum(0).To(all[0].DType())
	}},
	"ReduceScatter": {fsdp.ReduceScatter, func(rank int, all []*tensor.Tensor) *tensor.Tensor {
		return tensor.Stack(0, all...).Sum(0).To(all[0].DType()).Chunk(len(all), 0)[rank]
	}},
	"Broadcast": {
		func(t *tensor.Tensor) *tensor.Tensor { return fsdp.Broadcast(t, fsdp.Size()-1) },
		func(_ int, all []*tensor.Tensor) *tensor.Tensor { return all[len(all)-1] },
	},
}

func ofEachRank(dtype tensor.DType) (all []*tensor.Tensor) {
	for rank := range fsdp.Size() {
		all = append(all, noise(rank, 2*fsdp.Size(), 5).Scale(100).To(dtype))
	}
	return all
}

func TestCollectivesRoundOnce(t *testing.T) {
	for _, name := range []string{"AllGather", "AllReduce", "ReduceScatter", "Broadcast"} {
		for _, dtype := range []tensor.DType{tensor.F32, tensor.BF16, tensor.I64} {
			all, d := ofEachRank(dtype), definitions[name]
			wantClose(t, name, d.collective(all[fsdp.Rank()]), d.on(fsdp.Rank(), all), 0)
		}
	}
}

func TestCollectivesHaveGradients(t *testing.T) {
	interpreted := trace.NewFunction(trace.Config{Reference: true})
	for _, name := range []string{"AllGather", "AllReduce", "ReduceScatter", "Broadcast"} {
		all, d := ofEachRank(tensor.F32), definitions[name]
		for rank := range all {
			all[rank].RequireGrad()
		}
		weighted := func(y *tensor.Tensor, rank int) *tensor.Tensor { return y.Mul(noise(50+rank, y.Shape()...)).Sum() }
		for rank := range all {
			weighted(d.on(rank, all), rank).Backward()
		}
		test := func(t *testing.T, run func(func())) {
			own := ofEachRank(tensor.F32)[fsdp.Rank()].RequireGrad()
			run(func() { weighted(d.collective(own), fsdp.Rank()).Backward() })
			want := all[fsdp.Rank()].Grad()
			if want == nil {
				want = tensor.Zeros(tensor.F32, own.Shape()...)
			}
			wantClose(t, name+"'s gradient", own.Grad(), want, 1e-6)
		}
		inBothModes(t, test)
		test(t, interpreted.Call)
	}
}

func TestAllMaxKeepsNaN(t *testing.T) {
	own := []float32{float32(fsdp.Rank()), -float32(fsdp.Rank()), 1}
	if fsdp.Rank() == fsdp.Size()/2 {
		own[2] = float32(math.NaN())
	}
	want := tensor.FromSlice([]float32{float32(fsdp.Size() - 1), 0, float32(math.NaN())})
	wantClose(t, "the maximum", fsdp.AllMax(tensor.FromSlice(own)), want, 0)
}

func TestCollectivesLongerThanOneRound(t *testing.T) {
	n := fsdp.Size()
	own := tensor.Arange(n * 800_003).Add(tensor.Scalar(fsdp.Rank()))
	sum := tensor.Arange(n * 800_003).Mul(tensor.Scalar(n)).Add(tensor.Scalar(n * (n - 1) / 2))
	same := func(what string, got, want *tensor.Tensor) {
		if got.Eq(want).Min().Item() != 1 {
			t.Errorf("%s is %v, want %v", what, got, want)
		}
	}
	same("the all-reduce", fsdp.AllReduce(own), sum)
	same("the gathered reduce-scatter", fsdp.AllGather(fsdp.ReduceScatter(own)), sum)
}

func TestMisusedCollectives(t *testing.T) {
	wantError(t, "AllGather: takes tensors that have rows", func() { fsdp.AllGather(tensor.Scalar(1.0)) })
	wantError(t, "AllReduce: not defined on bool", func() { fsdp.AllReduce(tensor.Scalar(true)) })
	wantError(t, "AllReduce: the tensor is nil", func() { fsdp.AllReduce(nil) })
	wantError(t, "there is no rank", func() { fsdp.Broadcast(tensor.Scalar(1), fsdp.Size()) })
	if fsdp.Size() > 1 {
		wantError(t, "equal shares", func() { fsdp.ReduceScatter(tensor.Ones(tensor.F32, fsdp.Size()+1)) })
	}
}
