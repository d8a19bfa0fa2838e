package fsdp_test

import (
	"cmp"
	"math"
	"os"
	"slices"
	"testing"

	"github.com/gocompile/gocompile"
	"github.com/gocompile/gocompile/nn/fsdp"
	"github.com/gocompile/gocompile/runtime"
	"github.com/gocompile/gocompile/tensor"
)

var gpuName = cmp.Or(os.Getenv("GOCOMPILE_DEVICE"), "sim")

// onAGPU runs the rest of a test on the simulator, or on the device that GOCOMPILE_DEVICE names.
func onAGPU(t *testing.T) {
	check(t, gocompile.SetDevice(gpuName))
	t.Cleanup(func() { check(t, gocompile.SetDevice(cmp.Or(os.Getenv("GOCOMPILE_DEVICE"), "cpu"))) })
	if runtime.Backend() != "ptx" {
		t.Skip("needs libLLVM, with its NVPTX back end")
	}
}

func filled(value, n int) *tensor.Tensor {
	return tensor.FromSlice(slices.Repeat([]float32{float32(value)}, n))
}

// Each rank has its own plans, and all keep their results, so that no two lie at one address.
func TestRanksReplayTogetherOnAGPU(t *testing.T) {
	onAGPU(t)
	const large = 20_000 // more than is staged
	n, rank := fsdp.Size(), fsdp.Rank()
	step := gocompile.Compile(func(own, x *tensor.Tensor, pause bool) []*tensor.Tensor {
		sum := fsdp.AllReduce(x)
		if x.ScaleInPlace(2); pause {
			sum.Sum().Item()
		}
		return []*tensor.Tensor{sum, fsdp.AllMax(own.Sum())}
	})
	var kept [][]*tensor.Tensor
	for i := range 16 {
		length, size := 2, 3
		if rank == 0 && (i == 4 || i == 6 || i == 7) {
			length = 5
		}
		if i >= 12 {
			size = large
		}
		x := filled(i+rank, size)
		results := step(filled(i, length), x, rank == 0 && i == 9)
		kept = append(kept, append(results, x))
	}
	for i, results := range kept {
		longest := 2
		if i == 4 || i == 6 || i == 7 {
			longest = 5
		}
		wantClose(t, "the sum", results[0], filled(n*i+n*(n-1)/2, results[0].Dim(0)), 0)
		wantClose(t, "the maximum", results[1].Reshape(1), filled(longest*i, 1), 0)
		wantClose(t, "the input", results[2], filled(2*(i+rank), results[2].Dim(0)), 0)
	}
}

// The numbers are whole, so that the order of a sum does not matter.
func TestEachCollectiveOnAGPU(t *testing.T) {
	onAGPU(t)
	for _, name := range []string{"AllGather", "AllReduce", "ReduceScatter", "Broadcast"} {
		for _, dtype := range []tensor.DType{tensor.F32, tensor.F64, tensor.F16, tensor.I32, tensor.I64} {
			check(t, gocompile.SetDevice("cpu"))
			all, d := ofEachRank(tensor.I64), definitions[name]
			for rank := range all {
				all[rank] = all[rank].To(dtype)
			}
			want := d.on(fsdp.Rank(), all)
			check(t, gocompile.SetDevice(gpuName))
			wantClose(t, name, d.collective(all[fsdp.Rank()]), want, 0)
		}
	}
}

func TestNarrowFloatsOnAGPU(t *testing.T) {
	onAGPU(t)
	n, rank := fsdp.Size(), fsdp.Rank()
	// 256 + 1 is 256 in bf16, so a sum that rounded at each rank would stay there.
	term := 1
	if rank == 0 {
		term = 256
	}
	wantClose(t, "the sum", fsdp.AllReduce(filled(term, 3).To(tensor.BF16)), filled(255+n, 3).To(tensor.BF16), 0)

	own := []float32{float32(rank), -1 - float32(rank), 1}
	if rank == n/2 {
		own[2] = float32(math.NaN())
	}
	want := tensor.FromSlice([]float32{float32(n - 1), -1, float32(math.NaN())})
	wantClose(t, "the maximum", fsdp.AllMax(tensor.FromSlice(own).To(tensor.BF16)), want.To(tensor.BF16), 0)
	wantClose(t, "the gathered float8", fsdp.AllGather(filled(rank, 1).To(tensor.E4M3)), tensor.Arange(n).To(tensor.F32).To(tensor.E4M3), 0)
}

func TestAFailedStepChangesNothingOnAGPU(t *testing.T) {
	onAGPU(t)
	state := filled(7, 4)
	step := gocompile.Compile(func(ok, x *tensor.Tensor) {
		gocompile.Check(ok, "the test's")
		fsdp.Vote()
		state.CopyFrom(fsdp.AllReduce(x.Scale(2)))
	})
	for i := range 4 { // launched, captured and replayed
		before := tensor.ToSlice[float32](state)
		wantError(t, "heck", func() { step(tensor.Scalar(fsdp.Rank() > 0), filled(100, 4)) })
		wantClose(t, "the state", state, tensor.FromSlice(before), 0)
		step(tensor.Scalar(true), filled(i, 4))
		wantClose(t, "the state", state, filled(2*i*fsdp.Size(), 4), 0)
	}
}
