package float8_test

import (
	"math"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/gocompile/gocompile"
	"github.com/gocompile/gocompile/gocompiletest"
	"github.com/gocompile/gocompile/nn"
	"github.com/gocompile/gocompile/nn/float8"
	"github.com/gocompile/gocompile/runtime"
	"github.com/gocompile/gocompile/tensor"
)

func TestMain(m *testing.M) {
	runtime.Checking.Store(true)
	os.Exit(m.Run())
}

func withEachScaling(t *testing.T, test func(t *testing.T, scaling float8.Scaling)) {
	for name, scaling := range map[string]float8.Scaling{"tensorwise": float8.Tensorwise, "rowwise": float8.Rowwise} {
		t.Run(name, func(t *testing.T) {
			tensor.Seed(1)
			test(t, scaling)
		})
	}
}

func values(x *tensor.Tensor) []float64 { return tensor.ToSlice[float64](x) }

// distance returns how far got is from want, as a share of want's length.
func distance(got, want *tensor.Tensor) float64 {
	g, w, gap, length := values(got), values(want), 0.0, 0.0
	for i := range w {
		gap, length = math.Hypot(gap, g[i]-w[i]), math.Hypot(length, w[i])
	}
	return gap / length
}

func countKinds(report *gocompile.Report) map[string]int {
	counts := map[string]int{}
	for _, k := range report.Kernels() {
		counts[k.Kind]++
	}
	return counts
}

// products returns the result, and the gradients of x and of the weight.
func products(product nn.Product, x, weight, grad *tensor.Tensor) []*tensor.Tensor {
	x, weight = x.Clone().RequireGrad(), weight.Clone().RequireGrad()
	y := product(x, weight)
	y.BackwardWith(grad)
	return []*tensor.Tensor{y, x.Grad(), weight.Grad()}
}

func in(scaling float8.Scaling) nn.Product {
	return func(x, weight *tensor.Tensor) *tensor.Tensor { return float8.Linear(x, weight, scaling) }
}

func TestScalesMakeTheErrorIndependentOfSize(t *testing.T) {
	withEachScaling(t, func(t *testing.T, scaling float8.Scaling) {
		exact := func(x, weight *tensor.Tensor) *tensor.Tensor { return tensor.Linear(x, weight, nil) }
		for _, size := range []float64{1e-9, 1, 1e9} {
			x, weight, grad := tensor.Randn(2, 10, 32).Scale(size), tensor.Randn(16, 32).Scale(size), tensor.Randn(2, 10, 16).Scale(size)
			want := products(exact, x, weight, grad)
			for i, got := range products(in(scaling), x, weight, grad) {
				if d := distance(got, want[i]); !(d > 0.01 && d < 0.08) {
					t.Errorf("at size %v, product %d is off by %v", size, i, d)
				}
			}
		}
	})
}

func TestZerosGiveZeros(t *testing.T) {
	withEachScaling(t, func(t *testing.T, scaling float8.Scaling) {
		for _, rows := range []int{1, 16} {
			for zeroed := range 3 {
				f := []*tensor.Tensor{tensor.Randn(16, 16), tensor.Randn(16, 16), tensor.Randn(16, 16)}
				f[zeroed].Narrow(0, 0, rows).Fill(0)
				out := products(in(scaling), f[0], f[1], f[2])
				for i, product := range out {
					if slices.ContainsFunc(values(product), func(v float64) bool { return !(math.Abs(v) < 100) }) {
						t.Errorf("with %d rows of factor %d zero, product %d is %v", rows, zeroed, i, product)
					}
				}
				reached := []*tensor.Tensor{out[0], out[0].T(), out[1]}[zeroed].Narrow(0, 0, rows)
				if slices.ContainsFunc(values(reached), func(v float64) bool { return v != 0 }) {
					t.Errorf("with %d rows of factor %d zero, their products are %v", rows, zeroed, reached)
				}
			}
		}
		out := products(in(scaling), tensor.Randn(0, 16), tensor.Randn(16, 16), tensor.Randn(0, 16))
		if out[0].Len() != 0 || !slices.Equal(values(out[2]), make([]float64, 16*16)) {
			t.Errorf("no rows give %v", out)
		}
	})
}

func TestSaturationHidesNoInfinity(t *testing.T) {
	withEachScaling(t, func(t *testing.T, scaling float8.Scaling) {
		for _, bad := range []float64{math.Inf(1), math.NaN()} {
			x := tensor.Randn(16, 16)
			x.Select(0, 3).Select(0, 5).Fill(bad)
			if y := values(float8.Linear(x, tensor.Randn(16, 16), scaling)); !math.IsNaN(y[3*16]) {
				t.Errorf("%v in x gives %v", bad, y[3*16])
			}
		}
	})
}

