package passes

import (
	"slices"
	"strconv"
	"testing"

	"github.com/gocompile/gocompile/graph"
	"github.com/gocompile/gocompile/graph/kernel"
)

// isFloat8Product reports whether k multiplies two widened loads of float8, which is what a target looks for.
func isFloat8Product(k *kernel.Kernel) bool {
	product := k.Body[slices.IndexFunc(k.Body, func(in kernel.Instr) bool { return in.Op == graph.MatMul })]
	return !slices.ContainsFunc(product.Args, func(factor kernel.Value) bool {
		cast := k.Body[factor]
		return cast.Op != graph.Cast || k.Body[cast.Args[0]].Op != graph.Input || !graph.IsFloat8(k.Body[cast.Args[0]].DType)
	})
}

func TestFloat8IsStoredAndSavedAsFloat8(t *testing.T) {
	const rows, in = 100, 32
	for name, product := range map[string]string{
		"plain": `%w = input f32[48,32] index=1
			%vw = variable f32[48,32] %w index=1
			%t = view f32[32,48] %vw strides=[1,32]
			%y = float8_matmul bf16[100,48] %vx %t`,
		"grouped": `%w = input f32[3,32,48] index=1
			%vw = variable f32[3,32,48] %w index=1
			%counts = input i64[3] index=2
			%y = float8_matmul bf16[100,48] %vx %vw %counts`,
	} {
		for _, scaling := range []int{graph.Tensorwise, graph.Rowwise} {
			g, err := graph.Parse("%x = input bf16[100,32]\n%vx = variable bf16[100,32] %x\n" + product + " index=" + strconv.Itoa(scaling) + "\noutput %y")
			if err != nil {
				t.Fatal(err)
			}
			o := Options{Verify: true}
			forward, derivative := Partition(Prepare(g, o), []bool{true})
			backward := derivative.Backward(Request{Seeded: []bool{true}}).Graph

			large := slices.DeleteFunc(slices.Clone(derivative.Saved), func(s Saved) bool { return s.Type.Len() < rows*in || s.From == FromInput && s.Index == 1 })
			if len(large) != 1 || large[0].Type.DType != graph.E4M3 {
				t.Errorf("%s, scaling %d: %v is saved beside the weight, want only x in e4m3", name, scaling, large)
			}
			var products []bool
			for _, launch := range slices.Concat(Compile(forward, o).Launches, Compile(backward, o).Launches) {
				for _, call := range launch.Calls {
					if k := call.Kernel; k.Kind == kernel.GEMM || k.Kind == kernel.GroupedGEMM {
						products = append(products, isFloat8Product(k))
					}
				}
			}
			if !slices.Equal(products, []bool{true, true, true}) {
				t.Errorf("%s, scaling %d: the products are in float8: %v", name, scaling, products)
			}
		}
	}
}
