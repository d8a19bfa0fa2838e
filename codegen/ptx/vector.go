package ptx

import (
	"fmt"
	"slices"
	"strings"

	"github.com/gocompile/gocompile/codegen"
)

// This file moves consecutive elements between global memory and scalars, in accesses of up to 16 bytes.
// An address is an i64, and a multiple of the size of the access.

// loadVector returns a power of two of elements.
func loadVector(address codegen.Value, e codegen.Elem, lanes int) (elements []codegen.Value) {
	if most := Alignment / e.Size(); lanes > most {
		return append(loadVector(address, e, most), loadVector(address.Plus(Alignment), e, lanes-most)...)
	}
	if lanes == 1 {
		return []codegen.Value{address.In(codegen.Global, e).Load()}
	}
	word, words := carrier(e, lanes)
	text := fmt.Sprintf("ld.global%s, [$%d];", vectorOperand(word, 0, words), words)
	load := codegen.Asm{Text: text, Results: slices.Repeat([]codegen.Elem{word}, words), Args: []codegen.Value{address}}
	for _, x := range address.Func().Asm(load) {
		for i := range lanes / words {
			elements = append(elements, unpack(x, e, i))
		}
	}
	return elements
}

// storeVector writes a power of two of elements.
func storeVector(address codegen.Value, elements []codegen.Value) {
	e := elements[0].Elem
	switch most := Alignment / e.Size(); {
	case len(elements) > most:
		storeVector(address, elements[:most])
		storeVector(address.Plus(Alignment), elements[most:])
	case len(elements) == 1:
		address.In(codegen.Global, e).Store(elements[0])
	default:
		word, words := carrier(e, len(elements))
		args := []codegen.Value{address}
		for part := range slices.Chunk(elements, len(elements)/words) {
			args = append(args, pack(word, part...))
		}
		shape, list, _ := strings.Cut(vectorOperand(word, 1, words), " ")
		do(address.Func(), fmt.Sprintf("st.global%s [$0], %s;", shape, list), args...)
	}
}

// carrier returns the type and the number of the registers that hold a vector.
func carrier(e codegen.Elem, lanes int) (word codegen.Elem, words int) {
	switch bytes := lanes * e.Size(); {
	case e.Size() >= 4:
		return e, lanes
	case bytes == 2:
		return codegen.I16, 1
	default:
		return codegen.I32, bytes / 4
	}
}

// vectorOperand spells an access's type and registers, such as ".v2.b32 {$0, $1}".
func vectorOperand(word codegen.Elem, first, count int) string {
	if count == 1 {
		return fmt.Sprintf(".b%d $%d", 8*word.Size(), first)
	}
	return fmt.Sprintf(".v%d.b%d %s", count, 8*word.Size(), registers(first, count))
}

// narrowBits returns the integer type of an element of one or two bytes.
func narrowBits(e codegen.Elem) codegen.Elem {
	if e.Size() == 1 {
		return codegen.I8
	}
	return codegen.I16
}

// unpack returns element i of a register.
func unpack(word codegen.Value, e codegen.Elem, i int) codegen.Value {
	if word.Elem == e {
		return word
	}
	bits := word.Shr(word.Const(float64(8 * e.Size() * i))).Convert(narrowBits(e))
	if e == codegen.Bool {
		return bits.Convert(e)
	}
	return bits.Bitcast(e)
}

// pack returns the register that holds the elements.
func pack(word codegen.Elem, elements ...codegen.Value) codegen.Value {
	if elements[0].Elem == word {
		return elements[0]
	}
	packed := elements[0].Func().Const(word.Scalar(), 0)
	for i, x := range elements {
		width := 8 * x.Elem.Size()
		if x.Elem != codegen.Bool {
			x = x.Bitcast(narrowBits(x.Elem))
		}
		bits := x.Convert(word).And(packed.Const(float64(int(1)<<width - 1)))
		packed = packed.Or(bits.Shl(packed.Const(float64(width * i))))
	}
	return packed
}
