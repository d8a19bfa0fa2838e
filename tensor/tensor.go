// Package tensor provides strided tensors with views, broadcasting, writes in place and reverse-mode
// gradients. The same code runs eagerly, operation by operation, or as part of a compiled function.
//
// Operations mean what PyTorch's do. Dimensions may be negative, counting from the end. Operands are
// broadcast to one shape and promoted to one dtype, in the order Bool, I32, I64, E4M3 or E5M2, F16 or BF16,
// F32, F64 (two floats of one size give F32); a rank-0 operand
// promotes a larger one only from booleans to integers or from either to floats.
//
// E4M3 and E5M2 are only stored, moved and converted: arithmetic that would be done in one is a misuse.
//
// A misuse, such as a mismatch of shapes or an index out of range, panics with an [*Error].
//
// Any number of goroutines may read a tensor at once. Writing one that another is using is an error.
package tensor

import (
	"github.com/gocompile/gocompile/graph"
	"github.com/gocompile/gocompile/trace"
)

// Tensor is an array of numbers with any number of dimensions. It is a view of a storage, which other
// tensors may share. The zero value is not a tensor.
type Tensor trace.Tensor

// DType is the type of a tensor's elements.
type DType = graph.DType

// The dtypes.
const (
	Bool = graph.Bool
	I32  = graph.I32
	I64  = graph.I64
	F16  = graph.F16
	BF16 = graph.BF16
	F32  = graph.F32
	F64  = graph.F64
	E4M3 = graph.E4M3 // float8 up to 448, PyTorch's float8_e4m3fn; conversions to it saturate
	E5M2 = graph.E5M2 // float8 up to 57344; conversions to it saturate, even of an infinity
)

// Error is a misuse of tensors, or a failed check of their values. Its fields are the Message, and
// the File and Line in the user's source where the operation was called. Its text adds the calls that led there.
type Error = trace.Error

// in returns t as an operand of the named operation.
func (t *Tensor) in(op string) *trace.Tensor {
	if t == nil || (*trace.Tensor)(t).IsZero() {
		trace.Failf("%s: the tensor is nil", op)
	}
	return (*trace.Tensor)(t)
}

// Shape returns the size of each dimension. It is never nil, which to [FromSlice] would mean a vector.
func (t *Tensor) Shape() []int { return append([]int{}, t.in("Shape").Shape()...) }

// Dim returns the size of one dimension.
func (t *Tensor) Dim(dim int) int {
	x := t.in("Dim")
	return x.Dim(axis("Dim", dim, x.Rank()))
}

// Rank returns the number of dimensions.
func (t *Tensor) Rank() int { return t.in("Rank").Rank() }

// Len returns the number of elements.
func (t *Tensor) Len() int { return graph.Len(t.in("Len").Shape()) }

// DType returns the type of the elements.
func (t *Tensor) DType() DType { return t.in("DType").DType() }

// IsShapeOnly reports whether t has no elements. See [ShapeOnly].
func (t *Tensor) IsShapeOnly() bool { return t.in("IsShapeOnly").IsShapeOnly() }

// Free gives back the memory of t and all its views now, rather than when the garbage collector
// finds them unused. Using them afterwards is an error. Inside a compiled function it does nothing.
func (t *Tensor) Free() { t.in("Free").Free() }

// Keep says that t, made inside a compiled function, will be used after it returns or after a break,
// and returns t. Results need no Keep, nor do tensors that are stored somewhere on every call.
func (t *Tensor) Keep() *Tensor {
	t.in("Keep").Keep()
	return t
}

// axis returns dim as an index from the front.
func axis(op string, dim, rank int) int {
	if dim < -rank || dim >= rank {
		trace.Failf("%s: dimension %d is out of range for rank %d", op, dim, rank)
	}
	return (dim + rank) % rank
}

// axes returns dims as a set. As in PyTorch, a rank-0 tensor accepts 0 and -1.
func axes(op string, dims []int, rank int) graph.Axes {
	var set graph.Axes
	for _, dim := range dims {
		d := axis(op, dim, max(rank, 1))
		if set.Has(d) {
			trace.Failf("%s: dimension %d is given twice", op, d)
		}
		set |= graph.Axis(d)
	}
	return set & graph.AllAxes(rank)
}
