package cpu

import (
	"syscall"
	"testing"

	"github.com/gocompile/gocompile/graph"
	"github.com/gocompile/gocompile/graph/kernel"
	"github.com/gocompile/gocompile/graph/kernel/kerneltest"
)

// farApart adds an operand of bf16 whose memory exists only around the elements that it visits. The
// rest is address space that faults when touched. Each visited element is random.
func farApart(s *kerneltest.Sketch, offset int, strides []int) int {
	size, page := offset+1, syscall.Getpagesize()
	for d, stride := range strides {
		size += stride * (s.Dims[d] - 1)
	}
	mapping, err := syscall.Mmap(-1, 0, 2*size, syscall.PROT_NONE, syscall.MAP_ANON|syscall.MAP_PRIVATE)
	if err != nil {
		s.T.Skip("no address space: ", err)
	}
	s.T.Cleanup(func() { _ = syscall.Munmap(mapping) })
	s.Buffers = append(s.Buffers, kerneltest.Buffer{DType: graph.BF16, Bytes: mapping})
	operand := s.Place(graph.BF16, kernel.Access{Buffer: kernel.BufferID(len(s.Buffers) - 1), Offset: offset, Strides: strides})
	index := make([]int, len(s.Dims))
	s.ForPoints(index, 0, len(index), func() {
		at := s.Offset(operand, index...)
		if err := syscall.Mprotect(mapping[2*at/page*page:2*at+2], syscall.PROT_READ|syscall.PROT_WRITE); err != nil {
			s.T.Fatal(err)
		}
		s.Buffer(operand).Set(at, graph.FloatBits(graph.BF16, s.Rand.NormFloat64()))
	})
	return operand
}

func TestOffsetsPast32Bits(t *testing.T) {
	const far = 1<<31 + 5
	onEachTarget(t, func(t *testing.T, target Target) {
		// Lanes, rows and the rows of a bundle each get to be far apart.
		for _, strides := range [][]int{{far, 12, 1}, {1, far, 3}, {1, 3, far}} {
			s := kerneltest.New(t, kernel.Loop, 3, 3, 3)
			from, into := farApart(s, far, strides), farApart(s, 0, strides)
			s.Kernel.Stores = []kernel.Store{{Operand: into, Value: s.Instr(kernel.Instr{Op: graph.Input, DType: graph.BF16, Operand: from})}}
			newLaunch(t, target, s.Call(), s.Buffers).inOrder()
			index := make([]int, 3)
			s.ForPoints(index, 0, 3, func() {
				if s.Buffer(into).Get(s.Offset(into, index...)) != s.Buffer(from).Get(s.Offset(from, index...)) {
					t.Fatalf("at strides %v, %v was not copied", strides, index)
				}
			})
		}

		s := kerneltest.New(t, kernel.Gather, 1, 2, 3)
		s.Buffer(s.Operand(graph.I32, s.Layout(kernel.IndexDim), false)).Set(0, 2)
		table, out := farApart(s, 0, []int{0, 1, far}), s.Operand(graph.BF16, s.Layout(kernel.IndexDim, kernel.WidthDim), false)
		newLaunch(t, target, s.Call(), s.Buffers).inOrder()
		if s.Buffer(out).Get(1) != s.Buffer(table).Get(2*far+1) {
			t.Error("the last row of the table was not gathered")
		}
	})
}
