// Package approx decides whether two computations of one tensor agree, up to rounding.
//
// Two things excuse a difference: a fixed [Tolerance], and [Noise], which is measured. The second is
// for computations that magnify rounding errors, where no fixed tolerance is both safe and sharp.
package approx

import (
	"encoding/binary"
	"fmt"
	"math"

	"github.com/gocompile/gocompile/graph"
)

// Array is a tensor's value on the host: little-endian elements in row-major order.
type Array struct {
	graph.Type
	Data []byte
}

// Scalar returns an array of rank 0.
func Scalar(dtype graph.DType, element graph.Bits) Array {
	a := Array{graph.Type{DType: dtype}, make([]byte, dtype.Size())}
	a.set(0, element)
	return a
}

// At returns the i-th element.
func (a Array) At(i int) graph.Bits {
	size := a.DType.Size()
	if size == 4 {
		return graph.Bits(binary.LittleEndian.Uint32(a.Data[4*i:]))
	}
	var word [8]byte
	copy(word[:size], a.Data[i*size:])
	return graph.Bits(binary.LittleEndian.Uint64(word[:]))
}

func (a Array) set(i int, element graph.Bits) {
	var word [8]byte
	binary.LittleEndian.PutUint64(word[:], uint64(element))
	copy(a.Data[i*a.DType.Size():], word[:a.DType.Size()])
}

func (a Array) float(i int) float64 { return a.At(i).Float(a.DType) }

// Index returns the position of the i-th element, one number for each dimension.
func (a Array) Index(i int) []int {
	index := make([]int, a.Rank())
	for d := a.Rank() - 1; d >= 0; d-- {
		index[d], i = i%a.Shape[d], i/a.Shape[d]
	}
	return index
}

// HasNaN reports whether any element is NaN.
func (a Array) HasNaN() bool {
	if !a.DType.IsFloat() {
		return false
	}
	for i := range a.Len() {
		if math.IsNaN(a.float(i)) {
			return true
		}
	}
	return false
}

// typical returns the root mean square of the finite elements.
func (a Array) typical() float64 {
	sum, count := 0.0, 0
	for i := range a.Len() {
		if v := a.float(i); isFinite(v) {
			sum, count = sum+v*v, count+1
		}
	}
	return math.Sqrt(sum / float64(max(count, 1)))
}

// TypeText spells a type as tensors print it, such as "f32[2 3]".
func TypeText(t graph.Type) string { return fmt.Sprintf("%s%v", t.DType, t.Shape) }

func isFinite(v float64) bool { return v-v == 0 }
