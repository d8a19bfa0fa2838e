package ptx_test

import (
	"math"
	"math/rand/v2"
	"testing"

	"github.com/gocompile/gocompile/tensor"
)

// The CPU's functions of f64 are the C library's, which is itself up to a unit off.
func TestFunctionsOfF64(t *testing.T) {
	special := []float64{
		0, 5e-324, 1e-310, 1e-20, 0.5, 1, 1.25, 2, 3, 10, 19.1, 709.78, 709.79, 745.1, 746, math.Pi / 2, math.Pi, 1e22, 1 << 53,
		6381956970095103 * 0x1p797, // the nearest to a multiple of π/2
		math.MaxFloat64, math.Inf(1), math.NaN(),
	}
	for _, x := range special {
		special = append(special, -x)
	}
	var xs, ys []float64
	for _, x := range special {
		for _, y := range special {
			xs, ys = append(xs, x), append(ys, y)
		}
	}
	random := rand.New(rand.NewPCG(1, 2))
	for range 1000 {
		xs = append(xs, random.NormFloat64(), 200*random.NormFloat64(), math.Float64frombits(random.Uint64()), 1+random.NormFloat64()/5)
		ys = append(ys, random.NormFloat64(), math.Float64frombits(random.Uint64()), random.NormFloat64(), 2000*random.NormFloat64())
	}
	unary := func(f func(*tensor.Tensor) *tensor.Tensor) func(x, _ *tensor.Tensor) *tensor.Tensor {
		return func(x, _ *tensor.Tensor) *tensor.Tensor { return f(x) }
	}
	for name, function := range map[string]struct {
		apply func(x, y *tensor.Tensor) *tensor.Tensor
		units float64
	}{
		"exp": {unary((*tensor.Tensor).Exp), 1}, "expm1": {unary((*tensor.Tensor).Expm1), 2},
		"log": {unary((*tensor.Tensor).Log), 1}, "log1p": {unary((*tensor.Tensor).Log1p), 2},
		"sin": {unary((*tensor.Tensor).Sin), 2}, "cos": {unary((*tensor.Tensor).Cos), 2},
		"tanh": {unary((*tensor.Tensor).Tanh), 3}, "erf": {unary((*tensor.Tensor).Erf), 2},
		"sigmoid": {unary((*tensor.Tensor).Sigmoid), 3}, "pow": {(*tensor.Tensor).Pow, 1}, "fmod": {(*tensor.Tensor).Fmod, 0},
		"atan2": {(*tensor.Tensor).Atan2, 0},
	} {
		body := func() tensors {
			return tensors{function.apply(tensor.FromSlice(xs, len(xs)), tensor.FromSlice(ys, len(ys)))}
		}
		want, _ := runOn(t, "cpu", body)
		got, launched := runOn(t, "sim", body)
		assemble(t, launched.codes)
		for i, w := range want[0] {
			g, units := got[0][i], function.units
			if w == 0 || math.IsInf(w, 0) {
				units = 0
			}
			if off := int64(math.Float64bits(g) - math.Float64bits(w)); math.Abs(float64(off)) > units && (!math.IsNaN(g) || !math.IsNaN(w)) {
				t.Errorf("%s(%v, %v) = %v, want %v", name, xs[i], ys[i], g, w)
				break
			}
		}
	}
}
