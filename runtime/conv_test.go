package runtime_test

import (
	"math"
	"slices"
	"testing"

	"github.com/gocompile/gocompile"
	"github.com/gocompile/gocompile/runtime/sim"
	"github.com/gocompile/gocompile/tensor"
)

// The factors are whole numbers, so a sum is exact until it is rounded, and it must be rounded once. A NaN in the images must
// reach the same elements on both devices.
func TestAGPUConvolvesAsTheCPUDoes(t *testing.T) {
	for name, c := range map[string]struct {
		x, w    []int
		options tensor.ConvOptions
		dtype   tensor.DType
	}{
		"same":           {[]int{4, 8, 5, 6}, []int{8, 8, 3, 3}, tensor.ConvOptions{Padding: []int{1}}, tensor.BF16},
		"strided":        {[]int{3, 4, 7, 6}, []int{5, 4, 3, 2}, tensor.ConvOptions{Stride: []int{2, 3}, Padding: []int{1, 0}}, tensor.F16},
		"dilated groups": {[]int{2, 10, 8, 5}, []int{12, 5, 3, 2}, tensor.ConvOptions{Dilation: []int{2, 3}, Padding: []int{1, 2}, Groups: 2}, tensor.F32},
		"depthwise":      {[]int{2, 6, 5, 7}, []int{6, 1, 3, 3}, tensor.ConvOptions{Stride: []int{1, 2}, Padding: []int{1}, Groups: 6}, tensor.BF16},
		"wide padding":   {[]int{2, 3, 2, 3}, []int{5, 3, 2, 1}, tensor.ConvOptions{Padding: []int{3, 1}}, tensor.F32},
	} {
		t.Run(name, func(t *testing.T) {
			run := func() []float64 {
				tensor.Seed(1)
				whole := func(shape ...int) *tensor.Tensor { return tensor.RandInt(-12, 13, shape...).To(c.dtype) }
				x, w := whole(c.x...), whole(c.w...).RequireGrad()
				x.Select(2, 0).Select(2, 0).Select(1, 0).Select(0, 1).CopyFrom(tensor.Full(c.dtype, math.NaN()))
				x.RequireGrad()
				y := gocompile.Compile(func() *tensor.Tensor {
					y := tensor.Conv2d(x, w, nil, c.options)
					y.BackwardWith(whole(y.Shape()...))
					return y
				})()
				var all []float64
				for _, result := range []*tensor.Tensor{y, x.Grad(), w.Grad()} {
					all = append(all, tensor.ToSlice[float64](result.To(tensor.F64))...)
				}
				return all
			}
			want := run()
			watch(t, sim.Options{})
			if got := run(); !slices.EqualFunc(got, want, func(a, b float64) bool { return a == b || math.IsNaN(a) && math.IsNaN(b) }) {
				t.Errorf("got %v, want %v", got, want)
			}
		})
	}
}
