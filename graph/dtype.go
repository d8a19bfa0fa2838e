package graph

import (
	"math"
	"strconv"
)

// DType is the type of a tensor's elements. The types are listed in promotion order.
type DType uint8

// The element types. None is the type of a node that is a tuple or only an effect.
const (
	None DType = iota
	Bool       // one byte, 0 or 1
	I32
	I64
	F32
	numDTypes
)

var dtypes = [numDTypes]struct {
	name string
	size int
}{None: {"none", 0}, Bool: {"bool", 1}, I32: {"i32", 4}, I64: {"i64", 8}, F32: {"f32", 4}}

// String returns the type's short name, such as "f32".
func (d DType) String() string {
	if d >= numDTypes {
		return "dtype(" + strconv.Itoa(int(d)) + ")"
	}
	return dtypes[d].name
}

// Size returns the bytes that one element takes.
func (d DType) Size() int { return dtypes[d].size }

// IsFloat reports whether d is a floating-point type.
func (d DType) IsFloat() bool { return d == F32 }

// IsInt reports whether d is an integer type. Bool is not one.
func (d DType) IsInt() bool { return d == I32 || d == I64 }

// Valid reports whether a tensor can hold elements of type d.
func Valid(d DType) bool { return d > None && d < numDTypes }

// Bits is one element as it lies in memory, in the low bytes of a little-endian word. Constants and
// run-time numbers travel as Bits, so that they reach a kernel unchanged.
type Bits uint64

// FloatBits converts v to an element of type d, as [Cast] would.
func FloatBits(d DType, v float64) Bits {
	switch {
	case d == F32:
		return Bits(math.Float32bits(float32(v)))
	case d == Bool && v != 0:
		return 1
	case v != v:
		return 0
	case d == I32:
		return IntBits(d, int64(max(math.MinInt32, min(math.MaxInt32, v))))
	case v >= math.MaxInt64:
		return math.MaxInt64
	}
	return IntBits(d, int64(max(math.MinInt64, v)))
}

// IntBits converts v to an element of type d, as [Cast] would.
func IntBits(d DType, v int64) Bits {
	switch {
	case d == F32:
		return Bits(math.Float32bits(float32(v)))
	case d == I32:
		return Bits(uint32(v))
	case d == Bool && v != 0:
		return 1
	}
	return Bits(v)
}

// Float returns the value of b, an element of type d.
func (b Bits) Float(d DType) float64 {
	if d == F32 {
		return float64(math.Float32frombits(uint32(b)))
	}
	return float64(b.Int(d))
}

// Int returns the value of b, an element of the integer or boolean type d.
func (b Bits) Int(d DType) int64 {
	if d == I32 {
		return int64(int32(b))
	}
	return int64(b)
}

// Format spells b, an element of type d, in the fewest digits that identify it.
func (b Bits) Format(d DType) string {
	if d.IsFloat() {
		return strconv.FormatFloat(b.Float(d), 'g', -1, 32)
	}
	return strconv.FormatInt(b.Int(d), 10)
}
