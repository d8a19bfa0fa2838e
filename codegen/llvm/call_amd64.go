package llvm

import (
	"os"
	"sync/atomic"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Go treats an ordinary foreign call as a system call: its monitor thread keeps waking to hand the
// caller's processor to yet another thread. With every core in a kernel, those wake-ups take up to a
// fifth of the time. So generated code is entered like Go assembly instead, on a stack of its own.

const (
	stackSize = 1 << 20
	stackBits = 10
)

// stack is mapped on first use, above a guard page, and never unmapped.
type stack struct {
	busy atomic.Bool
	top  uintptr
	_    [112]byte // keeps stacks in different cache lines
}

var stacks [1 << stackBits]stack

// takeStack returns a free stack, or nil if none is to be had. Each caller has its own args,
// so starting the search from their address finds it the same stack each time, without contention.
func takeStack(args *Args) *stack {
	const goldenRatio = 0x9e3779b97f4a7c15
	first := int(uintptr(unsafe.Pointer(args)) * goldenRatio >> (64 - stackBits))
	for i := range len(stacks) {
		if s := &stacks[(first+i)%len(stacks)]; s.busy.CompareAndSwap(false, true) {
			if s.top == 0 {
				s.top = mapStack()
			}
			return s
		}
	}
	return nil
}

func (s *stack) call(f Function, args *Args) {
	if s == nil || s.top == 0 {
		callForeign(f, args)
	} else {
		callOnStack(f, args, s.top)
	}
}

func (s *stack) release() {
	if s != nil {
		s.busy.Store(false)
	}
}

// mapStack returns the top of a new stack, or 0.
func mapStack() uintptr {
	memory, err := unix.Mmap(-1, 0, stackSize, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_ANON|unix.MAP_PRIVATE)
	if err != nil {
		return 0
	}
	if unix.Mprotect(memory[:os.Getpagesize()], unix.PROT_NONE) != nil {
		_ = unix.Munmap(memory)
		return 0
	}
	return uintptr(unsafe.Pointer(&memory[0])) + stackSize
}

//go:noescape
func callOnStack(f Function, args *Args, top uintptr)
