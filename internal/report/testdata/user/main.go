// Command user asks for no report. The tests build it as a module of its own.
package main

import (
	"fmt"

	"github.com/gocompile/gocompile"
	"github.com/gocompile/gocompile/tensor"
)

func main() { fmt.Println(work()) }

func work() string {
	w := tensor.FromSlice([]float32{1, 2, 3, 4}, 2, 2).RequireGrad()
	compiling := false
	step := gocompile.Compile(func(scale *tensor.Tensor) *tensor.Tensor {
		compiling = gocompile.IsCompiling()
		y := w.Mul(scale)
		largest := y.Max().Item()
		return y.Scale(1 / largest).Sum()
	})
	step(tensor.Scalar[float32](2))
	step(tensor.Scalar[float32](3))
	loss := step(tensor.FromSlice([]float32{2}, 1, 1))
	loss.Backward()
	return fmt.Sprint("loss ", loss.Item(), " compiling ", compiling)
}
