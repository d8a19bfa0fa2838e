package tensor_test

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/gocompile/gocompile/graph"
	"github.com/gocompile/gocompile/tensor"
)

func TestAtan2InEveryDType(t *testing.T) {
	var ys, xs []float64
	special := []float64{0, 5e-324, 1e-44, 1e-7, 0.41421, 1, 6e4, 3e38, math.MaxFloat64, inf, nan}
	for _, y := range special {
		for _, x := range special {
			ys, xs = append(ys, y, y, -y, -y), append(xs, x, -x, x, -x)
		}
	}
	random := rand.New(rand.NewPCG(1, 2))
	for range 20_000 {
		ys, xs = append(ys, random.NormFloat64()), append(xs, random.NormFloat64())
	}
	for dtype, units := range map[tensor.DType]float64{tensor.F64: 3, tensor.F32: 3, tensor.F16: 1, tensor.BF16: 1} {
		y, x := tensor.FromSlice(ys).To(dtype), tensor.FromSlice(xs).To(dtype)
		ys, xs := tensor.ToSlice[float64](y), tensor.ToSlice[float64](x)
		for i, got := range tensor.ToSlice[float64](y.Atan2(x)) {
			want := graph.Atan2.Function()(ys[i], xs[i])
			off := math.Abs(float64(int64(graph.FloatBits(dtype, got) - graph.FloatBits(dtype, want))))
			if math.IsNaN(got) != math.IsNaN(want) || !math.IsNaN(want) && off > units {
				t.Fatalf("%s: atan2(%v, %v) = %v, want %v", dtype, ys[i], xs[i], got, want)
			}
		}
	}
}

func TestAtan2HasNoGradientAtTheOrigin(t *testing.T) {
	y, x := tensor.FromSlice([]float32{0, 1}).RequireGrad(), tensor.FromSlice([]float32{0, 2}).RequireGrad()
	y.Atan2(x).Sum().Backward()
	if got := tensor.ToSlice[float32](tensor.Cat(0, y.Grad(), x.Grad())); !slices.Equal(got, []float32{0, 0.4, 0, -0.2}) {
		t.Errorf("the gradients are %v", got)
	}
}
