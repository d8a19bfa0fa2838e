// Package kerneltest builds calls of kernels for the tests of the code generators, and works out in plain Go
// what each must leave in its buffers. Every back end runs its corpus: see [RunCorpus]. Only tests import it.
package kerneltest

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/gocompile/gocompile/graph"
	"github.com/gocompile/gocompile/graph/kernel"
)

// Sketch builds a call, with a buffer for each operand. Its BufferIDs are positions in Buffers.
type Sketch struct {
	T       testing.TB
	Rand    *rand.Rand
	Kernel  *kernel.Kernel
	Dims    []int
	Args    []kernel.Access
	Buffers []Buffer

	A, B    kernel.Value // a product's factors
	Padding int          // the elements that a product's lines are a multiple of: see Strides
}

// New returns an empty kernel over dims.
func New(t testing.TB, kind kernel.Kind, dims ...int) *Sketch {
	return &Sketch{T: t, Rand: Seeded(), Kernel: &kernel.Kernel{Kind: kind}, Dims: dims, Padding: 1}
}

// Seeded returns the same numbers every time.
func Seeded() *rand.Rand { return rand.New(rand.NewPCG(1, 2)) }

// Layout returns the strides of an operand that is dense in the given dimensions, outermost first,
// and does not move along the others.
func (s *Sketch) Layout(order ...int) []int {
	strides, stride := make([]int, len(s.Dims)), 1
	for _, d := range slices.Backward(order) {
		strides[d] = stride
		stride *= s.Dims[d]
	}
	return strides
}

// Operand adds an operand in a buffer of its own that is just large enough, and is random or poisoned.
func (s *Sketch) Operand(dtype graph.DType, strides []int, random bool) int {
	return s.operandFrom(0, dtype, strides, random)
}

// operandFrom is Operand, in a buffer that begins with some elements to spare.
func (s *Sketch) operandFrom(offset int, dtype graph.DType, strides []int, random bool) int {
	size := offset + 1
	for d, stride := range strides {
		offset += max(0, -stride) * (s.Dims[d] - 1)
		size += max(stride, -stride) * (s.Dims[d] - 1)
	}
	if random {
		s.Buffers = append(s.Buffers, randomBuffer(s.T, s.Rand, dtype, size))
	} else {
		s.Buffers = append(s.Buffers, NewBuffer(s.T, dtype, size))
	}
	return s.Place(dtype, kernel.Access{Buffer: kernel.BufferID(len(s.Buffers) - 1), Offset: offset, Strides: strides})
}

// Place adds an operand in a buffer that is there already, or in none.
func (s *Sketch) Place(dtype graph.DType, at kernel.Access) int {
	s.Kernel.Operands = append(s.Kernel.Operands, kernel.Operand{DType: dtype})
	s.Args = append(s.Args, at)
	return len(s.Args) - 1
}

// Instr appends an instruction.
func (s *Sketch) Instr(in kernel.Instr) kernel.Value {
	s.Kernel.Body = append(s.Kernel.Body, in)
	return kernel.Value(len(s.Kernel.Body) - 1)
}

// Load reads a new operand of random elements.
func (s *Sketch) Load(dtype graph.DType, strides []int) kernel.Value {
	return s.Instr(kernel.Instr{Op: graph.Input, DType: dtype, Operand: s.Operand(dtype, strides, true)})
}

// Iota returns the offsets of a new operand.
func (s *Sketch) Iota(offset int, strides []int) kernel.Value {
	operand := s.Place(graph.I64, kernel.Access{Buffer: kernel.NoBuffer, Offset: offset, Strides: strides})
	return s.Instr(kernel.Instr{Op: graph.Iota, DType: graph.I64, Operand: operand})
}

// Constant rounds x to dtype.
func (s *Sketch) Constant(dtype graph.DType, x float64) kernel.Value {
	return s.Instr(kernel.Instr{Op: graph.Const, DType: dtype, Bits: graph.FloatBits(dtype, x)})
}

// Op applies an elementwise operation or a reduction.
func (s *Sketch) Op(op graph.Op, args ...kernel.Value) kernel.Value {
	dtype := s.Kernel.Body[args[len(args)-1]].DType
	if op == graph.Eq || op == graph.Lt || op == graph.Le {
		dtype = graph.Bool
	}
	return s.Instr(kernel.Instr{Op: op, DType: dtype, Args: args})
}

// Cast converts v, unless it has that dtype.
func (s *Sketch) Cast(dtype graph.DType, v kernel.Value) kernel.Value {
	if s.Kernel.Body[v].DType == dtype {
		return v
	}
	return s.Instr(kernel.Instr{Op: graph.Cast, DType: dtype, Args: []kernel.Value{v}})
}

// Store writes v to a new operand, and returns its buffer.
func (s *Sketch) Store(v kernel.Value, strides []int) Buffer {
	operand := s.Operand(s.Kernel.Body[v].DType, strides, false)
	s.Kernel.Stores = append(s.Kernel.Stores, kernel.Store{Operand: operand, Value: v})
	return s.Buffer(operand)
}

// StoreOver writes v over the elements that the instruction input loads.
func (s *Sketch) StoreOver(input, v kernel.Value) {
	in := s.Kernel.Body[input]
	s.Kernel.Stores = append(s.Kernel.Stores, kernel.Store{Operand: s.Place(in.DType, s.Args[in.Operand]), Value: v})
}

// Buffer returns an operand's.
func (s *Sketch) Buffer(operand int) Buffer { return s.Buffers[s.Args[operand].Buffer] }

// Input returns the buffer that the instruction v loads from.
func (s *Sketch) Input(v kernel.Value) Buffer { return s.Buffer(s.Kernel.Body[v].Operand) }

// Call returns what has been built.
func (s *Sketch) Call() kernel.Call { return kernel.NewCall(s.Kernel, s.Dims, s.Args) }

// Offset returns the element that an operand has reached at index, which may lack its last entries.
func (s *Sketch) Offset(operand int, index ...int) int {
	offset := s.Args[operand].Offset
	for d, i := range index {
		offset += i * s.Args[operand].Strides[d]
	}
	return offset
}

// ForPoints sets index[first:end] to each of its values, in row-major order.
func (s *Sketch) ForPoints(index []int, first, end int, visit func()) {
	if first == end {
		visit()
		return
	}
	for index[first] = 0; index[first] < s.Dims[first]; index[first]++ {
		s.ForPoints(index, first+1, end, visit)
	}
	index[first] = 0
}

// Fill sets each element that the instruction v loads.
func (s *Sketch) Fill(v kernel.Value, with func(index []int) float64) {
	operand, index := s.Kernel.Body[v].Operand, make([]int, len(s.Dims))
	walk := Sketch{Dims: slices.Clone(s.Dims)}
	for d, stride := range s.Args[operand].Strides {
		if stride == 0 {
			walk.Dims[d] = 1
		}
	}
	walk.ForPoints(index, 0, len(index), func() { s.Buffer(operand).SetFloat(s.Offset(operand, index...), with(index)) })
}
