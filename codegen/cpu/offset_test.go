package cpu

import (
	"syscall"
	"testing"

	"github.com/gocompile/gocompile/graph"
	"github.com/gocompile/gocompile/graph/kernel"
)

// farApart adds an operand of bf16 whose memory exists only around the elements that it visits. The
// rest is address space that faults when touched. Each visited element is random.
func (s *sketch) farApart(offset int, strides []int) int {
	size, page := offset+1, syscall.Getpagesize()
	for d, stride := range strides {
		size += stride * (s.dims[d] - 1)
	}
	mapping, err := syscall.Mmap(-1, 0, 2*size, syscall.PROT_NONE, syscall.MAP_ANON|syscall.MAP_PRIVATE)
	if err != nil {
		s.t.Skip("no address space: ", err)
	}
	s.t.Cleanup(func() { _ = syscall.Munmap(mapping) })
	s.buffers = append(s.buffers, buffer{graph.BF16, mapping})
	operand := s.place(graph.BF16, kernel.Access{Buffer: kernel.BufferID(len(s.buffers) - 1), Offset: offset, Strides: strides})
	index := make([]int, len(s.dims))
	s.forPoints(index, 0, len(index), func() {
		at := s.offset(operand, index...)
		if err := syscall.Mprotect(mapping[2*at/page*page:2*at+2], syscall.PROT_READ|syscall.PROT_WRITE); err != nil {
			s.t.Fatal(err)
		}
		s.buffer(operand).set(at, graph.FloatBits(graph.BF16, s.rng.NormFloat64()))
	})
	return operand
}

func TestOffsetsPast32Bits(t *testing.T) {
	const far = 1<<31 + 5
	onEachTarget(t, func(t *testing.T, target Target) {
		// Lanes, rows and the rows of a bundle each get to be far apart.
		for _, strides := range [][]int{{far, 12, 1}, {1, far, 3}, {1, 3, far}} {
			s := newSketch(t, kernel.Loop, 3, 3, 3)
			from, into := s.farApart(far, strides), s.farApart(0, strides)
			s.k.Stores = []kernel.Store{{Operand: into, Value: s.instr(kernel.Instr{Op: graph.Input, DType: graph.BF16, Operand: from})}}
			newLaunch(t, target, s.call(), s.buffers).inOrder()
			index := make([]int, 3)
			s.forPoints(index, 0, 3, func() {
				if s.buffer(into).get(s.offset(into, index...)) != s.buffer(from).get(s.offset(from, index...)) {
					t.Fatalf("at strides %v, %v was not copied", strides, index)
				}
			})
		}

		s := newSketch(t, kernel.Gather, 1, 2, 3)
		s.buffer(s.operand(graph.I32, s.layout(kernel.IndexDim), false)).set(0, 2)
		table, out := s.farApart(0, []int{0, 1, far}), s.operand(graph.BF16, s.layout(kernel.IndexDim, kernel.WidthDim), false)
		newLaunch(t, target, s.call(), s.buffers).inOrder()
		if s.buffer(out).get(1) != s.buffer(table).get(2*far+1) {
			t.Error("the last row of the table was not gathered")
		}
	})
}
