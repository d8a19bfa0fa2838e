package gocompile

import (
	"github.com/gocompile/gocompile/tensor"
	"github.com/gocompile/gocompile/trace"
)

// IsCompiling reports whether the caller is inside a compiled function, and so is being recorded.
func IsCompiling() bool { return trace.IsCompiling() }

// Disable calls fn eagerly, and any compiled function that it calls too. Inside a compiled function it
// is a break.
func Disable(fn func()) {
	trace.Disable(trace.Cause{
		Op:     "Disable",
		Reason: "a region marked Disable runs eagerly",
		Hint:   "move it out of the compiled function, or use Observe if it only looks at values",
	}, fn)
}

// Observe gives fn a copy of t's present value, with no break. In a compiled function, fn is called
// once the outermost call has returned, in the order of the Observes, and not at all if that call
// fails. Elsewhere it is called at once.
func Observe(t *tensor.Tensor, fn func(*tensor.Tensor)) {
	operand("Observe", t)
	value := t.Detach().Clone().Keep()
	trace.Later(func() { fn(value) })
}

// Check fails with the message, as a [*tensor.Error], unless every element of the boolean cond is true.
// It is no break. In a compiled function it is made before anything is written, wherever it stands, so
// a step that fails a check changes nothing.
func Check(cond *tensor.Tensor, message string) {
	if operand("Check", cond).DType() != tensor.Bool {
		trace.Failf("Check: the condition is %s, not bool", cond.DType())
	}
	(*trace.Tensor)(cond).Check(message)
}

func operand(op string, t *tensor.Tensor) *trace.Tensor {
	if t == nil || (*trace.Tensor)(t).IsZero() {
		trace.Failf("%s: a tensor is nil", op)
	}
	return (*trace.Tensor)(t)
}
