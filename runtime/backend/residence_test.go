package backend_test

import (
	"testing"

	"github.com/gocompile/gocompile/runtime"
	"github.com/gocompile/gocompile/runtime/backend"
	"github.com/gocompile/gocompile/tensor"
)

func TestALargeTensorIsHeldOnceAndComesBackWhole(t *testing.T) {
	if err := runtime.SetDevice("sim"); err != nil || runtime.Backend() != "ptx" {
		t.Skip("needs libLLVM, with its NVPTX back end")
	}
	t.Cleanup(func() { _ = runtime.SetDevice("cpu") }) // which cannot fail
	const n = 11<<18 + 3                               // more than the ring of pinned memory holds
	ramp := make([]float32, n)
	for i := range ramp {
		ramp[i] = float32(i)
	}
	x := tensor.FromSlice(ramp, n)
	before := backend.Pool.Mapped()
	if last := x.Narrow(0, n-1, 1).Neg().Item(); last != 1-n {
		t.Errorf("the last element's negative is %v", last)
	}
	if freed := before - backend.Pool.Mapped(); freed < 4*n {
		t.Errorf("the host has given up %d bytes of %d", freed, 4*n)
	}
	for i, v := range tensor.ToSlice[float32](x) {
		if v != float32(i) {
			t.Fatalf("element %d is %v", i, v)
		}
	}
}
