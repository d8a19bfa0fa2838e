package tensor

import (
	"github.com/gocompile/gocompile/graph"
	"github.com/gocompile/gocompile/trace"
)

// Autocast calls fn in mixed precision, on this goroutine. Matrix products and attention round their
// operands to dtype, which is BF16 or F16, and give results of it; they still accumulate in F32.
// Cross-entropy gives F32. Weights and their gradients keep their own dtype, and F64 is left alone.
//
// The backward pass follows the forward one, wherever Backward is called. With F32 as the dtype,
// products inside another Autocast are exact again.
func Autocast(dtype DType, fn func()) {
	if dtype != F32 && !graph.IsHalf(dtype) {
		trace.Failf("Autocast: the dtype is %s, not bf16, f16 or f32", dtype)
	}
	trace.WithAutocast(dtype, fn)
}

// productType returns the dtype in which a product takes its operands.
func productType(op string, operands ...*trace.Tensor) DType {
	wanted := trace.Autocast()
	taken := func(x *trace.Tensor) DType {
		if wanted != graph.None && graph.Wide(x.DType()) == F32 {
			return wanted
		}
		return x.DType()
	}
	dtype := taken(operands[0])
	for _, x := range operands[1:] {
		if taken(x) != dtype {
			trace.Failf("%s: the dtypes %s and %s differ; convert one with To, or use Autocast", op, operands[0].DType(), x.DType())
		}
	}
	return dtype
}
