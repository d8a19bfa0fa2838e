package gocompiletest

import (
	"math"
	"testing"

	"github.com/gocompile/gocompile"
	"github.com/gocompile/gocompile/nn/optim"
	"github.com/gocompile/gocompile/tensor"
)

func TestCorrectStepsAgree(t *testing.T) {
	Compare(t, training(true), Steps(5), Seed(7), Reference(), FindNaN())
	Compare(t, training(false), Reference())
}

// A bias before a softmax has a gradient of zero but for rounding, and Adam makes whole steps of that.
func TestMagnifiedRoundingIsNoMismatch(t *testing.T) {
	builds := 0
	Compare(t, func() Setup {
		builds++
		w, shift := tensor.Randn(8, 32).RequireGrad(), tensor.Zeros(tensor.F32, 16, 1).RequireGrad()
		opt := optim.NewAdamW([]*tensor.Tensor{w, shift}, 0.1)
		return Setup{Optimizer: opt, Step: gocompile.Compile(func(int) any {
			opt.ZeroGrad()
			tensor.Randn(16, 8).MatMul(w).Add(shift).Softmax(1).Mul(tensor.Randn(16, 32)).Sum().Backward()
			opt.Step()
			return nil
		})}
	}, Steps(10), Reference())
	if builds == 3 {
		t.Error("no difference exceeded the tolerance, so noise was never measured")
	}
}

func TestSharedTensorsAreLeftAlone(t *testing.T) {
	shared := tensor.FromSlice([]float32{0.1, 0.2})
	failure(t, func() Setup {
		return Setup{Model: shared.Reshape(2, 1), Step: gocompile.Compile(func(int) any { return shared.Scale(byMode(1, 2)) })}
	}, nil, "result: 2 of 2 elements differ")
	if got := tensor.ToSlice[float32](shared); got[0] != 0.1 || got[1] != 0.2 {
		t.Errorf("the shared tensor became %v", got)
	}
}

func byMode(eager, compiled float64) float64 {
	if gocompile.IsCompiling() {
		return compiled
	}
	return eager
}

func TestStateIsFoundAndNamed(t *testing.T) {
	type slot struct{ velocity *tensor.Tensor }
	type model struct {
		self   *model
		layers map[string]any
	}
	failure(t, func() Setup {
		w := tensor.Full(tensor.F32, 0.5, 2).RequireGrad()
		m := &model{layers: map[string]any{"up": [1]*tensor.Tensor{w}}}
		m.self = m
		state := map[*tensor.Tensor]*slot{w: {tensor.Zeros(tensor.F32, 2)}}
		return Setup{Model: m, Optimizer: state, Step: gocompile.Compile(func(n int) any {
			w.Sum().Scale(byMode(1, float64(1+n))).Backward()
			state[w].velocity.AddInPlace(w.Grad())
			return nil
		})}
	}, nil, "after step 2", `Model.layers["up"][0].Grad(): 2 of 2 elements differ, most at [0]: got 3, want 2`,
		`Optimizer[Model.layers["up"][0]].velocity:`)
}

func TestMismatchesThatAreNotTheCompilers(t *testing.T) {
	const agrees = "compiled code agrees with the interpreter on every graph"
	calls := 0.0
	for name, test := range map[string]struct {
		step func(int) any
		want []string
	}{
		"mode":    {func(int) any { return tensor.Rand(2).Scale(byMode(1, 2)) }, []string{agrees, "IsCompiling"}},
		"number":  {func(int) any { return []float64{tensor.Rand().Item(), byMode(1, 2)} }, []string{"result[1]: got 2, want 1"}},
		"integer": {func(int) any { return tensor.Arange(1).AddScalar(byMode(0, 1)).To(tensor.I64) }, []string{"got 1, want 0"}},
		"shape":   {func(int) any { return tensor.Arange(int(byMode(1, 2))) }, []string{"got i64[2], want i64[1]"}},
		"missing": {func(int) any { return []*tensor.Tensor{tensor.Rand()}[:int(byMode(1, 0))] }, []string{"only in the eager run"}},
		"draws": {func(int) any {
			for range int(byMode(1, 2)) {
				tensor.Rand()
			}
			return tensor.Arange(2)
		}, []string{"the next random number"}},
		"failure": {func(int) any {
			gocompile.Check(tensor.Rand().Lt(tensor.Scalar(byMode(2, -1))), "too large")
			return 0
		}, []string{"compiled differs", "it fails", "too large", agrees}},
		"not deterministic": {func(int) any { calls++; return tensor.Rand(2).AddScalar(calls * 1e-3) }, []string{"not deterministic"}},
	} {
		t.Run(name, func(t *testing.T) { failure(t, stateless(test.step), nil, test.want...) })
	}
}

