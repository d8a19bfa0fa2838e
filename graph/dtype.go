package graph

import (
	"cmp"
	"math"
	"strconv"

	"github.com/x448/float16"
)

// DType is the type of a tensor's elements. [Promote] combines two.
type DType uint8

// The element types. None is the type of a node that is a tuple or only an effect.
const (
	None DType = iota
	Bool       // one byte, 0 or 1
	I32
	I64
	F16  // IEEE 754 binary16
	BF16 // the upper half of an F32
	F32
	F64
	E4M3 // a float8 with no infinity, up to 448
	E5M2 // a float8 that is the upper half of an F16, up to 57344
	numDTypes
)

// Category ranks booleans below integers below floats, as promotion does.
type Category uint8

const (
	boolean Category = iota + 1
	integer
	float
)

var dtypes = [numDTypes]struct {
	name, stored string // in the text form, and in a safetensors file
	size         int
	category     Category
}{
	None: {name: "none"}, Bool: {"bool", "BOOL", 1, boolean}, I32: {"i32", "I32", 4, integer}, I64: {"i64", "I64", 8, integer},
	F16: {"f16", "F16", 2, float}, BF16: {"bf16", "BF16", 2, float}, F32: {"f32", "F32", 4, float}, F64: {"f64", "F64", 8, float},
	E4M3: {"e4m3", "F8_E4M3", 1, float}, E5M2: {"e5m2", "F8_E5M2", 1, float},
}

// CategoryOf returns d's category, or 0 if it is no tensor's dtype.
func CategoryOf(d DType) Category {
	if d >= numDTypes {
		return 0
	}
	return dtypes[d].category
}

// StoredName returns what a safetensors file calls d.
func StoredName(d DType) string { return dtypes[d].stored }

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
func (d DType) IsFloat() bool { return CategoryOf(d) == float }

// IsHalf reports whether d is F16 or BF16.
func IsHalf(d DType) bool { return d.IsFloat() && d.Size() == 2 }

// IsNarrow reports whether d is a float that is only stored, and computed on as F32.
func IsNarrow(d DType) bool { return d.IsFloat() && d.Size() < 4 }

// Wide returns the dtype in which arithmetic on d is done, before the result is rounded to d.
func Wide(d DType) DType {
	if IsNarrow(d) {
		return F32
	}
	return d
}

// Promote returns the dtype of an operation on two arrays, by PyTorch's rules. Those have none for a
// float8, which gives way to any wider float, since that holds all its values.
func Promote(a, b DType) DType {
	switch order := cmp.Or(cmp.Compare(CategoryOf(a), CategoryOf(b)), cmp.Compare(a.Size(), b.Size())); {
	case order > 0 || a == b:
		return a
	case order < 0:
		return b
	}
	return F32 // two floats of one size
}

// IsInt reports whether d is an integer type. Bool is not one.
func (d DType) IsInt() bool { return CategoryOf(d) == integer }

// Valid reports whether a tensor can hold elements of type d.
func Valid(d DType) bool { return CategoryOf(d) != 0 }

// Bits is one element as it lies in memory, in the low bytes of a little-endian word. Constants and
// run-time numbers travel as Bits, so that they reach a kernel unchanged.
type Bits uint64

// FloatBits converts v to an element of type d, as [Cast] would.
func FloatBits(d DType, v float64) Bits {
	switch {
	case d == F64:
		return Bits(math.Float64bits(v))
	case d.IsFloat():
		return narrowBits(d, float32(v))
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
	case d == F64:
		return Bits(math.Float64bits(float64(v)))
	case d.IsFloat():
		return narrowBits(d, float32(v))
	case d == I32:
		return Bits(uint32(v))
	case d == Bool && v != 0:
		return 1
	}
	return Bits(v)
}

// narrowBits rounds v to nearest even. As in PyTorch, every conversion to a narrow float goes through F32.
func narrowBits(d DType, v float32) Bits {
	bits := math.Float32bits(v)
	switch {
	case d == F32:
		return Bits(bits)
	case IsFloat8(d):
		return float8Bits(d, float64(v))
	case d == F16:
		return Bits(float16.Fromfloat32(v).Bits())
	case v != v:
		return Bits(bits>>16 | 0x40)
	}
	return Bits((bits + 0x7fff + bits>>16&1) >> 16)
}

// Float returns the value of b, an element of type d.
func (b Bits) Float(d DType) float64 {
	switch d {
	case E4M3, E5M2:
		return float8Value(d, b)
	case F16:
		return float64(float16.Frombits(uint16(b)).Float32())
	case BF16:
		return float64(math.Float32frombits(uint32(b) << 16))
	case F32:
		return float64(math.Float32frombits(uint32(b)))
	case F64:
		return math.Float64frombits(uint64(b))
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
		return strconv.FormatFloat(b.Float(d), 'g', -1, 8*Wide(d).Size())
	}
	return strconv.FormatInt(b.Int(d), 10)
}
