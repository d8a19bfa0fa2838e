package tensor

import (
	"unsafe"

	"github.com/gocompile/gocompile/graph"
	"github.com/gocompile/gocompile/trace"
)

// Element lists the Go types that tensors convert to and from. An int is an I64, and a float64 an F32.
type Element interface {
	bool | int | int32 | int64 | float32 | float64
}

// FromSlice returns a tensor with a copy of data, in row-major order. With no shape it is a vector.
func FromSlice[T Element](data []T, shape ...int) *Tensor {
	dtype := dtypeOf[T]()
	return (*Tensor)(trace.FromHost(dtype, shapeOf("FromSlice", dtype, len(data), shape), func(bytes []byte) {
		if wide, ok := any(data).([]float64); ok {
			convert(elements[float32](bytes), wide)
		} else {
			copy(elements[T](bytes), data)
		}
	}))
}

// FromSliceAs is [FromSlice] for a tensor of any dtype. The elements are converted as [Tensor.To] would,
// so this is the way to keep all the digits of a float64.
func FromSliceAs[T Element](dtype DType, data []T, shape ...int) *Tensor {
	wide, ok := any(data).([]float64)
	if !ok {
		return FromSlice(data, shape...).To(dtype)
	}
	exact := trace.FromHost(F64, shapeOf("FromSliceAs", F64, len(data), shape), func(bytes []byte) { copy(elements[float64](bytes), wide) })
	return (*Tensor)(exact).To(dtype)
}

// FromBytes is [FromSlice] for numbers from 0 to 255, such as an image's. No dtype is that narrow, so they become I32.
func FromBytes(data []uint8, shape ...int) *Tensor {
	return (*Tensor)(trace.FromHost(I32, shapeOf("FromBytes", I32, len(data), shape), func(bytes []byte) { convert(elements[int32](bytes), data) }))
}

// shapeOf checks that a shape has n elements. No shape is a vector.
func shapeOf(op string, dtype DType, n int, shape []int) []int {
	if shape == nil {
		return []int{n}
	}
	shape = trace.CheckShape(op, dtype, shape)
	if graph.Len(shape) != n {
		trace.Failf("%s: %d elements for the shape %v, which has %d", op, n, shape, graph.Len(shape))
	}
	return shape
}

// Scalar returns a tensor of rank 0. Like every float that an operation is given, its value can
// change from one compiled call to the next at no cost.
func Scalar[T Element](v T) *Tensor { return FromSlice([]T{v}, []int{}...) }

// ScalarFor returns v as an operand to go with t, as PyTorch treats a Python number: it changes the
// result's dtype only from booleans to I64, or from either to F32. Unlike a [Scalar], it does so even
// if t has rank 0, and it keeps all its digits for an F64.
func ScalarFor[T Element](t *Tensor, v T) *Tensor {
	dtype := t.in("ScalarFor").DType()
	if own := dtypeOf[T](); graph.CategoryOf(own) > graph.CategoryOf(dtype) {
		dtype = own
	} else if t.Rank() > 0 {
		dtype = graph.Wide(dtype) // arithmetic on halves rounds only its result
	}
	return FromSliceAs(dtype, []T{v}, []int{}...)
}

// Full returns a tensor that is v everywhere. It takes no memory until it is used.
func Full(dtype DType, v float64, shape ...int) *Tensor { return full("Full", dtype, v, shape) }

// Zeros returns a tensor of zeros.
func Zeros(dtype DType, shape ...int) *Tensor { return full("Zeros", dtype, 0, shape) }

// Ones returns a tensor of ones.
func Ones(dtype DType, shape ...int) *Tensor { return full("Ones", dtype, 1, shape) }

func full(op string, dtype DType, v float64, shape []int) *Tensor {
	return (*Tensor)(trace.Full(dtype, trace.CheckShape(op, dtype, shape), graph.FloatBits(dtype, v)))
}

// Arange returns the I64 vector 0, 1, ..., n-1.
func Arange(n int) *Tensor { return indices("Arange", n) }

func indices(op string, shape ...int) *Tensor {
	t := graph.Type{Shape: trace.CheckShape(op, I64, shape)}
	r := trace.Begin(op)
	return (*Tensor)(r.Result(r.Emit(graph.Iota, t, graph.Attr{})))
}

// ShapeOnly returns a tensor that has no elements and takes no memory. Whatever uses one is planned
// but not run, and its results are shape-only too. So a model too large for this machine can be traced.
func ShapeOnly(dtype DType, shape ...int) *Tensor {
	return (*Tensor)(trace.ShapeOnly(dtype, trace.CheckShape("ShapeOnly", dtype, shape)))
}

func dtypeOf[T Element]() DType {
	switch any(*new(T)).(type) {
	case bool:
		return Bool
	case int32:
		return I32
	case int, int64:
		return I64
	}
	return F32
}

// elements reinterprets a tensor's memory.
func elements[T Element](bytes []byte) []T {
	return unsafe.Slice((*T)(unsafe.Pointer(unsafe.SliceData(bytes))), len(bytes)/int(unsafe.Sizeof(*new(T))))
}

type number interface {
	uint8 | int | int32 | int64 | float32 | float64
}

func convert[To, From number](to []To, from []From) {
	for i, v := range from {
		to[i] = To(v)
	}
}