func TestUselessSetupsFail(t *testing.T) {
	one := func(int) any { return tensor.Rand() }
	for want, build := range map[string]func() Setup{
		"nothing ran compiled": func() Setup { return Setup{Step: one} },
		"no Step":              func() Setup { return Setup{} },
		"step 1 fails eagerly": stateless(func(int) any { return tensor.Rand(2).Add(tensor.Rand(3)) }),
		"nothing was compared": stateless(func(int) any { tensor.Rand().Item(); return nil }),
		"cannot be paired": func() Setup {
			return Setup{Optimizer: map[*int]*tensor.Tensor{new(int): tensor.Rand()}, Step: one}
		},
		"after the constructor": func() Setup {
			w := tensor.Zeros(tensor.F32)
			gocompile.Compile(func() { w.Fill(byMode(1, 2)) })()
			return Setup{Model: w, Step: one}
		},
	} {
		t.Run(want, func(t *testing.T) { failure(t, build, nil, want) })
	}
}

func TestTolerance(t *testing.T) {
	build := stateless(func(int) any { return tensor.Rand(8).Scale(byMode(1, 1.001)) })
	failure(t, build, nil, "8 elements differ")
	Compare(t, build, Within(Tolerance{DType: tensor.F32, Relative: 2e-3}))
	Compare(t, build, Within(Tolerance{DType: tensor.F32, Absolute: 2e-3}))

	for _, bad := range []Tolerance{{}, {DType: tensor.I64}, {DType: tensor.F32, Relative: -1}, {DType: tensor.F32, Absolute: math.NaN()}} {
		func() {
			defer func() { _ = recover() }()
			Within(bad)
			t.Errorf("%+v was accepted", bad)
		}()
	}
}

func TestFindNaN(t *testing.T) {
	find := []Option{FindNaN()}
	descent := func(compiled bool, loss func(w *tensor.Tensor, n float64) *tensor.Tensor) func() Setup {
		return func() Setup {
			w := tensor.FromSlice([]float32{1, 2}).RequireGrad()
			loss := loss
			if compiled {
				loss = gocompile.Compile(loss)
			}
			return Setup{Model: w, Step: func(n int) any {
				l := loss(w, float64(n))
				l.Backward()
				return l
			}}
		}
	}
	forward := func(w *tensor.Tensor, n float64) *tensor.Tensor {
		h := w.AddScalar(-1.5 * n).Log() // logarithm
		return h.Exp().Sum()
	}
	Compare(t, descent(true, forward)) // NaN equals NaN
	for _, compiled := range []bool{true, false} {
		failure(t, descent(compiled, forward), find,
			"result has a NaN after step 2", "log f32[2] at "+at(t, "logarithm")+", in the forward pass")
	}

	failure(t, descent(true, func(w *tensor.Tensor, _ float64) *tensor.Tensor {
		root := w.AddScalar(-1).Sqrt() // root
		return root.Square().Sum()
	}), find, "Model.Grad() has a NaN after step 1", at(t, "root")+", in the backward pass")

	failure(t, stateless(func(int) any {
		x := tensor.FromSlice([]float32{-1, 0})
		masked := tensor.Where(x.Ge(tensor.Scalar(0.0)), x.Sqrt(), x)
		return masked.Div(x) // quotient
	}), find, "div f32[2] at "+at(t, "quotient"))

	failure(t, stateless(func(int) any { return tensor.FromSlice([]float64{math.NaN()}).Exp() }), find, "comes in with the data")
}
