package trace

import (
	"fmt"

	"github.com/gocompile/gocompile/graph"
)

// Error is a misuse of tensors, or a failed check of their values.
type Error struct {
	Message string
	File    string // the user's own source, where the operation was called
	Line    int

	callers string // a line for each; text, so that errors can be compared
	cause   error  // a runtime.OverBudget, or nil
}

// maxCallers is how many an error lists.
const maxCallers = 8

// Error returns the place and the message, and then the user's calls that led there.
func (e *Error) Error() string {
	if e.File == "" {
		return e.Message
	}
	return fmt.Sprintf("%s:%d: %s%s", e.File, e.Line, e.Message, e.callers)
}

// Unwrap returns the error behind e, if there is one.
func (e *Error) Unwrap() error { return e.cause }

// Failf panics with an Error at the user's line.
func Failf(format string, args ...any) { panic(errorAt(fmt.Sprintf(format, args...), nil)) }

// errorAt returns an Error at pos, or else at the user's line.
func errorAt(message string, pos *graph.Pos) *Error {
	if pos == nil {
		return errorIn(message, callers())
	}
	return &Error{Message: message, File: pos.File, Line: pos.Line}
}

func errorIn(message string, stack []uintptr) *Error {
	e := &Error{Message: message}
	for i, frame := range userFrames(stack, 1+maxCallers) {
		if i == 0 {
			e.File, e.Line = frame.File, frame.Line
		} else {
			e.callers += fmt.Sprintf("\n\tcalled from %s:%d", frame.File, frame.Line)
		}
	}
	return e
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

func check(err error) {
	if err != nil {
		Failf("%v", err)
	}
}
