package optim_test

import (
	"math"
	"slices"
	"testing"

	"github.com/gocompile/gocompile"
	"github.com/gocompile/gocompile/nn/optim"
	"github.com/gocompile/gocompile/tensor"
)

var halves = []tensor.DType{tensor.BF16, tensor.F16}

func meanOf(t *tensor.Tensor) float64 { return t.To(tensor.F32).Mean().Item() }

// Every step here is far below half a unit in the last place, so rounding to nearest would not move.
func TestSmallStepsAreNotLost(t *testing.T) {
	const size, steps = 4096, 100
	for name, build := range map[string]func([]*tensor.Tensor) optim.Optimizer{
		"SGD":   func(p []*tensor.Tensor) optim.Optimizer { return optim.NewSGD(p, 1e-4) },
		"AdamW": func(p []*tensor.Tensor) optim.Optimizer { return optim.NewAdamW(p, 1e-4) },
		"momentum": func(p []*tensor.Tensor) optim.Optimizer {
			opt := optim.NewSGD(p, 1e-6)
			opt.Momentum = 0.999
			return opt
		},
		"weight decay": func(p []*tensor.Tensor) optim.Optimizer {
			opt := optim.NewAdamW(p, 1e-4)
			opt.WeightDecay, opt.Eps = 1, 1e9
			return opt
		},
	} {
		t.Run(name, func(t *testing.T) {
			inBothModes(t, func(t *testing.T, in mode) {
				fall := func(dtype tensor.DType) float64 {
					p := tensor.Ones(dtype, size).RequireGrad()
					p.SetGrad(tensor.Ones(dtype, size))
					opt := build([]*tensor.Tensor{p})
					step := in(func(int) { opt.Step() })
					for n := range steps {
						step(n)
					}
					return 1 - meanOf(p)
				}
				want := fall(tensor.F32)
				for _, dtype := range halves {
					if got := fall(dtype); !(math.Abs(got/want-1) < 0.05) {
						t.Errorf("in %s the weights fell by %v, and in f32 by %v", dtype, got, want)
					}
				}
			})
		})
	}
}

// Once the gradients shrink, the size of a step shows how much of the second moment is left.
func TestSecondMomentDecaysInBF16(t *testing.T) {
	lastStep := func(dtype tensor.DType) float64 {
		p := tensor.Zeros(dtype, 1024).RequireGrad()
		opt := optim.NewAdamW([]*tensor.Tensor{p}, 1)
		step := gocompile.Compile(func(grad float64) {
			tensor.NoGrad(func() { p.Fill(0) })
			p.SetGrad(tensor.Ones(dtype, p.Len()).Scale(grad))
			opt.Step()
		})
		step(1024)
		for range 1000 {
			step(1)
		}
		return meanOf(p)
	}
	if got, want := lastStep(tensor.BF16), lastStep(tensor.F32); !(math.Abs(got/want-1) < 0.02) {
		t.Errorf("the last step is %v, and in f32 %v", got, want)
	}
}

func TestRoundingPicksANeighbourFairly(t *testing.T) {
	const copies = 1 << 14
	inf := math.Inf(1)
	// Each value is rounded after it has moved by a quarter of the way to its neighbour.
	for dtype, pairs := range map[tensor.DType][][2]float64{
		tensor.BF16: {{1, 1 + 0x1p-7}, {1, 1 - 0x1p-8}, {-2, -2 + 0x1p-7}, {2 - 0x1p-7, 2}, {0x1p-100, 0x1p-100 + 0x1p-107}, {3, 3}, {inf, inf}},
		tensor.F16:  {{1, 1 + 0x1p-10}, {1, 1 - 0x1p-11}, {0, 0x1p-24}, {0, -0x1p-24}, {0x1p-14, 0x1p-14 - 0x1p-24}, {65504, 65472}, {0, 0}},
	} {
		inBothModes(t, func(t *testing.T, in mode) {
			for _, pair := range pairs {
				from, to, share := pair[0], pair[1], 0.25
				p := tensor.Full(dtype, from, copies).RequireGrad()
				p.SetGrad(tensor.Ones(dtype, copies))
				opt := optim.NewSGD([]*tensor.Tensor{p}, (from-to)*share)
				if from == to {
					opt.LR, share = 0, 1
				}
				in(func(int) { opt.Step() })(0)
				values := tensor.ToSlice[float64](p)
				left := slices.DeleteFunc(values, func(v float64) bool { return v == to })
				moved := 1 - float64(len(left))/copies
				if math.Abs(moved-share) > 0.015 || slices.ContainsFunc(left, func(v float64) bool { return v != from }) {
					t.Errorf("%s: %v of the elements went from %v to %v: %v", dtype, moved, from, to, p)
				}
			}
		})
	}
}

func TestHalvesAreUpdatedInOneKernelWithNoDraw(t *testing.T) {
	launches := func(dtype tensor.DType) (n int) {
		var params []*tensor.Tensor
		for size := range 5 {
			p := tensor.Ones(dtype, 100+size).RequireGrad()
			p.SetGrad(tensor.Ones(dtype, p.Len()))
			params = append(params, p)
		}
		step := gocompile.Compile(optim.NewAdamW(params, 0.1).Step)
		step()
		before, random := gocompile.ReadStats().Launches, tensor.SaveRandom()
		if step(); tensor.SaveRandom() != random {
			t.Errorf("a step in %s drew from the process's generator", dtype)
		}
		return gocompile.ReadStats().Launches - before
	}
	for _, dtype := range halves {
		if got, want := launches(dtype), launches(tensor.F32); got != want {
			t.Errorf("a step in %s takes %d launches, and in f32 %d", dtype, got, want)
		}
	}
}

func TestGradientNormOfHalvesIsF32(t *testing.T) {
	inBothModes(t, func(t *testing.T, in mode) {
		for _, dtype := range halves {
			p, norm := tensor.Zeros(dtype, 3).RequireGrad(), tensor.Zeros(tensor.F32)
			p.SetGrad(tensor.Full(dtype, 512, 3)) // its square is past F16's range
			in(func(int) { norm.CopyFrom(optim.ClipGradNorm([]*tensor.Tensor{p}, 1)) })(0)
			wantClose(t, "the norm over 512", norm.Scale(1.0/512), math.Sqrt(3))
		}
	})
}

func TestAdamWKeepsTheDigitsOfF64(t *testing.T) {
	inBothModes(t, func(t *testing.T, in mode) {
		p := tensor.Ones(tensor.F64, 2).RequireGrad()
		p.SetGrad(tensor.Full(tensor.F64, 0.3, 2))
		opt := optim.NewAdamW([]*tensor.Tensor{p}, 0.1)
		in(func(int) { opt.Step() })(0)
		if got, want := tensor.ToSlice[float64](p)[0], 1-0.1*(0.01+0.3/(0.3+1e-8)); !(math.Abs(got-want) < 1e-14) {
			t.Errorf("got %v, want %v", got, want)
		}
	})
}
