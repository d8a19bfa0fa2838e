package ranks

import (
	"unsafe"

	"github.com/gocompile/gocompile/graph"
)

// fold sets each element of to to the reduction of the ranks' terms, which lie pitch bytes apart in
// terms. The first rank's may be to itself.
func fold(op graph.Op, dtype graph.DType, to, terms []byte, pitch, ranks int) {
	isMax := op == graph.AllMax
	switch dtype {
	case graph.I32:
		foldAs[int32, int64](isMax, to, terms, pitch, ranks)
	case graph.I64:
		foldAs[int64, int64](isMax, to, terms, pitch, ranks)
	case graph.F32:
		foldAs[float32, float64](isMax, to, terms, pitch, ranks)
	case graph.F64:
		foldAs[float64, float64](isMax, to, terms, pitch, ranks)
	default:
		if dtype.Size() == 1 {
			foldNarrow[uint8](isMax, dtype, to, terms, pitch, ranks)
		} else {
			foldNarrow[uint16](isMax, dtype, to, terms, pitch, ranks)
		}
	}
}

func foldAs[T int32 | int64 | float32 | float64, Wide int64 | float64](isMax bool, to, terms []byte, pitch, ranks int) {
	results, all, step := elements[T](to), elements[T](terms), pitch/int(unsafe.Sizeof(T(0)))
	for i := range results {
		total := Wide(all[i])
		for rank := 1; rank < ranks; rank++ {
			total = combine(isMax, total, Wide(all[i+rank*step]))
		}
		results[i] = T(total)
	}
}

// foldNarrow is for the floats that Go has no type for.
func foldNarrow[T uint8 | uint16](isMax bool, dtype graph.DType, to, terms []byte, pitch, ranks int) {
	results, all, step := elements[T](to), elements[T](terms), pitch/dtype.Size()
	for i := range results {
		total := graph.Bits(all[i]).Float(dtype)
		for rank := 1; rank < ranks; rank++ {
			total = combine(isMax, total, graph.Bits(all[i+rank*step]).Float(dtype))
		}
		results[i] = T(graph.FloatBits(dtype, total))
	}
}

func combine[T int64 | float64](isMax bool, a, b T) T {
	if isMax {
		return max(a, b)
	}
	return a + b
}

func elements[T uint8 | uint16 | int32 | int64 | float32 | float64](bytes []byte) []T {
	return unsafe.Slice((*T)(unsafe.Pointer(unsafe.SliceData(bytes))), len(bytes)/int(unsafe.Sizeof(T(0))))
}
