package ptx_test

import (
	"math"
	"testing"

	"github.com/gocompile/gocompile/graph"
	"github.com/gocompile/gocompile/nn/float8"
	"github.com/gocompile/gocompile/tensor"
	"github.com/gocompile/gocompile/trace"
)

func TestFloat8Casts(t *testing.T) {
	for _, dtype := range []tensor.DType{tensor.E4M3, tensor.E5M2} {
		floats := []float32{1e9, -1e9}
		for bits := range graph.Bits(255) {
			v, next := float32(bits.Float(dtype)), float32((bits + 1).Float(dtype))
			floats = append(floats, v, (v+next)/2, math.Nextafter32((v+next)/2, v), math.Nextafter32((v+next)/2, next))
		}
		agree(t, 0, func() []*tensor.Tensor {
			every := trace.FromHost(dtype, []int{256}, func(bytes []byte) {
				for i := range bytes {
					bytes[i] = byte(i)
				}
			})
			x := tensor.FromSlice(floats)
			return []*tensor.Tensor{(*tensor.Tensor)(every).To(tensor.F32), x.To(dtype), x.Narrow(0, 1, 1001).To(dtype)}
		})
	}
}

func TestFloat8LayersAndExperts(t *testing.T) {
	for _, scaling := range []float8.Scaling{float8.Tensorwise, float8.Rowwise} {
		tensor.Seed(1)
		x, weights, grad := tensor.Randn(70, 32), tensor.Randn(2, 32, 48), tensor.Randn(70, 48)
		agree(t, 1e-4, func() (results []*tensor.Tensor) {
			plain := func(x, w *tensor.Tensor) *tensor.Tensor {
				return float8.Linear(x, w.Select(0, 0).Reshape(48, 32), scaling)
			}
			experts := func(x, w *tensor.Tensor) *tensor.Tensor {
				pieces := x.SplitBy(tensor.FromSlice([]int{21, 46}))
				return tensor.Cat(0, float8.Linear(pieces[0], w.Select(0, 0).T(), scaling), float8.Linear(pieces[1], w.Select(0, 1).T(), scaling))
			}
			for _, layer := range []func(x, w *tensor.Tensor) *tensor.Tensor{plain, experts} {
				x, w := x.Clone().RequireGrad(), weights.Clone().RequireGrad()
				y := layer(x, w)
				y.BackwardWith(grad)
				results = append(results, y, x.Grad(), w.Grad())
			}
			return results
		})
	}
}
