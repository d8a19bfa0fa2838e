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
	s := takeStack(args)
	s.call(f, args)
	s.release()
}

// Caller makes a series of calls on one stack. Taking a stack and releasing it each wait for the core's pending
// stores, which would otherwise overlap with the next call.
type Caller struct {
	args  Args
	stack *stack
}

// Call is [Function.Call]. The last of a series must be followed by [Caller.Release].
func (c *Caller) Call(f Function, args ...int) {
	for i, arg := range args {
		c.args[i] = uintptr(arg)
	}
	if c.stack == nil {
		c.stack = takeStack(&c.args)
	}
	c.stack.call(f, &c.args)
}

// Release ends a series of calls.
func (c *Caller) Release() {
	c.stack.release()
	c.stack = nil
}

func callForeign(f Function, args *Args) { purego.SyscallN(uintptr(f), args[:]...) }
