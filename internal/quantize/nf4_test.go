package quantize

import (
	"math"
	"slices"
	"testing"

	"github.com/gocompile/gocompile/graph"
	"github.com/gocompile/gocompile/tensor"
	"github.com/gocompile/gocompile/trace"
)

func TestLevelsAreNormalQuantiles(t *testing.T) {
	const outermost = 0.9677083
	for i, level := range normalFloats {
		share := float64(i-7) / 8
		if i < 7 {
			share = float64(i-7) / 7
		}
		if want := math.Erfinv(share*(2*outermost-1)) / math.Erfinv(2*outermost-1); math.Abs(float64(level)-want) > 3e-7 {
			t.Errorf("level %d is %v, want %v", i, level, want)
		}
	}
}

func TestNF4RoundsToTheNearestLevel(t *testing.T) {
	tensor.Seed(1)
	for dtype, bytes := range map[tensor.DType]int{tensor.F32: 36, tensor.BF16: 34, tensor.F16: 34} {
		weight := tensor.Randn(50, 7).To(dtype).T() // the last block is short
		weight.Narrow(0, 1, 2).CopyFrom(tensor.Zeros(dtype, 2, 50))
		var want []float64
		for block := range slices.Chunk(tensor.ToSlice[float64](weight), 64) {
			scale := max(slices.Max(block), -slices.Min(block))
			for _, x := range block {
				nearest := 0.0
				for _, level := range normalFloats {
					if y := float64(level) * scale; math.Abs(y-x) < math.Abs(nearest-x) {
						nearest = y
					}
				}
				want = append(want, graph.FloatBits(dtype, nearest).Float(dtype))
			}
		}
		once := NF4(weight)
		for _, q := range []*tensor.Tensor{once, NF4(once.Clone())} {
			if got := tensor.ToSlice[float64](q); !slices.Equal(got, want) || q.DType() != dtype {
				t.Errorf("%s: got %s %v, want %v", dtype, q.DType(), got, want)
			}
		}
		if got := (*trace.Tensor)(once).HeldBytes(); got != 6*bytes+4*graph.Levels {
			t.Errorf("%s: 6 blocks take %d bytes", dtype, got)
		}
	}
}

func TestNF4KeepsWhatIsNotFiniteInItsBlock(t *testing.T) {
	for _, x := range []float64{math.NaN(), math.Inf(-1)} {
		values := slices.Repeat([]float64{2}, 128)
		values[70] = x
		got := tensor.ToSlice[float64](NF4(tensor.FromSlice(values).To(tensor.F32)))
		if !slices.Equal(got[:64], values[:64]) || !math.IsNaN(got[70]) && !math.IsInf(got[70], 0) {
			t.Errorf("with %v: got %v", x, got)
		}
	}
}
