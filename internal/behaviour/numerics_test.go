package behaviour

import (
	"math"
	"slices"
	"testing"

	"github.com/gocompile/gocompile/nn"
	"github.com/gocompile/gocompile/tensor"
)

var floatTypes = []tensor.DType{tensor.F16, tensor.BF16, tensor.F32, tensor.F64}

// wantExactly tells the zeros apart, and takes any NaN for any other.
func wantExactly(t *testing.T, got *tensor.Tensor, want ...float64) {
	t.Helper()
	if got == nil || !slices.EqualFunc(floatsOf(got), want, func(a, b float64) bool {
		return math.Float64bits(a) == math.Float64bits(b) || math.IsNaN(a) && math.IsNaN(b)
	}) {
		t.Errorf("got %v, want exactly %v", got, want[:min(len(want), 32)])
	}
}

func TestRoundingInsideAFusedKernelIsKept(t *testing.T) {
	inBothModes(t, func(t *testing.T, r *trial) {
		for dtype, small := range map[tensor.DType]float64{tensor.BF16: 0x1p-10, tensor.F16: 0x1p-12, tensor.F32: 0x1p-30} {
			wide := tensor.F32
			if dtype == wide {
				wide = tensor.F64
			}
			f := jit(r, func(x *tensor.Tensor) (cast, added *tensor.Tensor) {
				return x.AddScalar(small).To(dtype).To(wide), x.To(dtype).AddScalar(small).AddScalar(-1)
			})
			for range 2 {
				cast, added := f(tensor.FromSliceAs(wide, []float64{1, 1}))
				wantExactly(t, cast, 1, 1)
				wantExactly(t, added, 0, 0)
			}
		}
	})
}

func TestNaNAndInfinityAreNotSimplifiedAway(t *testing.T) {
	nan, inf := math.NaN(), math.Inf(1)
	zeros := func(x *tensor.Tensor) *tensor.Tensor { return tensor.Zeros(x.DType(), 3) }
	inBothModes(t, func(t *testing.T, r *trial) {
		for name, c := range map[string]struct {
			op   func(x *tensor.Tensor) *tensor.Tensor
			want []float64
		}{
			"times a zero argument": {func(x *tensor.Tensor) *tensor.Tensor { return x.Scale(0) }, []float64{nan, nan, 0}},
			"times a zero constant": {func(x *tensor.Tensor) *tensor.Tensor { return x.Mul(zeros(x)) }, []float64{nan, nan, 0}},
			"minus itself":          {func(x *tensor.Tensor) *tensor.Tensor { return x.Sub(x) }, []float64{nan, nan, 0}},
			"over itself":           {func(x *tensor.Tensor) *tensor.Tensor { return x.Div(x) }, []float64{nan, nan, 1}},
			"equal to itself":       {func(x *tensor.Tensor) *tensor.Tensor { return x.Eq(x) }, []float64{0, 1, 1}},
			"maximum":               {func(x *tensor.Tensor) *tensor.Tensor { return x.Maximum(zeros(x)) }, []float64{nan, inf, 1}},
			"minimum":               {func(x *tensor.Tensor) *tensor.Tensor { return zeros(x).Minimum(x) }, []float64{nan, 0, 0}},
			"max and min":           {func(x *tensor.Tensor) *tensor.Tensor { return tensor.Stack(0, x.Max(), x.Flip(0).Min()) }, []float64{nan, nan}},
			"relu":                  {(*tensor.Tensor).ReLU, []float64{nan, inf, 1}},
			"clamp":                 {func(x *tensor.Tensor) *tensor.Tensor { return x.Clamp(2, 3) }, []float64{nan, 3, 2}},
			"product by zeros":      {func(x *tensor.Tensor) *tensor.Tensor { return x.Unsqueeze(1).MatMul(tensor.Zeros(x.DType(), 1)) }, []float64{nan, nan, 0}},
		} {
			t.Run(name, func(t *testing.T) {
				for _, dtype := range floatTypes {
					wantExactly(t, jit(r, c.op)(vector(nan, inf, 1).To(dtype)), c.want...)
				}
			})
		}
	})
}

func TestSoftmaxOfExtremeLogitsIsFinite(t *testing.T) {
	masked, share := math.Inf(-1), 1/(1+math.E)
	inBothModes(t, func(t *testing.T, r *trial) {
		f := jit(r, func(x *tensor.Tensor) (probabilities, losses *tensor.Tensor) {
			probabilities, losses = x.Softmax(-1), nn.CrossEntropy(x, tensor.FromSlice([]int{1, 2}), nn.None)
			losses.Sum().Add(probabilities.Sum()).Backward()
			return probabilities, losses
		})
		for range 2 {
			x := vector(1e4, 1e4+1, masked, masked, -1e4, -1e4+1).Reshape(2, 3).RequireGrad()
			probabilities, losses := f(x)
			wantValues(t, probabilities, share, 1-share, 0, 0, share, 1-share)
			wantValues(t, losses, -math.Log(1-share), -math.Log(1-share))
			wantValues(t, x.Grad(), share, -share, 0, 0, share, -share)
		}
	})
}

