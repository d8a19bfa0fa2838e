package gocompile_test

import (
	"fmt"
	"io"
	"log"

	"github.com/gocompile/gocompile"
	"github.com/gocompile/gocompile/tensor"
)

// A report says where a function broke its graph, and why it needed a second plan.
func ExampleReport() {
	var report gocompile.Report
	normalise := gocompile.Compile(func(x, scale *tensor.Tensor) *tensor.Tensor {
		x = x.Mul(scale)
		largest := x.Max().Item()
		return x.Scale(1 / largest)
	}, gocompile.Into(&report), gocompile.KeepPasses())

	x := tensor.FromSlice([]float32{1, 2, 3, 4}, 2, 2)
	normalise(x, tensor.Scalar[float32](2))
	normalise(x, tensor.FromSlice([]float32{2}, 1, 1))

	for _, b := range report.Breaks() {
		fmt.Printf("%d breaks at: %s\n", b.Count, b.Source)
	}
	for _, f := range report.GuardFailures() {
		fmt.Printf("%s was %s, and is now %s\n", f.Guard, f.Was, f.Now)
	}
	// fmt.Print(&report) and json.Marshal(&report) give the other formats.
	if err := report.WriteHTML(io.Discard); err != nil {
		log.Fatal(err)
	}
	// Output:
	// 2 breaks at: largest := x.Max().Item()
	// rank was (), and is now (1,1)
}
