package passes_test

import (
	"slices"
	"testing"

	"github.com/gocompile/gocompile"
	"github.com/gocompile/gocompile/tensor"
)

// At 2^24, an f32 no longer grows by one.
const large = 1 << 24

func TestRowsAreSummedBeforeTheyJoinATotal(t *testing.T) {
	for _, places := range []int{4, 4000} {
		ids := make([]int, 1000)
		for i := range ids {
			ids[i] = []int{3, 0, 3, places - 2, 3}[i%5]
		}
		add := func(total *tensor.Tensor) *tensor.Tensor {
			return total.Add(tensor.Zeros(tensor.F32, places, 2).IndexAdd(0, tensor.FromSlice(ids), tensor.Ones(tensor.F32, len(ids), 2)))
		}
		total := tensor.Full(tensor.F32, large, places, 2)
		got, want := tensor.ToSlice[float32](gocompile.Compile(add)(total)), tensor.ToSlice[float32](add(total))
		if got[2*3] != large+600 || !slices.Equal(got, want) {
			t.Errorf("%d places: the totals begin with %v, want %v", places, got[:8], want[:8])
		}
	}
}

func TestKernelsAreOfBoundedLength(t *testing.T) {
	var report gocompile.Report
	chain := func(s *tensor.Tensor) *tensor.Tensor {
		for range 500 {
			s = s.Sin().Add(s)
		}
		return s
	}
	agree(t, "the result", gocompile.Compile(chain, gocompile.Into(&report))(tensor.Scalar(1.0)), chain(tensor.Scalar(1.0)))
	for _, k := range report.Kernels() {
		if k.Ops > 200 {
			t.Errorf("a kernel has %d of the 1,000 operations", k.Ops)
		}
	}
}

func TestAGroupedBiasGetsAnExactSum(t *testing.T) {
	const rows = 1 << 14
	bias, gains := tensor.Zeros(tensor.F32, 2, 1).RequireGrad(), tensor.Ones(tensor.F32, rows, 1)
	gains.Narrow(0, 0, 1).Fill(large)
	gocompile.Compile(func() {
		pieces := tensor.Zeros(tensor.F32, rows, 1).SplitBy(tensor.FromSlice([]int{rows - 7, 7}))
		tensor.Cat(0, pieces[0].Add(bias.Select(0, 0)), pieces[1].Add(bias.Select(0, 1))).Mul(gains).Sum().Backward()
	})()
	if got := tensor.ToSlice[float64](bias.Grad()); got[0] < large+rows-100 || got[1] != 7 {
		t.Errorf("the gradient is %v, want about %d and 7", got, large+rows)
	}
}
