package codegen

import (
	"fmt"
	"math"
	"strconv"
	"strings"

	"github.com/llir/llvm/ir/types"
	"github.com/llir/llvm/ir/value"

	"github.com/gocompile/gocompile/graph"
)

// Elem is the type of one lane.
type Elem uint8

// The types of lanes. A Bool is one bit in a register and one byte in memory. The narrow floats
// are i16 or i8 to LLVM: they can be moved, selected and converted, but have no arithmetic.
const (
	Void Elem = iota
	Bool
	I8
	I16
	I32
	I64
	F16
	BF16
	F32
	F64
	E4M3
	E5M2
)

var elems = [...]struct {
	llvm  types.Type
	name  string // as the names of intrinsics spell it
	size  int
	dtype graph.DType // that it holds, if any
}{
	Void: {types.Void, "void", 0, graph.None},
	Bool: {types.I1, "i1", 1, graph.Bool},
	I8:   {types.I8, "i8", 1, graph.None},
	I16:  {types.I16, "i16", 2, graph.None},
	I32:  {types.I32, "i32", 4, graph.I32},
	I64:  {types.I64, "i64", 8, graph.I64},
	F16:  {types.I16, "i16", 2, graph.F16},
	BF16: {types.I16, "i16", 2, graph.BF16},
	F32:  {types.Float, "f32", 4, graph.F32},
	F64:  {types.Double, "f64", 8, graph.F64},
	E4M3: {types.I8, "i8", 1, graph.E4M3},
	E5M2: {types.I8, "i8", 1, graph.E5M2},
}

// ElemOf returns the lane type that holds elements of type d.
func ElemOf(d graph.DType) (e Elem) {
	for elems[e].dtype != d {
		e++
	}
	return e
}

// Size returns the bytes that one lane takes in memory.
func (e Elem) Size() int { return elems[e].size }

// IsFloat reports whether e is a floating-point type that has arithmetic.
func (e Elem) IsFloat() bool { return e == F32 || e == F64 }

// IsNarrow reports whether e is a floating-point type that has none.
func (e Elem) IsNarrow() bool { return graph.IsNarrow(elems[e].dtype) }

// IsHalf reports whether e is F16 or BF16.
func (e Elem) IsHalf() bool { return graph.IsHalf(elems[e].dtype) }

// IsFloat8 reports whether e is E4M3 or E5M2.
func (e Elem) IsFloat8() bool { return graph.IsFloat8(elems[e].dtype) }

// stored returns the type that e has in memory.
func (e Elem) stored() Elem {
	if e == Bool {
		return I8
	}
	return e
}

// Type is a scalar, a vector, or a pointer to scalars. The zero Type is void.
type Type struct {
	Elem    Elem
	Lanes   int // 1 for a scalar
	Pointer bool
}

// Scalar returns the type of one e.
func (e Elem) Scalar() Type { return Type{Elem: e, Lanes: 1} }

// Vector returns the type of a vector of e. One lane makes a scalar.
func (e Elem) Vector(lanes int) Type { return Type{Elem: e, Lanes: lanes} }

// Pointer returns the type of a pointer to e.
func (e Elem) Pointer() Type { return Type{Elem: e, Lanes: 1, Pointer: true} }

func (t Type) llvm() types.Type {
	lane := elems[t.Elem].llvm
	if t.Pointer {
		lane = types.NewPointer(elems[t.Elem.stored()].llvm)
	}
	if t.Lanes > 1 {
		return types.NewVector(uint64(t.Lanes), lane)
	}
	return lane
}

// String spells t as the names of intrinsics do, such as "v8f32".
func (t Type) String() string {
	name := elems[t.Elem].name
	if t.Pointer {
		name = "p0" + elems[t.Elem.stored()].name
	}
	if t.Lanes > 1 {
		return "v" + strconv.Itoa(t.Lanes) + name
	}
	return name
}

// Value is an SSA value. Its methods emit instructions at the current end of its function. Where
// an operation mixes scalars and vectors, the scalars are broadcast.
type Value struct {
	Type
	f  *Func
	ir value.Value
}

// Valid reports whether x is a value at all. As a mask, the zero Value selects every lane.
func (x Value) Valid() bool { return x.ir != nil }

// Func returns the function that x belongs to.
func (x Value) Func() *Func { return x.f }

// literal is a constant, given by the bits of each lane or of all of them. It stands in for llir's
// constants, which lose the payload of a NaN and round through big.Float.
type literal struct {
	typ  Type
	bits []uint64
}

func (l *literal) Type() types.Type { return l.typ.llvm() }
func (l *literal) String() string   { return l.Type().String() + " " + l.Ident() }

func (l *literal) Ident() string {
	if l.typ.Lanes == 1 {
		return spell(l.typ.Elem, l.bits[0])
	}
	if len(l.bits) == 1 && l.bits[0] == 0 {
		return "zeroinitializer"
	}
	prefix := elems[l.typ.Elem].llvm.String() + " "
	lanes := make([]string, l.typ.Lanes)
	for i := range lanes {
		if i < len(l.bits) {
			lanes[i] = prefix + spell(l.typ.Elem, l.bits[i])
		} else {
			lanes[i] = lanes[0]
		}
	}
	return "<" + strings.Join(lanes, ", ") + ">"
}

// spell writes one lane. LLVM spells an f32 as the bits of the equal f64.
func spell(e Elem, bits uint64) string {
	switch e {
	case Bool:
		return strconv.FormatBool(bits != 0)
	case F32:
		if x := math.Float32frombits(uint32(bits)); x == x {
			return spell(F64, math.Float64bits(float64(x)))
		}
		return spell(F64, bits>>31<<63|0x7ff<<52|bits&(1<<23-1)<<29)
	case F64:
		return fmt.Sprintf("0x%016X", bits)
	}
	return strconv.FormatInt(signExtend(e, bits), 10)
}

func signExtend(e Elem, bits uint64) int64 {
	unused := 64 - 8*e.Size()
	return int64(bits) << unused >> unused
}

// FromBits returns the constant of type t that has the given bits in every lane.
func (f *Func) FromBits(t Type, bits uint64) Value {
	return Value{t, f, &literal{t, []uint64{bits}}}
}

// Const returns the constant of type t that is nearest to x in every lane.
func (f *Func) Const(t Type, x float64) Value {
	if d := elems[t.Elem].dtype; d.IsFloat() {
		return f.FromBits(t, uint64(graph.FloatBits(d, x)))
	}
	return f.FromBits(t, uint64(int64(x)))
}

// Int returns n as an i64, the type of every index, size and stride.
func (f *Func) Int(n int) Value { return f.FromBits(I64.Scalar(), uint64(n)) }

// Ints returns a constant vector of integers.
func (f *Func) Ints(e Elem, lanes []int) Value {
	l := &literal{e.Vector(len(lanes)), make([]uint64, len(lanes))}
	for i, n := range lanes {
		l.bits[i] = uint64(n)
	}
	return Value{l.typ, f, l}
}

// Const returns the constant c in x's type.
func (x Value) Const(c float64) Value { return x.f.Const(x.Type, c) }

// Known returns the value of an integer or boolean constant whose lanes are all alike.
func (x Value) Known() (n int64, ok bool) {
	l, ok := x.ir.(*literal)
	if !ok || len(l.bits) > 1 || x.Elem.IsFloat() || x.Elem.IsNarrow() {
		return 0, false
	}
	return signExtend(x.Elem, l.bits[0]), true
}

// is reports whether x is the integer constant n.
func (x Value) is(n int64) bool {
	known, ok := x.Known()
	return ok && known == n
}
