package gocompiletest

import (
	"math"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/gocompile/gocompile/tensor"
)

func TestEquateTensors(t *testing.T) {
	floats := func(values ...float64) *tensor.Tensor { return tensor.FromSlice(values) }
	square := tensor.FromSlice([]float32{1, 2, 3, 4}, 2, 2)
	for name, test := range map[string]struct {
		x, y  *tensor.Tensor
		equal bool
	}{
		"rounding":       {floats(1, 0), floats(1.000001, 1e-7), true},
		"more":           {floats(1, 0), floats(1.001, 0), false},
		"NaN":            {floats(math.NaN(), math.Inf(1)), floats(math.NaN(), math.Inf(1)), true},
		"NaN and number": {floats(math.NaN()), floats(1), false},
		"infinity":       {floats(math.Inf(1)), floats(math.MaxFloat32), false},
		"beside one":     {floats(math.Inf(1), 1), floats(math.Inf(1), 2), false},
		"large integers": {tensor.Scalar[int64](1 << 60), tensor.Scalar[int64](1<<60 + 1), false},
		"dtype":          {tensor.Zeros(tensor.I32, 1), tensor.Zeros(tensor.F32, 1), false},
		"shape":          {square, square.Reshape(4), false},
		"strides":        {square.T(), tensor.FromSlice([]float32{1, 3, 2, 4}, 2, 2), true},
		"empty":          {tensor.Zeros(tensor.F32, 0), tensor.Zeros(tensor.F32, 0), true},
		"nil":            {nil, nil, true},
		"one nil":        {nil, square, false},
		"shapes alone":   {tensor.ShapeOnly(tensor.F32, 2, 2), tensor.ShapeOnly(tensor.F32, 2, 2), true},
		"one shape":      {tensor.ShapeOnly(tensor.F32, 2, 2), square, false},
	} {
		if cmp.Equal(test.x, test.y, EquateTensors()) != test.equal || cmp.Equal(test.y, test.x, EquateTensors()) != test.equal {
			t.Errorf("%s: equality of %v and %v is not %t", name, test.x, test.y, test.equal)
		}
	}
}

func TestDiffShowsWhatDiffers(t *testing.T) {
	want := tensor.Arange(600).To(tensor.F32).Reshape(20, 30)
	got := want.Scale(1 + 1e-6)
	got.Select(0, 7).Select(0, 3).Fill(-1)
	diff := cmp.Diff(map[string]*tensor.Tensor{"w": want}, map[string]*tensor.Tensor{"w": got}, EquateTensors())
	if !strings.Contains(diff, "[7 3] = 213") || !strings.Contains(diff, "[7 3] = -1") || strings.Count(diff, "\n") > 20 {
		t.Errorf("the diff is:\n%s", diff)
	}
	t.Log(diff)
}
