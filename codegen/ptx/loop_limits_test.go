package ptx_test

import (
	"slices"
	"testing"

	"github.com/gocompile/gocompile/codegen/ptx"
	"github.com/gocompile/gocompile/graph"
	"github.com/gocompile/gocompile/graph/kernel"
	"github.com/gocompile/gocompile/graph/kernel/kerneltest"
	"github.com/gocompile/gocompile/tensor"
)

func TestSpacesTooLargeToCount(t *testing.T) {
	ptx.LimitIndices(t, 100)
	agree(t, 0, func() tensors {
		x, index := quarters(tensor.F32, 37, 132), indicesBelow(37, 50)
		return tensors{x.T().Contiguous(), x.Sum(0), x.Sum(1), x.IndexAdd(0, index, x.IndexSelect(0, index))}
	})
}

// An operand with no memory is moved by the same code as an address.
func TestOffsetsPast32Bits(t *testing.T) {
	const rows, columns, first, stride = 5, 9, 1 << 33, 1<<31 + 7
	s := kerneltest.New(t, kernel.Loop, rows, columns)
	s.Store(s.Iota(first, []int{stride, -stride}), []int{columns + 1, 1})
	s.Check(simulator(ptx.H100), 0)
}

// heavyLoop is a Loop over [8, 8, 8, 8] that keeps many values live.
type heavyLoop struct {
	dtype                   graph.DType
	op                      graph.Op
	strides                 []int
	inputs, scalars, stores int
	reduced                 int // if not 0, each input is folded too, and the stores come in a second pass
}

func (h heavyLoop) call() kernel.Call {
	k, args := &kernel.Kernel{Reduced: h.reduced}, []kernel.Access{}
	operand := func(strides []int) int {
		k.Operands, args = append(k.Operands, kernel.Operand{DType: h.dtype}), append(args, kernel.Access{Strides: strides})
		return len(args) - 1
	}
	instr := func(op graph.Op, operand int, args ...kernel.Value) kernel.Value {
		k.Body = append(k.Body, kernel.Instr{Op: op, DType: h.dtype, Operand: operand, Args: args})
		return kernel.Value(len(k.Body) - 1)
	}
	var terms []kernel.Value
	for range h.inputs {
		x := instr(graph.Input, operand(h.strides))
		if terms = append(terms, x); h.reduced > 0 {
			terms = append(terms, instr(graph.Sum, 0, x))
		}
	}
	for range h.scalars {
		terms = append(terms, instr(graph.Input, operand(make([]int, len(h.strides)))))
	}
	result := terms[0]
	for _, term := range terms {
		result = instr(graph.Add, 0, result, term)
	}
	for i := range h.stores {
		result = instr(h.op, 0, result, terms[i%len(terms)])
		k.Stores = append(k.Stores, kernel.Store{Operand: operand(h.strides), Value: result})
	}
	return kernel.NewCall(k, slices.Repeat([]int{8}, len(h.strides)), args)
}

// These are at the limits of what the fusion pass makes.
func TestHeavyLoopsDoNotSpill(t *testing.T) {
	dense, rows, columns, still := []int{1}, []int{512, 64, 8, 1}, []int{512, 1, 8, 64}, []int{0}
	for _, h := range []heavyLoop{
		{graph.F32, graph.Div, dense, 12, 22, 12, 0},
		{graph.F64, graph.Div, dense, 2, 300, 1, 0},
		{graph.F64, graph.Pow, rows, 20, 0, 4, 0},
		{graph.F64, graph.Div, rows, 6, 20, 1, 0},
		{graph.F32, graph.Div, rows, 8, 4, 3, 2},
		{graph.F64, graph.Div, rows, 20, 8, 4, 2},
		{graph.F32, graph.Div, columns, 10, 0, 2, 2},
		{graph.F32, graph.Div, dense, 23, 20, 1, 1},
		{graph.F64, graph.Add, still, 1000, 0, 1, 0},
		{graph.F32, graph.Div, still, 100, 0, 100, 0},
	} {
		assemble(t, []ptx.Code{ptx.H100.Bind([]kernel.Call{h.call()}).Grids[0].Code})
	}
}
