package passes_test

import (
	"math"
	"os"
	"testing"

	"github.com/gocompile/gocompile"
	"github.com/gocompile/gocompile/nn/optim"
	"github.com/gocompile/gocompile/runtime"
	"github.com/gocompile/gocompile/tensor"
)

// The tests of this package that use the users' API are written as a user's own loops.

func TestMain(m *testing.M) {
	runtime.Checking.Store(true)
	os.Exit(m.Run())
}

// leaves returns n tensors of many shapes and ranks, each with a gradient.
func leaves(n int) []*tensor.Tensor {
	tensor.Seed(1)
	shapes := [][]int{{17}, {3, 5}, {64, 33}, {2, 3, 4}, {2}, {300, 70}, {16}}
	params := make([]*tensor.Tensor, n)
	for i := range params {
		shape := append([]int{1 + i%3}, shapes[i%len(shapes)]...)
		params[i] = tensor.Randn(shape...).RequireGrad()
		params[i].SetGrad(tensor.Randn(shape...))
	}
	return params
}

func agree(t *testing.T, what string, got, want *tensor.Tensor) {
	t.Helper()
	g, w := tensor.ToSlice[float64](got), tensor.ToSlice[float64](want)
	if len(g) != len(w) {
		t.Fatalf("%s: the shape is %v, want %v", what, got.Shape(), want.Shape())
	}
	for i := range w {
		if !(math.Abs(g[i]-w[i]) <= 1e-4*(1+math.Abs(w[i]))) {
			t.Fatalf("%s: element %d is %v, want %v", what, i, g[i], w[i])
		}
	}
}

func launches(report *gocompile.Report, kind string) (n int) {
	for _, k := range report.Kernels() {
		if k.Kind == kind {
			n++
		}
	}
	return n
}

func zerosLike(params []*tensor.Tensor) []*tensor.Tensor {
	state := make([]*tensor.Tensor, len(params))
	for i, p := range params {
		state[i] = tensor.Zeros(tensor.F32, p.Shape()...)
	}
	return state
}

func scaleBy(factor *tensor.Tensor) func([]*tensor.Tensor) func() {
	return func(params []*tensor.Tensor) func() {
		return func() {
			for _, p := range params {
				if p.Grad() != nil {
					p.Grad().MulInPlace(factor)
				}
			}
		}
	}
}

func TestLoopsOverTensorsBecomeForeach(t *testing.T) {
	const tensors = 291
	for name, c := range map[string]struct {
		launches int
		build    func(params []*tensor.Tensor) (step func())
	}{
		"a Go number": {1, func(params []*tensor.Tensor) func() {
			return func() { optim.ScaleGrads(append(params[:tensors:tensors], params[0]), 0.5) } // one is tied
		}},
		"a rank-0 factor": {1, scaleBy(tensor.Scalar(0.5))},
		"a (1,1) factor":  {1, scaleBy(tensor.FromSlice([]float32{0.5}, 1, 1))},
		"scale, clip and AdamW": {3, func(params []*tensor.Tensor) func() {
			opt := optim.NewAdamW(params, 0.1)
			return func() {
				optim.ScaleGrads(params, 0.25)
				optim.ClipGradNorm(params, 1)
				opt.Step()
			}
		}},
		"clipping by stacked norms": {3, func(params []*tensor.Tensor) func() {
			return func() {
				var norms []*tensor.Tensor
				for _, p := range params {
					norms = append(norms, p.Grad().Square().Sum().Sqrt())
				}
				scaleBy(tensor.Stack(0, norms...).Square().Sum().Rsqrt().Clamp(0, 1))(params)()
			}
		}},
		"a moving average": {1, func(params []*tensor.Tensor) func() {
			return func() {
				for _, p := range params {
					p.Detach().LerpInPlace(p.Grad(), 0.01)
				}
			}
		}},
		"an optimizer by signs": {1, func(params []*tensor.Tensor) func() {
			momenta := zerosLike(params)
			return func() {
				for i, p := range params {
					blend := momenta[i].Lerp(p.Grad(), 0.1)
					p.Detach().SubInPlace(tensor.Where(blend.Lt(tensor.Scalar(0.0)), tensor.Scalar(-0.01), tensor.Scalar(0.01)))
					momenta[i].LerpInPlace(p.Grad(), 0.01)
				}
			}
		}},
		"an optimizer with a norm for each tensor": {2, func(params []*tensor.Tensor) func() {
			return func() {
				for _, p := range params {
					trust := p.Detach().Square().Sum().Div(p.Grad().Square().Sum()).Sqrt()
					p.Detach().SubInPlace(p.Grad().Mul(trust).Scale(0.01))
				}
			}
		}},
	} {
		t.Run(name, func(t *testing.T) {
			var report gocompile.Report
			ours, theirs := leaves(tensors), leaves(tensors)
			compiled, eager := gocompile.Compile(c.build(ours), gocompile.Into(&report)), c.build(theirs)
			for range 2 {
				report.Mark()
				compiled()
				eager()
			}
			for i := range ours {
				agree(t, "a tensor", ours[i], theirs[i])
				agree(t, "a gradient", ours[i].Grad(), theirs[i].Grad())
			}
			kernels := report.Kernels()
			if len(kernels) > c.launches {
				t.Fatalf("%d launches, want at most %d: %v", len(kernels), c.launches, kernels[:min(len(kernels), 9)])
			}
			if last := kernels[len(kernels)-1]; last.Kind != "foreach" || last.Ops != tensors {
				t.Errorf("the last launch is %+v", last)
			}
		})
	}
}

func TestForeachSkipsTensorsWithNoGradient(t *testing.T) {
	params := leaves(9)
	params[4].SetGrad(nil)
	before := params[4].Detach().Clone()
	var report gocompile.Report
	gocompile.Compile(optim.NewSGD(params, 0.1).Step, gocompile.Into(&report))()
	agree(t, "the tensor with no gradient", params[4], before)
	if kernels := report.Kernels(); launches(&report, "foreach") != 1 || kernels[len(kernels)-1].Ops != 8 {
		t.Errorf("the launches are %v", kernels)
	}
}

func TestProductsThatShareAnInputShareALaunch(t *testing.T) {
	tensor.Seed(1)
	x, other := tensor.Randn(128, 128), tensor.Randn(128, 128)
	q, k, v := tensor.Randn(128, 192), tensor.Randn(128, 96), tensor.Randn(128, 96)
	for name, c := range map[string]struct {
		step     func() []*tensor.Tensor
		launches int
	}{
		"shared": {func() []*tensor.Tensor { return []*tensor.Tensor{x.MatMul(q), x.MatMul(k), x.MatMul(v)} }, 1},
		"apart":  {func() []*tensor.Tensor { return []*tensor.Tensor{x.MatMul(k), other.MatMul(v)} }, 2},
		"read between": {func() []*tensor.Tensor {
			return []*tensor.Tensor{x.MatMul(k).Softmax(1), x.MatMul(v).Softmax(1)}
		}, 2},
	} {
		var report gocompile.Report
		got := gocompile.Compile(c.step, gocompile.Into(&report))()
		for i, want := range c.step() {
			agree(t, name, got[i], want)
		}
		if n := launches(&report, "gemm"); n != c.launches {
			t.Errorf("%s: %d launches of products, want %d", name, n, c.launches)
		}
	}
}
