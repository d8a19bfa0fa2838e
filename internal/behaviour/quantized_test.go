package behaviour

import (
	"testing"

	"github.com/gocompile/gocompile"
	"github.com/gocompile/gocompile/nn"
	"github.com/gocompile/gocompile/tensor"
)

func quantized(weight *tensor.Tensor) *tensor.Tensor {
	nn.Quantize(weight)
	return weight
}

func TestQuantizedIsReadLikeItsWidenedCopy(t *testing.T) {
	inBothModes(t, func(t *testing.T, r *trial) {
		uses := jit(r, func(x, w *tensor.Tensor) []*tensor.Tensor {
			var mixed *tensor.Tensor
			tensor.Autocast(tensor.BF16, func() { mixed = x.MatMul(w.T()) })
			pieces := x.SplitBy(tensor.FromSlice([]int{2, 3}))
			for i, expert := range w.Reshape(2, 20, 48).Unbind(0) {
				pieces[i] = pieces[i].MatMul(expert.T())
			}
			heads := w.Reshape(1, 40, 3, 16)
			return []*tensor.Tensor{
				x.MatMul(w.T()), mixed, tensor.Cat(0, pieces...), w.Narrow(1, 3, 5).MatMul(x), w.Flip(1).Narrow(0, 7, 5).Mul(x), w.Sum(0), w.T().Clone(),
				w.IndexSelect(0, tensor.FromSlice([]int{39, 0})), tensor.Attention(heads, heads, heads),
				tensor.VMap(func(row ...*tensor.Tensor) []*tensor.Tensor { return []*tensor.Tensor{w.MatMul(row[0])} }, w)[0],
			}
		})
		w, twin := quantized(wave(1, 40, 48)), &trial{}
		for seer, w := range map[*trial]*tensor.Tensor{r: w, twin: w.Clone()} {
			x := wave(2, 5, 48).RequireGrad()
			results := uses(x, w)
			tensor.Cat(1, results[0], results[2]).Mean().Backward()
			seer.see(append(results, x.Grad(), w)...)
		}
		sameSightings(t, r, twin)
	})
}

func TestQuantizedIsNeverWidenedWhole(t *testing.T) {
	const size = 1024
	for _, stored := range []tensor.DType{tensor.F32, tensor.BF16} {
		for _, products := range []tensor.DType{tensor.F32, tensor.BF16} {
			var report gocompile.Report
			layer := nn.Linear{Weight: quantized(tensor.ShapeOnly(stored, size, size))}
			gocompile.Compile(func(x *tensor.Tensor) {
				tensor.Autocast(products, func() { layer.Forward(layer.Forward(x)).Sum().Backward() })
			}, gocompile.Into(&report))(tensor.ShapeOnly(tensor.F32, 8, size).RequireGrad())
			if report.ScratchBytes() >= size*size || report.Graphs() != 1 {
				t.Errorf("%s weights in %s products: the scratch is %d bytes", stored, products, report.ScratchBytes())
			}
		}
	}
}

func TestQuantizedIsFrozenUntilWidened(t *testing.T) {
	inBothModes(t, func(t *testing.T, r *trial) {
		w := quantized(tensor.FromSlice([]float32{-2, 0, 2, 0.1}).RequireGrad())
		for _, part := range []*tensor.Tensor{w, w.Narrow(0, 1, 2)} {
			wantFailure(t, "the tensor is quantized", jit(r, func() { part.ScaleInPlace(2) }))
		}
		const rounded = 2 * 0.0795803
		wantValues(t, w, -2, 0, 2, rounded)
		jit(r, func() { w.RequireGrad().Square().Sum().Backward() })()
		wantValues(t, w.Grad(), -4, 0, 4, 2*rounded)

		quantized(w).Free()
		wantFailure(t, "freed", jit(r, func() { w.Sum() }))
	})
}
