package gocompile_test

import (
	"errors"
	"fmt"
	"log"
	"math"

	"github.com/gocompile/gocompile"
	"github.com/gocompile/gocompile/nn/optim"
	"github.com/gocompile/gocompile/tensor"
)

// The forward pass, the backward pass and the optimizer become one graph.
func ExampleCompile() {
	w := tensor.Zeros(tensor.F32, 2).RequireGrad()
	opt := optim.NewSGD([]*tensor.Tensor{w}, 0.25)
	step := gocompile.Compile(func(target *tensor.Tensor) *tensor.Tensor {
		loss := w.Sub(target).Square().Sum()
		loss.Backward()
		opt.Step()
		opt.ZeroGrad()
		return loss
	})

	for range 3 {
		fmt.Println(step(tensor.FromSlice([]float32{4, 8})).Item())
	}
	// Output:
	// 80
	// 20
	// 5
}

// The same code runs on a GPU, if there is one.
func ExampleSetDevice() {
	if err := gocompile.SetDevice("cuda"); err != nil {
		log.Println("staying on the CPU:", err)
	}
	squares := gocompile.Compile(func(x *tensor.Tensor) *tensor.Tensor { return x.Square().Sum() })
	x := tensor.FromSlice([]float32{3, 4})
	fmt.Println(squares(x).Item())

	// Tensors and compiled functions follow the device.
	if err := gocompile.SetDevice("cpu"); err != nil {
		log.Fatal(err)
	}
	fmt.Println(squares(x).Item())
	// Output:
	// 25
	// 25
}

func ExampleFullGraph() {
	normalize := gocompile.Compile(func(x *tensor.Tensor) (*tensor.Tensor, error) {
		return x.Scale(1 / x.Sum().Item()), nil // x.Div(x.Sum()) would need no break
	}, gocompile.FullGraph())

	_, err := normalize(tensor.FromSlice([]float32{1, 3}))
	if failure, ok := errors.AsType[*tensor.Error](err); ok {
		fmt.Printf("%.65s\n", failure.Message)
	}
	// Output:
	// FullGraph: graph break: Item needs the tensor's value on the host
}

func ExampleDisable() {
	var report gocompile.Report
	f := gocompile.Compile(func(x *tensor.Tensor) *tensor.Tensor {
		y := x.Square()
		gocompile.Disable(func() {
			for y.Max().Item() > 4 { // eager, so none of these reads is a break of its own
				y = y.Scale(0.5)
			}
		})
		return y.AddScalar(1)
	}, gocompile.Into(&report))

	fmt.Println(f(tensor.FromSlice([]float32{2, 4})))
	fmt.Println(report.Breaks()[0].Reason)
	// Output:
	// f32[2] [2 5]
	// a region marked Disable runs eagerly
}

func ExampleObserve() {
	f := gocompile.Compile(func(x *tensor.Tensor) {
		gocompile.Observe(x.Sum(), func(sum *tensor.Tensor) { fmt.Println("the sum was", sum.Item()) })
		x.Fill(0)
		fmt.Println("recorded")
	}, gocompile.FullGraph())

	f(tensor.FromSlice([]float32{1, 2}))
	// Output:
	// recorded
	// the sum was 3
}

func ExampleCheck() {
	w := tensor.Ones(tensor.F32, 2)
	update := gocompile.Compile(func(change *tensor.Tensor) error {
		w.AddInPlace(change)
		gocompile.Check(w.Eq(w), "a weight is NaN")
		return nil
	})

	err := update(tensor.FromSlice([]float64{1, math.NaN()}))
	if failure, ok := errors.AsType[*tensor.Error](err); ok {
		fmt.Println(failure.Message)
	}
	fmt.Println(w)
	// Output:
	// Check: a weight is NaN
	// f32[2] [1 1]
}

// A straight-through estimator: it rounds on the way forward, and passes gradients back unchanged.
func ExampleCustom() {
	round := gocompile.Custom{
		Name: "round",
		Forward: func(inputs []*tensor.Tensor) []*tensor.Tensor {
			values := tensor.ToSlice[float64](inputs[0])
			for i, v := range values {
				values[i] = math.Round(v)
			}
			return []*tensor.Tensor{tensor.FromSlice(values, inputs[0].Shape()...)}
		},
		Backward: func(_, _, grads []*tensor.Tensor) []*tensor.Tensor { return grads },
	}

	w := tensor.FromSlice([]float32{0.9, 2.2}).RequireGrad()
	gocompile.Compile(func() { round.Apply(w)[0].Square().Sum().Backward() })()
	fmt.Println(w.Grad())
	// Output:
	// f32[2] [2 4]
}

func ExampleIsCompiling() {
	double := func(x *tensor.Tensor) *tensor.Tensor {
		y := x.Scale(2)
		if !gocompile.IsCompiling() {
			fmt.Println("eager:", y)
		}
		return y
	}

	double(tensor.FromSlice([]float32{1}))
	gocompile.Compile(double)(tensor.FromSlice([]float32{5}))
	// Output:
	// eager: f32[1] [2]
}
