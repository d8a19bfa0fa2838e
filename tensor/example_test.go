package tensor_test

import (
	"fmt"

	"github.com/gocompile/gocompile/tensor"
)

// Operations broadcast, and a dimension may count from the end.
func Example() {
	x := tensor.FromSlice([]float32{1, 2, 3, 10, 20, 30}, 2, 3)
	centered := x.Sub(x.Mean(-1, tensor.KeepDims))
	gram := centered.MatMul(centered.T())

	fmt.Println(tensor.ToSlice[float32](centered))
	fmt.Println(gram.Shape(), tensor.ToSlice[float32](gram))
	// Output:
	// [-1 0 1 -10 0 10]
	// [2 2] [2 20 20 200]
}

func ExampleTensor_Backward() {
	w := tensor.FromSlice([]float32{1, 2, 3}).RequireGrad()
	w.Square().Sum().Backward()
	fmt.Println(tensor.ToSlice[float32](w.Grad()))
	// Output: [2 4 6]
}
