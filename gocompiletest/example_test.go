package gocompiletest_test

import (
	"fmt"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/gocompile/gocompile"
	"github.com/gocompile/gocompile/gocompiletest"
	"github.com/gocompile/gocompile/nn/optim"
	"github.com/gocompile/gocompile/tensor"
)

// printing stands in for the *testing.T that a real test has.
type printing struct{ testing.TB }

func (printing) Helper()                           {}
func (printing) Errorf(format string, args ...any) { fmt.Printf(format+"\n", args...) }

var t printing

func ExampleCompare() {
	gocompiletest.Compare(t, func() gocompiletest.Setup {
		w := tensor.Randn(8, 4).RequireGrad()
		opt := optim.NewAdamW([]*tensor.Tensor{w}, 1e-3)
		step := gocompile.Compile(func(x *tensor.Tensor) *tensor.Tensor {
			opt.ZeroGrad() // first, so that the gradients remain to be compared
			loss := x.MatMul(w).Tanh().Square().Mean()
			loss.Backward()
			opt.Step()
			return loss
		})
		return gocompiletest.Setup{
			Model:     w,
			Optimizer: opt,
			Step:      func(int) any { return step(tensor.Randn(16, 8)) },
		}
	}, gocompiletest.Steps(5))
	// Output:
}

func ExampleFindNaN() {
	gocompiletest.Compare(t, func() gocompiletest.Setup {
		w := tensor.FromSlice([]float32{1, float32(tensor.Scalar(-1.0).Sqrt().Item())})
		return gocompiletest.Setup{Model: w, Step: gocompile.Compile(func(int) any { return w.Sum() })}
	}, gocompiletest.FindNaN())
	// Output: gocompiletest: Model has a NaN after the constructor
}

func ExampleEquateTensors() {
	want := tensor.FromSlice([]float32{1, 2, 3})
	fmt.Println(cmp.Equal(want, want.Log().Exp(), gocompiletest.EquateTensors()))
	fmt.Println(cmp.Equal(want, want.Scale(1.001), gocompiletest.EquateTensors()))

	loose := gocompiletest.Tolerance{DType: tensor.F32, Relative: 0.01}
	fmt.Println(cmp.Equal(want, want.Scale(1.001), gocompiletest.EquateTensors(loose)))
	// Output:
	// true
	// false
	// true
}
