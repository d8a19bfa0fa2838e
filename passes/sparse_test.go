package passes_test

import (
	"math"
	"slices"
	"testing"

	"github.com/gocompile/gocompile"
	"github.com/gocompile/gocompile/nn/optim"
	"github.com/gocompile/gocompile/tensor"
)

// scratchOf compiles fn, calls it, and returns its scratch memory.
func scratchOf(fn func() *tensor.Tensor) int {
	var report gocompile.Report
	gocompile.Compile(fn, gocompile.Into(&report))()
	return report.ScratchBytes()
}

func TestPlainSGDTouchesOnlyTheRowsThatWereUsed(t *testing.T) {
	const rows, width, batch = 20000, 8, 200
	for name, c := range map[string]struct {
		lookups        int
		clip, momentum float64
	}{"plain": {1, 0, 0}, "clipped, and looked up twice": {2, 0.5, 0}, "momentum": {1, 0, 0.9}} {
		t.Run(name, func(t *testing.T) {
			tensor.Seed(1)
			first, weights := tensor.Randn(rows, width), tensor.Randn(2, batch, width)
			ids := tensor.RandInt(0, 100, 2, batch).Mul(tensor.Scalar(rows / 100)) // with many repeats
			newStep := func() (step func() *tensor.Tensor, table *tensor.Tensor) {
				params := []*tensor.Tensor{first.Clone().RequireGrad()}
				sgd := optim.NewSGD(params, 0.1)
				sgd.Momentum = c.momentum
				return func() *tensor.Tensor {
					loss := tensor.Scalar(0.0)
					for i := range c.lookups {
						loss = loss.Add(params[0].IndexSelect(0, ids.Select(0, i)).Mul(weights.Select(0, i)).Sum())
					}
					if loss.Backward(); c.clip > 0 {
						optim.ClipGradNorm(params, c.clip)
					}
					sgd.Step()
					sgd.ZeroGrad()
					return loss
				}, params[0]
			}
			eager, want := newStep()
			compiled, got := newStep()
			eager()
			scratch := scratchOf(compiled)
			if !slices.Equal(tensor.ToSlice[float32](got), tensor.ToSlice[float32](want)) {
				t.Error("the table differs from eager mode's")
			}
			if scratch > rows*width {
				t.Errorf("%d bytes of scratch, for a table of %d", scratch, 4*rows*width)
			}
		})
	}
}

func TestAnInfiniteFactorSparesTheRowsThatWereNotUsed(t *testing.T) {
	table := tensor.Ones(tensor.F32, 1000, 4).RequireGrad()
	sgd := optim.NewSGD([]*tensor.Tensor{table}, math.Inf(1))
	gocompile.Compile(func(ids *tensor.Tensor) {
		table.IndexSelect(0, ids).Mul(tensor.Rand(3, 4)).Sum().Backward()
		sgd.Step()
		sgd.ZeroGrad()
	})(tensor.FromSlice([]int{5, 9, 5}))
	if got := table.Detach().Narrow(0, 0, 5).Mean().Item(); got != 1 {
		t.Errorf("the first rows have a mean of %v", got)
	}
}

func TestGathersFuseWithTheirReaders(t *testing.T) {
	tensor.Seed(1)
	table, ids := tensor.Randn(50, 40), tensor.RandInt(0, 40, 300)
	for name, fn := range map[string]func() *tensor.Tensor{
		"rows":          func() *tensor.Tensor { return table.IndexSelect(0, ids).Sum(1) },
		"columns":       func() *tensor.Tensor { return table.IndexSelect(1, ids).Exp() },
		"part of a row": func() *tensor.Tensor { return table.Narrow(0, 3, 41).IndexSelect(0, ids).Narrow(1, 5, 9).Sum(0) },
		"elements":      func() *tensor.Tensor { return table.Take(ids.To(tensor.I32)).Abs() },
	} {
		var report gocompile.Report
		agree(t, name, gocompile.Compile(fn, gocompile.Into(&report))(), fn())
		if slices.ContainsFunc(report.Kernels(), func(k gocompile.Kernel) bool { return k.Kind == "gather" }) {
			t.Errorf("%s: the kernels are %v", name, report.Kernels())
		}
	}
}

func TestBatchNormByHandIsOneLaunchEachWay(t *testing.T) {
	tensor.Seed(1)
	x, gain, seed := tensor.Randn(3, 16, 5, 7), tensor.Randn(1, 16, 1, 1), tensor.Randn(3, 16, 5, 7)
	step := func() []*tensor.Tensor {
		x, gain := x.Detach().RequireGrad(), gain.Detach().RequireGrad()
		mean, variance := x.Mean(0, 2, 3, tensor.KeepDims), x.Var(0, 0, 2, 3, tensor.KeepDims)
		y := x.Sub(mean).Mul(variance.AddScalar(1e-5).Rsqrt()).Mul(gain).ReLU()
		y.BackwardWith(seed)
		return []*tensor.Tensor{y, x.Grad(), gain.Grad()}
	}
	var report gocompile.Report
	got := gocompile.Compile(step, gocompile.Into(&report))()
	for i, want := range step() {
		agree(t, "a result", got[i], want)
	}
	if len(report.Kernels()) > 2 {
		t.Errorf("the kernels are %v", report.Kernels())
	}
}
