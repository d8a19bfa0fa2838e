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

func ExampleTensor_Format() {
	loss, counts := tensor.Scalar(2.71828), tensor.FromSlice([]int{3, 14})
	fmt.Printf("%.3f | %v | %3d | %.1e | %t | %q\n", loss, loss, counts, counts, counts.Gt(tensor.Scalar(5)), counts)
	// Output: 2.718 | f32[] 2.71828 | [  3  14] | [3.0e+00 1.4e+01] | [false true] | "i64[2] [3 14]"
}
