package tensor_test

import (
	"cmp"
	"math"
	"os"
	"slices"
	"testing"

	"github.com/gocompile/gocompile/graph"
	"github.com/gocompile/gocompile/tensor"
)

// Given float8, an operation is refused, or gives what it would in F32, rounded once.
func TestFloat8IsNeverWrong(t *testing.T) {
	const reference = 2 // the mode that needs no kernels
	accepted := map[string]bool{}
	for op, cases := range readCases(t, cmp.Or(os.Getenv("GOCOMPILE_OPCASES"), ownCases)) {
		for _, c := range cases {
			if c.Error != nil || slices.ContainsFunc(c.samples(), func(s *sample) bool { return s.DType.IsFloat() && s.DType.DType != tensor.F32 }) {
				continue
			}
			in := func(dtype tensor.DType) (results []T) {
				defer func() {
					if fault := recover(); fault != nil {
						if _, ok := fault.(*tensor.Error); !ok {
							t.Errorf("%s: a panic that is no tensor.Error: %v", c.place, fault)
						}
						results = nil
					}
				}()
				arguments := c.bind(t)
				for _, s := range c.samples() {
					if arguments.tensors[s] = inOrder(s); s.DType.IsFloat() {
						large := tensor.ToSlice[float64](inOrder(s))
						for i, v := range large {
							large[i] = graph.FloatBits(tensor.E4M3, 100*v).Float(tensor.E4M3)
						}
						arguments.tensors[s] = tensor.FromSliceAs(dtype, large, append([]int{}, s.Shape...)...)
					}
				}
				return modes[reference].keeping(func() []T { return adaptors[op].call(arguments) })
			}
			got, want := in(tensor.E4M3), in(tensor.F32)
			for i := range min(len(got), len(want)) {
				dtype := got[i].DType()
				accepted[op] = accepted[op] || dtype == tensor.E4M3
				if !slices.EqualFunc(tensor.ToSlice[float64](got[i]), tensor.ToSlice[float64](want[i]), func(x, y float64) bool {
					return x == graph.FloatBits(dtype, y).Float(dtype) || math.IsNaN(x) && math.IsNaN(y)
				}) {
					t.Errorf("%s: %s gives %v, and in f32 %v", c.place, op, got[i], want[i])
				}
			}
		}
	}
	for _, op := range []string{"cat", "flip", "index_select", "where"} {
		if !accepted[op] {
			t.Errorf("%s takes no float8", op)
		}
	}
}

// keeping runs a function with several results.
func (m mode) keeping(fn func() []T) (results []T) {
	m.run(func() T {
		results = fn()
		for _, y := range results {
			y.Keep()
		}
		return nil
	})
	return results
}
