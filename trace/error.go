package trace

import (
	"fmt"
	"path"
	goruntime "runtime"
	"slices"
	"strings"

	"github.com/gocompile/gocompile/graph"
)

// Error is a misuse of tensors, or a failed check of their values.
type Error struct {
	Message string
	File    string // the user's own source, where the operation was called
	Line    int
}

// Error returns the place and the message.
func (e *Error) Error() string {
	if e.File == "" {
		return e.Message
	}
	return fmt.Sprintf("%s:%d: %s", e.File, e.Line, e.Message)
}

// Failf panics with an Error at the user's line.
func Failf(format string, args ...any) { panic(errorAt(fmt.Sprintf(format, args...), nil)) }

// errorAt returns an Error at pos, or else at the user's line.
func errorAt(message string, pos *graph.Pos) *Error {
	if pos == nil {
		pos = callerPos()
	}
	return &Error{message, pos.File, pos.Line}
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

// ownFolders hold the code that is not the user's. Models are: they are written as a user would write
// them. A function's name cannot tell, since a closure is named after the function it was inlined into.
var ownFolders = func() []string {
	_, file, _, _ := goruntime.Caller(0)
	root := path.Dir(path.Dir(file))
	return []string{root, root + "/trace", root + "/tensor", root + "/nn", root + "/nn/optim", root + "/nn/float8", root + "/nn/fsdp"}
}()

// passingThrough lists the standard packages that call a tensor's methods, or call the user back.
var passingThrough = []string{
	"fmt.", "html/template.", "iter.", "log.", "log/slog.", "maps.", "reflect.", "runtime.", "slices.", "sync.", "testing.", "text/template.",
}

func isUsers(frame goruntime.Frame) bool {
	if slices.Contains(ownFolders, path.Dir(frame.File)) {
		return strings.HasSuffix(frame.File, "_test.go")
	}
	return !slices.ContainsFunc(passingThrough, func(prefix string) bool { return strings.HasPrefix(frame.Function, prefix) })
}

// userFrames calls yield with each frame of a stack that is the user's, innermost first.
func userFrames(stack []uintptr, yield func(goruntime.Frame) bool) {
	frames := goruntime.CallersFrames(stack)
	for more := len(stack) > 0; more; {
		var frame goruntime.Frame
		frame, more = frames.Next()
		if isUsers(frame) && !yield(frame) {
			return
		}
	}
}

func callers(depth int) []uintptr {
	stack := make([]uintptr, depth)
	return stack[:goruntime.Callers(2, stack)]
}

func callerPos() *graph.Pos {
	pos := &graph.Pos{}
	userFrames(callers(32), func(frame goruntime.Frame) bool {
		pos.File, pos.Line = frame.File, frame.Line
		return false
	})
	return pos
}
