package llvm

import "github.com/ebitengine/purego"

// LLVM ends the process when a fatal error's handler returns, and after an error diagnostic it goes
// on to emit wrong code. So both handlers panic instead, which unwinds past LLVM's frames without
// running their destructors. The objects that LLVM was working on must then be leaked, not disposed.

// abort is the panic that leaves LLVM.
type abort string

func (a abort) Error() string { return string(a) }

// recoverAbort, when deferred, turns an abort into *err.
func recoverAbort(err *error) {
	switch cause := recover().(type) {
	case nil:
	case abort:
		*err = cause
	default:
		panic(cause)
	}
}

func catchFatalErrors(c *api) {
	c.installFatalErrorHandler(purego.NewCallback(func(reason *byte) { panic(abort(goString(reason))) }))
}

// newDiagnosticHandler returns a C function for LLVMContextSetDiagnosticHandler. It drops warnings.
func newDiagnosticHandler(c *api) uintptr {
	return purego.NewCallback(func(diagnostic diagnosticRef, _ uintptr) {
		if c.getDiagInfoSeverity(diagnostic) == severityError {
			panic(abort(c.takeMessage(c.getDiagInfoDescription(diagnostic))))
		}
	})
}
