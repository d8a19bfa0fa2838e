package float8_test

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"

	"github.com/gocompile/gocompile"
	"github.com/gocompile/gocompile/nn"
	"github.com/gocompile/gocompile/nn/float8"
	"github.com/gocompile/gocompile/nn/optim"
	"github.com/gocompile/gocompile/tensor"
)

func TestUnalignedLayersStayInBF16(t *testing.T) {
	tensor.Seed(1)
	even, odd, head := nn.NewLinear(32, 16), nn.NewLinear(32, 24), nn.NewLinear(32, 16)
	x := tensor.Randn(5, 32)
	var report gocompile.Report
	forward := gocompile.Compile(func() (out []*tensor.Tensor) {
		tensor.Autocast(tensor.BF16, func() { out = []*tensor.Tensor{even.Forward(x), odd.Forward(x), head.Forward(x)} })
		return out
	}, gocompile.Into(&report))

	before := forward()
	layers := float8.Convert(nn.Group{"mlp": nn.Group{"even": even, "odd": odd}, "head": head},
		float8.Config{Filter: func(name string) bool { return name != "head" }})
	forward()
	for i, after := range forward() {
		if changed := distance(after, before[i]) > 0; changed != (i == 0) || after.DType() != tensor.BF16 {
			t.Errorf("layer %d gives %s, and has changed: %t", i, after.DType(), changed)
		}
	}

	const why = "mlp.odd is not in float8, and keeps its precision: its weight is [24 32], and the tensor cores take multiples of 16"
	if !slices.Equal(layers.Converted(), []string{"mlp.even"}) || !slices.Equal(layers.Skipped(), []string{why}) || !slices.Equal(report.Notes(), []string{why}) {
		t.Errorf("converted %q, skipped %q and noted %q", layers.Converted(), layers.Skipped(), report.Notes())
	}
	var page strings.Builder
	object, err := json.Marshal(&report)
	if err != nil || report.WriteHTML(&page) != nil {
		t.Fatal("the report cannot be written")
	}
	for _, text := range []string{report.String(), string(object), page.String()} {
		if !strings.Contains(text, why) {
			t.Errorf("this report has no note: %.200s", text)
		}
	}
}

func TestAStaleScaleIsNeverUsed(t *testing.T) {
	grow := func(t *tensor.Tensor) { tensor.NoGrad(func() { t.ScaleInPlace(50) }) }
	fail := func(work func()) {
		defer func() { _ = recover() }()
		gocompile.Compile(func() {
			work()
			panic("the step fails")
		})()
	}
	for name, change := range map[string]func(*nn.Linear, *float8.Layers){
		"nothing":        func(*nn.Linear, *float8.Layers) {},
		"in place":       func(l *nn.Linear, _ *float8.Layers) { grow(l.Weight) },
		"through a view": func(l *nn.Linear, _ *float8.Layers) { grow(l.Weight.Detach().Select(0, 2)) },
		"compiled":       func(l *nn.Linear, _ *float8.Layers) { gocompile.Compile(grow)(l.Weight) },
		"another weight": func(l *nn.Linear, _ *float8.Layers) { l.Weight = tensor.Randn(16, 32) },
		"fewer rows":     func(l *nn.Linear, _ *float8.Layers) { l.Weight = l.Weight.Narrow(0, 1, 1) },
		"another dtype":  func(l *nn.Linear, _ *float8.Layers) { nn.SetDType(l, tensor.BF16) },
		"a failed step": func(l *nn.Linear, layers *float8.Layers) {
			fail(func() {
				grow(l.Weight)
				layers.PrecomputeScales()
			})
		},
		"a failed precomputation": func(l *nn.Linear, layers *float8.Layers) {
			grow(l.Weight)
			fail(layers.PrecomputeScales)
		},
	} {
		t.Run(name, func(t *testing.T) {
			tensor.Seed(1)
			layer, x := &nn.Linear{Weight: tensor.Randn(16, 32).RequireGrad()}, tensor.Randn(4, 32)
			layers, compiled := float8.Convert(layer, float8.Config{}), gocompile.Compile(layer.Forward)
			layers.PrecomputeScales()
			compiled(x)
			change(layer, layers)
			want := float8.Linear(x, layer.Weight, float8.Tensorwise)
			for range 2 {
				if eager, jit := distance(layer.Forward(x), want), distance(compiled(x), want); eager != 0 || jit != 0 {
					t.Errorf("the result is off by %v, and compiled by %v", eager, jit)
				}
				layers.PrecomputeScales()
			}
		})
	}
}

// countCalls counts a foreach once for each of its tensors.
func countCalls(report *gocompile.Report) (calls int) {
	for _, k := range report.Kernels() {
		if calls++; k.Kind == "foreach" {
			calls += k.Ops - 1
		}
	}
	return calls
}

func TestPrecomputedScalesTakeOver(t *testing.T) {
	train := func(precompute bool) (losses []float64, calls []int) {
		tensor.Seed(1)
		up, down, x := nn.NewLinear(16, 48), nn.NewLinear(48, 32), tensor.Randn(20, 16)
		model := nn.Group{"up": up, "down": down}
		layers, opt := float8.Convert(model, float8.Config{}), optim.NewSGD(nn.Parameters(model), 0.1)
		var report gocompile.Report
		step := gocompile.Compile(func() *tensor.Tensor {
			loss := down.Forward(up.Forward(x).SiLU()).Abs().Mean()
			loss.Backward()
			opt.Step()
			opt.ZeroGrad()
			if precompute {
				layers.PrecomputeScales()
			}
			return loss
		}, gocompile.Into(&report), gocompile.FullGraph())
		for range 3 {
			report.Mark()
			losses, calls = append(losses, step().Item()), append(calls, countCalls(&report))
		}
		kernels := report.Kernels()
		if last := kernels[len(kernels)-1]; report.Recompiles() != 0 || precompute && (last.Kind != "foreach" || last.Ops != 2) {
			t.Errorf("%d recompiles, and the launches %v", report.Recompiles(), kernels)
		}
		return losses, calls
	}
	got, calls := train(true)
	if want, _ := train(false); !slices.Equal(got, want) || got[2] >= got[0] {
		t.Errorf("the losses are %v, and without precomputed scales %v", got, want)
	}
	if calls[1] != calls[0]-2*2 || calls[2] != calls[1] {
		t.Errorf("the steps make %v calls, where the first should have two more for each weight's amax", calls)
	}
}
