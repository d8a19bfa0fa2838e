//go:build !amd64

package llvm

// stack stands for the system's own, on which every call is an ordinary foreign one.
type stack struct{}

func takeStack(*Args) *stack { return nil }

func (*stack) call(f Function, args *Args) { callForeign(f, args) }

func (*stack) release() {}
