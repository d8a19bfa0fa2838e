package llvm

import "github.com/ebitengine/purego"

// Function is the address of linked code. It stays valid for the life of the process.
type Function uintptr

// Args are the six integer or pointer arguments of a call. They keep no Go memory alive, and must
// not point into a goroutine's stack, which can move.
type Args [6]uintptr

// Call calls f, which must not block or call back into Go. The goroutine may not be preemptible
// meanwhile, so a long call holds up the collector. The arguments escape to the heap; a caller that
// reuses them allocates nothing.
func (f Function) Call(args *Args) {
	if !callDirectly(f, args) {
		purego.SyscallN(uintptr(f), args[:]...)
	}
}
