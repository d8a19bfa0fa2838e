package ptx

import (
	"github.com/gocompile/gocompile/codegen"
	"github.com/gocompile/gocompile/codegen/ptx/tma"
	"github.com/gocompile/gocompile/graph/kernel"
)

// TableAlignment is what a table's address must be a multiple of, in bytes.
const TableAlignment = tma.MapBytes

// mapWords is the length of a tensor map in a table.
const mapWords = tma.MapBytes / 8

// Table is a grid's arguments. The runtime fills in the words that depend on where buffers lie.
type Table struct {
	Words    []int64
	Pointers []Pointer
	Maps     []Map
}

// Location is a byte of a buffer.
type Location struct {
	Buffer kernel.BufferID
	Offset int
}

// Pointer is a word that holds a location's address.
type Pointer struct {
	Word int
	Location
}

// Map is the first of the words that hold a tensor map, whose base is a location.
type Map struct {
	Word int
	Location
	tma.Map
}

// locationOf returns where a call's operand starts.
func locationOf(c kernel.Call, operand int) Location {
	return Location{c.Args[operand].Buffer, c.Args[operand].Offset * c.Kernel.Operands[operand].DType.Size()}
}

// A binder puts things in a table in the order in which its generator's [reader] takes them.

func (t *Table) putInts(numbers ...int) {
	for _, n := range numbers {
		t.Words = append(t.Words, int64(n))
	}
}

func (t *Table) putPointer(at Location) {
	t.Pointers = append(t.Pointers, Pointer{len(t.Words), at})
	t.putInts(0)
}

func (t *Table) putMap(base Location, m tma.Map) {
	word := ceilDiv(len(t.Words), mapWords) * mapWords
	t.Maps = append(t.Maps, Map{word, base, m})
	t.Words = append(t.Words, make([]int64, word+mapWords-len(t.Words))...)
}

// putCall puts a call's sizes, and then each operand's start and those strides that its steps leave open.
// All calls of one kernel take as many words.
func (t *Table) putCall(c kernel.Call) {
	t.putInts(c.Dims...)
	for i, arg := range c.Args {
		if arg.Buffer == kernel.NoBuffer {
			t.putInts(arg.Offset)
		} else {
			t.putPointer(locationOf(c, i))
		}
		for d, step := range c.Kernel.Operands[i].Steps {
			if step == kernel.Any {
				t.putInts(arg.Strides[d])
			}
		}
	}
}

// reader takes words from a table in order, and emits their loads where it is called. A copy reads the
// same words again, which spares the registers that would hold them meanwhile.
type reader struct {
	start codegen.Value // an address
	word  int
}

func (r *reader) int() codegen.Value {
	r.word++
	return r.start.In(codegen.Global, codegen.I64).Skip(r.word - 1).Load()
}

func (r *reader) int32() codegen.Value { return r.int().Convert(codegen.I32) }
func (r *reader) bool() codegen.Value  { return r.int32().Convert(codegen.Bool) }

func (r *reader) pointer(e codegen.Elem) codegen.Value { return r.int().In(codegen.Global, e) }

func (r *reader) tensorMap() tensorMap {
	r.word = (ceilDiv(r.word, mapWords) + 1) * mapWords
	return tensorMap{r.start.Plus(8 * (r.word - mapWords))}
}

// call returns the sizes of a call of k, and its body with no index fixed.
func (r *reader) call(k *kernel.Kernel) (dims []codegen.Value, body *codegen.Body) {
	f := r.start.Func()
	for range k.Rank {
		dims = append(dims, r.int())
	}
	operands := make([]codegen.Operand, len(k.Operands))
	for i, o := range k.Operands {
		if operands[i] = r.operand(o); k.InMemory(i) {
			operands[i].Start = operands[i].Start.In(codegen.Global, codegen.ElemOf(o.DType))
		}
	}
	return dims, codegen.NewBody(f, k, operands)
}

// operand returns one of a call's, with its start as an i64.
func (r *reader) operand(o kernel.Operand) codegen.Operand {
	operand := codegen.Operand{Start: r.int(), Steps: o.Steps}
	for _, step := range o.Steps {
		stride := r.start.Func().Int(int(step))
		if step == kernel.Any {
			stride = r.int()
		}
		operand.Strides = append(operand.Strides, stride)
	}
	return operand
}

// operandWords returns the words that operands take in a call.
func operandWords(operands []kernel.Operand) int {
	words := len(operands)
	for _, o := range operands {
		for _, step := range o.Steps {
			words += flag(step == kernel.Any)
		}
	}
	return words
}
