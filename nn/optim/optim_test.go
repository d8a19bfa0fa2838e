package optim_test

import (
	"math"
	"slices"
	"testing"

	"github.com/gocompile/gocompile"
	"github.com/gocompile/gocompile/nn/optim"
	"github.com/gocompile/gocompile/tensor"
)

// A mode runs a step eagerly or compiled.
type mode func(step func(n int)) func(n int)

func inBothModes(t *testing.T, test func(*testing.T, mode)) {
	t.Run("eager", func(t *testing.T) { test(t, func(step func(int)) func(int) { return step }) })
	t.Run("compiled", func(t *testing.T) { test(t, func(step func(int)) func(int) { return gocompile.Compile(step) }) })
}

func vector(values ...float32) *tensor.Tensor { return tensor.FromSlice(values) }

func wantClose(t *testing.T, what string, got *tensor.Tensor, want ...float64) {
	t.Helper()
	values := tensor.ToSlice[float32](got)
	if !slices.EqualFunc(values, want, func(a float32, b float64) bool { return math.Abs(float64(a)-b) < 2e-6 }) {
		t.Errorf("%s is %v, want %v", what, values, want)
	}
}

// An element is one number of a parameter, with an optimizer's state for it.
type element struct{ value, first, second, steps float64 }

// compareWithRule trains four parameters, each listed twice, and compares them with
// what rule makes of their elements. The first always has a gradient, the second
// at every other step, the third once it is thawed, and the last never.
func compareWithRule(t *testing.T, in mode, newOptimizer func([]*tensor.Tensor) optim.Optimizer, rule func(e *element, grad float64)) {
	const steps, thaw = 6, 4
	hasGrad := func(param, step int) bool { return []bool{true, step%2 == 0, step >= thaw, false}[param] }
	grad := func(step, i int) float32 { return float32(math.Sin(float64(3*step + i))) }
	params := []*tensor.Tensor{vector(1, -2, 0).RequireGrad(), vector(0.5, 1).RequireGrad(), vector(-1), vector(2)}
	opt := newOptimizer(slices.Concat(params, params))

	want := make([][]element, len(params))
	for p, param := range params {
		for _, v := range tensor.ToSlice[float32](param) {
			want[p] = append(want[p], element{value: float64(v)})
		}
	}
	update := in(func(int) { opt.Step(); opt.ZeroGrad() })
	for step := 1; step <= steps; step++ {
		for p, param := range params {
			if !hasGrad(p, step) {
				continue
			}
			grads := make([]float32, param.Len())
			for i := range grads {
				grads[i] = grad(step, i)
				rule(&want[p][i], float64(grads[i]))
			}
			param.RequireGrad().SetGrad(vector(grads...))
		}
		update(step)
	}
	for p, param := range params {
		var values []float64
		for _, e := range want[p] {
			values = append(values, e.value)
		}
		wantClose(t, "a parameter", param, values...)
	}
}

func TestSGD(t *testing.T) {
	inBothModes(t, func(t *testing.T, in mode) {
		for _, c := range []struct{ momentum, decay float64 }{{0, 0}, {0.9, 0.1}} {
			compareWithRule(t, in, func(params []*tensor.Tensor) optim.Optimizer {
				opt := optim.NewSGD(params, 0.1)
				opt.Momentum, opt.WeightDecay = c.momentum, c.decay
				return opt
			}, func(e *element, grad float64) {
				e.first = c.momentum*e.first + grad + c.decay*e.value
				e.value -= 0.1 * e.first
			})
		}
	})
}

func TestAdamW(t *testing.T) {
	inBothModes(t, func(t *testing.T, in mode) {
		compareWithRule(t, in, func(params []*tensor.Tensor) optim.Optimizer {
			return optim.NewAdamW(params, 0.1)
		}, func(e *element, grad float64) {
			e.steps++
			e.first = 0.9*e.first + 0.1*grad
			e.second = 0.999*e.second + 0.001*grad*grad
			mean, meanSquare := e.first/(1-math.Pow(0.9, e.steps)), e.second/(1-math.Pow(0.999, e.steps))
			e.value -= 0.1 * (0.01*e.value + mean/(math.Sqrt(meanSquare)+1e-8))
		})
	})
}

func TestScaleAndClip(t *testing.T) {
	inBothModes(t, func(t *testing.T, in mode) {
		for limit, kept := range map[float64]float64{1: 0.2, 10: 1, math.Inf(1): 1} {
			a, b, idle := vector(0, 0).RequireGrad(), vector(0).RequireGrad(), vector(0).RequireGrad()
			a.SetGrad(vector(6, 0))
			b.SetGrad(vector(-8))
			params, norm := []*tensor.Tensor{a, b, idle, a}, tensor.Zeros(tensor.F32)
			in(func(tokens int) {
				optim.ScaleGrads(params, 1/float64(tokens))
				norm.CopyFrom(optim.ClipGradNorm(params, limit))
			})(2)
			wantClose(t, "the norm", norm, 5)
			wantClose(t, "a's gradient", a.Grad(), 3*kept, 0)
			wantClose(t, "b's gradient", b.Grad(), -4*kept)
		}
	})
}

func TestFailedStepLeavesTheOptimizerAsItWas(t *testing.T) {
	train := func(batches ...float32) []float32 {
		w := vector(1, 2).RequireGrad()
		opt := optim.NewAdamW([]*tensor.Tensor{w}, 0.1)
		step := gocompile.Compile(func(x float32) {
			w.Mul(vector(x, 1)).Square().Sum().Backward()
			opt.Step()
			opt.ZeroGrad()
			if x < 0 {
				panic("a bad batch")
			}
		})
		for _, x := range batches {
			func() {
				defer func() {
					if cause := recover(); (cause != nil) != (x < 0) {
						t.Errorf("the step for %v ended with %v", x, cause)
					}
				}()
				step(x)
			}()
		}
		return tensor.ToSlice[float32](w)
	}
	if got, want := train(-1, 2, -1, 3), train(2, 3); !slices.Equal(got, want) {
		t.Errorf("with failed steps the weights are %v, and without them %v", got, want)
	}
}

func TestSchedules(t *testing.T) {
	for name, c := range map[string]struct {
		schedule optim.Schedule
		want     []float64
	}{
		"cosine":       {optim.WarmupCosine(4, 2, 5), []float64{2, 4, 4, 3, 1, 0, 0}},
		"linear":       {optim.WarmupLinear(4, 0, 4), []float64{4, 3, 2, 1, 0, 0}},
		"only warm-up": {optim.WarmupCosine(4, 2, 2), []float64{2, 4, 0}},
	} {
		for i, want := range c.want {
			if got := c.schedule(i + 1); !(math.Abs(got-want) < 1e-12) {
				t.Errorf("%s: step %d has rate %v, want %v", name, i+1, got, want)
			}
		}
	}
}