func TestWhollyMaskedAttentionRowGivesZeros(t *testing.T) {
	// Query 0 sees no key, and no query sees the last.
	earlier := tensor.WithMask(func(_, _, query, key *tensor.Tensor) *tensor.Tensor { return key.Lt(query) })
	inBothModes(t, func(t *testing.T, r *trial) {
		for _, dtype := range []tensor.DType{tensor.F32, tensor.BF16} {
			operand := func(phase int) *tensor.Tensor { return wave(phase, 1, 1, 3, 4).To(dtype).RequireGrad() }
			q, k, v := operand(1), operand(2), operand(3)
			y := jit(r, func() *tensor.Tensor {
				y := tensor.Attention(q, k, v, earlier)
				y.Sum().Backward()
				return y
			})()
			for _, row := range []*tensor.Tensor{y.Select(2, 0), q.Grad().Select(2, 0), k.Grad().Select(2, 2), v.Grad().Select(2, 2)} {
				wantExactly(t, row.Abs(), 0, 0, 0, 0)
			}
			wantValues(t, y.Select(2, 1), floatsOf(v.Select(2, 0))...)
			wantValues(t, tensor.Cat(0, q.Grad(), k.Grad(), v.Grad()).Scale(0).Sum(), 0)
		}
	})
}

func TestLossWithEveryLabelIgnored(t *testing.T) {
	const rows = 600 // several chunks of the fused loss
	inBothModes(t, func(t *testing.T, r *trial) {
		for _, dtype := range []tensor.DType{tensor.F32, tensor.BF16} {
			x, w := wave(1, rows, 4), wave(2, 4, 9).RequireGrad()
			f := jit(r, func(labels *tensor.Tensor, reduction nn.Reduction) (loss *tensor.Tensor) {
				tensor.Autocast(dtype, func() { loss = nn.CrossEntropy(x.MatMul(w), labels, reduction) })
				loss.Backward()
				return loss
			})
			labels := tensor.FromSlice(slices.Repeat([]int{nn.IgnoreIndex}, rows))
			wantExactly(t, f(labels, nn.Sum), 0)
			wantExactly(t, f(labels, nn.Mean), math.NaN())
			wantExactly(t, w.Grad().Abs().Max(), 0)
		}
	})
}

func TestLongSumsAreAccurate(t *testing.T) {
	const n = 10_000_000
	values := make([]float32, n)
	for i := range values {
		values[i] = 0.1 + float32(i%1009)/1009
	}
	for dtype, rounding := range map[tensor.DType]float64{tensor.F32: 0, tensor.BF16: 0x1p-8} {
		x, exact := tensor.FromSlice(values).To(dtype), 0.0
		for _, v := range tensor.ToSlice[float32](x) {
			exact += float64(v)
		}
		inBothModes(t, func(t *testing.T, r *trial) {
			sums := jit(r, func() []*tensor.Tensor {
				wide := x.To(tensor.F32)
				return []*tensor.Tensor{x.Sum(), wide.Sum(), wide.Reshape(-1, 2).Sum(0).Sum(), wide.Reshape(2, -1).T().Sum(0).Sum()}
			})()
			for i, sum := range sums {
				tolerance := 1e-5
				if i == 0 {
					tolerance += rounding
				}
				if got := sum.Item(); !(math.Abs(got/exact-1) <= tolerance) {
					t.Errorf("sum %d of %s is %v, want %v", i, dtype, got, exact)
				}
			}
		})
	}
}

func TestConstantsReachTheKernelBitForBit(t *testing.T) {
	negativeZero := math.Copysign(0, -1)
	inBothModes(t, func(t *testing.T, r *trial) {
		for dtype, constants := range map[tensor.DType][]float64{
			tensor.F16:  {0x1.998p-4, 0, negativeZero, 0x1p-24, 65504},
			tensor.BF16: {0x1.9ap-4, 0, negativeZero, 0x1p-133},
			tensor.F32:  {float64(float32(0.1)), 0, negativeZero, math.SmallestNonzeroFloat32, math.MaxFloat32},
			tensor.F64:  {0.1, 0, negativeZero, math.SmallestNonzeroFloat64, math.MaxFloat64},
		} {
			one, minusZero := vector(1).To(dtype), vector(negativeZero).To(dtype)
			f := jit(r, func(v float64) *tensor.Tensor {
				full := tensor.Full(dtype, v, 1)
				return tensor.Cat(0, one.Scale(v), one.Mul(full), minusZero.AddScalar(v), minusZero.Add(full), one.Clone().Fill(v))
			})
			for _, v := range constants {
				wantExactly(t, f(v), v, v, v, v, v)
			}
		}
	})
}
