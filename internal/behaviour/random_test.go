package behaviour

import (
	"slices"
	"testing"

	"github.com/gocompile/gocompile"
	"github.com/gocompile/gocompile/tensor"
)

func TestCheckpointedDropoutKeepsItsMask(t *testing.T) {
	inBothModes(t, func(t *testing.T, r *trial) {
		w := tensor.Ones(tensor.F32, 200).RequireGrad()
		f := jit(r, func(backward bool) *tensor.Tensor {
			y := tensor.Checkpoint(func() *tensor.Tensor { return w.Square().Dropout(0.5) })
			tensor.Rand(3)
			if backward {
				y.Sum().Backward()
			}
			return y
		})
		for _, inside := range []bool{true, false, true, false} {
			w.SetGrad(nil)
			y := f(inside)
			if !inside {
				y.Sum().Backward()
			}
			wantValues(t, w.Grad(), floatsOf(y.Scale(2))...)
			if values := floatsOf(y); slices.Min(values) != 0 || slices.Max(values) != 2 {
				t.Errorf("no mask in %v", y)
			}
		}
	})
}

func TestDropoutsAreIndependent(t *testing.T) {
	matchesEager(t, func(r *trial) {
		x := tensor.Ones(tensor.F32, 200)
		f := jit(r, func(swapped bool) (_, _ *tensor.Tensor) {
			first, second := x.Dropout(0.5), x.Dropout(0.5)
			if swapped {
				return second.Neg(), first.Neg()
			}
			return first.Neg(), second.Neg()
		})
		for i := range 4 {
			a, b := f(i%2 == 1)
			if r.see(a, b); slices.Equal(floatsOf(a), floatsOf(b)) {
				t.Error("two dropouts have one mask")
			}
		}
	})
}

func TestReplaysDrawNewNumbers(t *testing.T) {
	matchesEager(t, func(r *trial) {
		f := jit(r, func() *tensor.Tensor {
			tensor.Randn(5) // unused, and still a draw
			return tensor.Rand(8)
		})
		var last []float64
		for range 3 {
			y := f()
			if r.see(y, tensor.Rand(8)); slices.Equal(floatsOf(y), last) {
				t.Error("a replay repeated its numbers")
			}
			last = floatsOf(y)
		}
	})
}

func TestFailedCallRestoresTheGenerator(t *testing.T) {
	for name, use := range map[string]func(){
		"draw":            func() { tensor.Rand(2) },
		"seed":            func() { tensor.Seed(99) },
		"draw, then seed": func() { tensor.Rand(2); tensor.Seed(99); tensor.Rand(2) },
	} {
		t.Run(name, func(t *testing.T) {
			tensor.Seed(1)
			tensor.Rand(4)
			want := floatsOf(tensor.Rand(4))
			tensor.Seed(1)
			tensor.Rand(4)
			wantFailure(t, "bad", gocompile.Compile(func() { use(); gocompile.Check(tensor.Scalar(false), "bad") }))
			wantValues(t, tensor.Rand(4), want...)
		})
	}
}
