package cpu

import (
	"unsafe"

	"github.com/gocompile/gocompile/codegen/llvm"
)

// Tasks is a range of the tasks of one phase of a call. Phases run in order, and within one the tasks
// may run in any order, in any ranges and on any threads, with the same result bit for bit.
type Tasks struct {
	Code   []llvm.Function // the kernel's routines
	Driver Driver          // the binding's
	Block  []int64         // the binding's, with its addresses filled in; not on a goroutine's stack

	Phase, Begin, End  int
	Workspace, Scratch uintptr
}

// Worker performs tasks for one thread at a time. Generated code reads it, so it must be on the heap.
type Worker struct {
	caller      llvm.Caller
	product     *gemmRun
	convolution *convRun
}

// Perform performs the tasks.
func (w *Worker) Perform(t Tasks) {
	if t.Driver == nil {
		w.caller.Call(t.Code[0], addressOf(unsafe.SliceData(t.Block)), t.Phase, t.Begin, t.End, int(t.Workspace), int(t.Scratch))
	} else {
		t.Driver.perform(w, t)
	}
	w.caller.Release()
}

// addressOf returns the address of something on the heap, which does not move.
func addressOf[T any](p *T) int { return int(uintptr(unsafe.Pointer(p))) }

// loadWord returns the i64 at an address in an operand, which the run keeps alive. A small operand is on Go's
// heap, where a build with -race would refuse an address that no pointer led to.
//
//go:nocheckptr
func loadWord(address int) int { return int(*(*int64)(unsafe.Add(nil, address))) }
