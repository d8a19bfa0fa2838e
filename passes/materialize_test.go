package passes

import (
	"slices"
	"testing"

	"github.com/gocompile/gocompile/graph"
	"github.com/gocompile/gocompile/graph/kernel"
)

func compileText(t *testing.T, text string, o Options) *kernel.Program {
	t.Helper()
	g, err := graph.Parse(text)
	if err != nil {
		t.Fatal(err)
	}
	o.Verify = true
	return Compile(g, o)
}

func TestAGPUCastsASharedFactorOnce(t *testing.T) {
	const text = `%0 = input f32[8,8]
%1 = input f32[8,8] index=1
%2 = cast bf16[8,8] %0
%3 = cast bf16[8,8] %1
%4 = matmul bf16[8,8] %2 %3
%5 = matmul bf16[8,8] %4 %3
output %5
`
	// The CPU casts while it packs. A GPU leaves only the input that one product takes to that product.
	for gpu, want := range map[bool]int{false: 3, true: 1} {
		wide := 0
		for _, launch := range compileText(t, text, Options{GPU: gpu}).Launches {
			if k := launch.Calls[0].Kernel; k.Kind == kernel.GEMM {
				wide += len(slices.DeleteFunc(slices.Clone(k.Operands), func(o kernel.Operand) bool { return o.DType != graph.F32 }))
			}
		}
		if wide != want {
			t.Errorf("for a GPU: %v: products read %d factors in f32, want %d", gpu, wide, want)
		}
	}
}

func TestABroadcastUnderAReshapeIsNotCopied(t *testing.T) {
	const text = `%0 = input f32[3,2,4]
%1 = input f32[3,1,4] index=1
%2 = view f32[3,2,4] %1 strides=[4,0,1]
%3 = mul f32[3,2,4] %0 %2
%4 = view f32[3,8] %3 strides=[8,1]
%5 = cast bf16[3,8] %4
output %5
`
	if p := compileText(t, text, Options{Off: []string{"fuse"}}); len(p.Launches) != 1 {
		t.Errorf("want one loop, got:\n%v", p)
	}
}
