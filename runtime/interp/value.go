package interp

import (
	"encoding/binary"
	"iter"

	"github.com/gocompile/gocompile/graph"
)

// value is a tensor, or a tuple of them. A tensor's elements are data, read through a layout, so that
// a broadcast takes no room while it waits for its users. Data is shared, and never changed.
type value struct {
	dtype  graph.DType
	layout graph.Layout
	data   []graph.Bits
	tuple  []value
}

// number is what elements are computed in: float64 for floats, and int64 for integers and booleans.
type number interface{ float64 | int64 }

func dense(t graph.Type, elements []graph.Bits) value {
	return value{dtype: t.DType, layout: graph.RowMajor(t.Shape), data: elements}
}

func filled(t graph.Type, element graph.Bits) value {
	return value{dtype: t.DType, layout: graph.Layout{}.Expand(t.Shape), data: []graph.Bits{element}}
}

// tabulate returns the tensor whose i-th element is element(i).
func tabulate(t graph.Type, element func(i int) graph.Bits) value {
	elements := make([]graph.Bits, t.Len())
	for i := range elements {
		elements[i] = element(i)
	}
	return dense(t, elements)
}

// fromFloats rounds numbers to a tensor of type t.
func fromFloats(t graph.Type, numbers []float64) value {
	return tabulate(t, func(i int) graph.Bits { return graph.FloatBits(t.DType, numbers[i]) })
}

// fromInts wraps numbers to a tensor of type t.
func fromInts(t graph.Type, numbers []int64) value {
	return tabulate(t, func(i int) graph.Bits { return graph.IntBits(t.DType, numbers[i]) })
}

// elements returns v's elements in row-major order. The caller must not change them.
func (v value) elements() []graph.Bits {
	if v.layout.Covers(len(v.data)) {
		return v.data
	}
	elements := make([]graph.Bits, v.layout.Len())
	for i, at := range walk(v.layout) {
		elements[i] = v.data[at]
	}
	return elements
}

// floats returns a copy of v's elements in row-major order.
func (v value) floats() []float64 {
	numbers := make([]float64, v.layout.Len())
	for i, at := range walk(v.layout) {
		numbers[i] = v.data[at].Float(v.dtype)
	}
	return numbers
}

// ints is floats for integers and booleans.
func (v value) ints() []int64 {
	numbers := make([]int64, v.layout.Len())
	for i, at := range walk(v.layout) {
		numbers[i] = v.data[at].Int(v.dtype)
	}
	return numbers
}

// at returns the part of v whose index along axis is i. The axis stays, with size 1.
func (v value) at(axis, i int) value {
	v.layout = v.layout.Narrow(axis, i, 1)
	return v
}

// walk yields each row-major position of l's shape, and the element that l has there.
func walk(l graph.Layout) iter.Seq2[int, int] {
	return func(yield func(i, at int) bool) {
		index, at := make([]int, len(l.Shape)), l.Offset
		for i := range l.Len() {
			if !yield(i, at) {
				return
			}
			for d := len(index) - 1; d >= 0; d-- {
				at += l.Strides[d]
				if index[d]++; index[d] < l.Shape[d] {
					break
				}
				index[d], at = 0, at-l.Shape[d]*l.Strides[d]
			}
		}
	}
}

// row returns the i-th run of width elements.
func row[T number | graph.Bits](elements []T, i, width int) []T {
	return elements[i*width : (i+1)*width]
}

func decode(t graph.Type, memory []byte) value {
	size := t.DType.Size()
	return tabulate(t, func(i int) graph.Bits {
		var word [8]byte
		copy(word[:size], memory[i*size:])
		return graph.Bits(binary.LittleEndian.Uint64(word[:]))
	})
}

func (v value) encode() []byte {
	size := v.dtype.Size()
	memory := make([]byte, 0, v.layout.Len()*size)
	for _, element := range v.elements() {
		var word [8]byte
		binary.LittleEndian.PutUint64(word[:], uint64(element))
		memory = append(memory, word[:size]...)
	}
	return memory
}