func TestMisuse(t *testing.T) {
	x, weight := tensor.Randn(2, 16), tensor.Randn(16, 16)
	for want, misuse := range map[string]func(){
		"the scaling is 7":            func() { float8.Linear(x, weight, 7) },
		"Convert: the scaling is -1":  func() { float8.Convert(nn.Group{}, float8.Config{Scaling: -1}) },
		"the tensor is nil":           func() { float8.Linear(x, nil, float8.Rowwise) },
		"[16 2] by a weight of [16 1": func() { float8.Linear(x.T(), weight, float8.Rowwise) },
		"f64 by a weight of f32":      func() { float8.Linear(x.To(tensor.F64), weight, float8.Rowwise) },
	} {
		func() {
			defer func() {
				if err, ok := recover().(*tensor.Error); !ok || !strings.Contains(err.Message, want) || !strings.HasSuffix(err.File, "linear_test.go") {
					t.Errorf("got %v, want %q", err, want)
				}
			}()
			misuse()
		}()
	}
}

// Rowwise, a row's amax and cast join the kernel that makes the row. Tensorwise, the rows' amax does.
// Either way the scales, the bias and the activation are the product's epilogue.
func TestCastsFuseWithTheirNeighbours(t *testing.T) {
	withEachScaling(t, func(t *testing.T, scaling float8.Scaling) {
		norm, layer := nn.NewRMSNorm(32, 1e-5), nn.NewLinear(32, 16)
		float8.Convert(layer, float8.Config{Scaling: scaling}).PrecomputeScales()
		var report gocompile.Report
		tensor.NoGrad(func() {
			gocompile.Compile(func(x *tensor.Tensor) *tensor.Tensor { return layer.Forward(norm.Forward(x)).SiLU() }, gocompile.Into(&report))(tensor.Randn(40, 32))
		})
		want := []string{"reduction", "reduction", "gemm"} // x; the weight
		if scaling == float8.Tensorwise {
			want = []string{"reduction", "reduction", "pointwise", "pointwise", "gemm"} // x's rows; all of x; the two casts
		}
		if !slices.EqualFunc(report.Kernels(), want, func(k gocompile.Kernel, kind string) bool { return k.Kind == kind }) {
			t.Errorf("the launches are %v, want %v", report.Kernels(), want)
		}
	})
}

func TestSeparateExpertsAreGrouped(t *testing.T) {
	withEachScaling(t, func(t *testing.T, scaling float8.Scaling) {
		var report gocompile.Report
		gocompiletest.Compare(t, func() gocompiletest.Setup {
			experts := []*nn.Linear{nn.NewLinear(16, 32), nn.NewLinear(16, 32), nn.NewLinear(16, 32)}
			model := nn.Group{"0": experts[0], "1": experts[1], "2": experts[2]}
			float8.Convert(model, float8.Config{Scaling: scaling}).PrecomputeScales()
			step := gocompile.Compile(func(x, counts, grad *tensor.Tensor) []*tensor.Tensor {
				var results []*tensor.Tensor
				for e, piece := range x.SplitBy(counts) {
					results = append(results, experts[e].Forward(piece))
				}
				y := tensor.Cat(0, results...)
				y.BackwardWith(grad)
				return []*tensor.Tensor{y, x.Grad()}
			}, gocompile.Into(&report), gocompile.FullGraph())
			return gocompiletest.Setup{Model: experts, Step: func(n int) any {
				counts := tensor.FromSlice([][]int{{10, 135, 5}, {0, 70, 60}}[n])
				return step(tensor.Randn(150, 16).RequireGrad(), counts, tensor.Randn(150, 32))
			}}
		}, gocompiletest.Steps(2), gocompiletest.Reference(), gocompiletest.Within(gocompiletest.Tolerance{DType: tensor.F32, Relative: 1e-5}))
		if kinds := countKinds(&report); kinds["grouped_gemm"] != 3*2 {
			t.Errorf("two steps launch %v", kinds)
		}
	})
}

func TestProductHasOneGradientAndNoMap(t *testing.T) {
	tensor.Seed(1)
	layer, x := nn.NewLinear(32, 16), tensor.Randn(16, 32).RequireGrad()
	float8.Convert(nn.Group{"layer": layer}, float8.Config{})
	loss := func() *tensor.Tensor { return layer.Forward(x).Square().Sum() }
	slope := func() *tensor.Tensor { return tensor.Gradients(loss(), x)[0] }
	loss().Backward()
	for _, run := range []func(func()){func(step func()) { step() }, gocompile.Compile(func(step func()) { step() })} {
		var got *tensor.Tensor
		if run(func() { got = slope().Keep() }); distance(got, x.Grad()) > 1e-6 {
			t.Error("Gradients differs from Backward")
		}
		for text, step := range map[string]func(){
			"cannot be differentiated": func() { slope().Sum().Backward() },
			"cannot be mapped": func() {
				tensor.VMap(func(xs ...*tensor.Tensor) []*tensor.Tensor { return []*tensor.Tensor{layer.Forward(xs[0])} }, x.Reshape(2, 8, 32))[0].Keep()
			},
		} {
			func() {
				defer func() {
					if err, ok := recover().(*tensor.Error); !ok || !strings.Contains(err.Message, text) {
						t.Errorf("got %v, want an error with %q", err, text)
					}
				}()
				run(step)
			}()
		}
	}
}
