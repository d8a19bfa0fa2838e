package trace

import (
	"slices"

	"github.com/gocompile/gocompile/graph"
)

// This file holds what a user's step can do with a value other than compute with it, without a break.

// Later calls fn once the present compiled call has returned, or at once if there is none.
func Later(fn func()) {
	if r := current().recorder; r != nil {
		r.observations = append(r.observations, fn)
	} else {
		fn()
	}
}

// Note puts a sentence in the report of the present compiled call, if there is one.
func Note(text string) {
	if r := current().recorder; r != nil && r.observer != nil {
		r.observer.Noted(text)
	}
}

// userCheck is the text of a user's check. Its culprit picks the message, which can so differ from one
// call to the next without a new plan.
const userCheck = "Check " + graph.Culprit

// Check fails the run with a message, unless all of the booleans t are true.
func (t *Tensor) Check(message string) {
	r := Begin("Check", t)
	all := r.Emit(graph.ReduceMin, graph.Type{}, graph.Attr{Axes: graph.AllAxes(t.Rank())}, r.Read(t))
	which := r.Scalar(graph.Type{DType: graph.I64}, graph.Bits(len(r.messages)))
	r.messages = append(r.messages, message)
	r.Emit(graph.Check, graph.Type{}, graph.Attr{Text: userCheck}, r.Reshape(all), which)
	r.End()
}

// errorOf returns a run's failure, with the calls that led to its operation.
func (r *recording) errorOf(failure *graph.Failure) *Error {
	message := failure.Error()
	if failure.Text == userCheck {
		message = "Check: " + r.messages[failure.Culprit]
	}
	for _, e := range r.entries {
		if e.step.pos == failure.Pos && e.step.stack != nil {
			_, outside := cutAtCall(callers())
			return errorIn(message, slices.Concat(e.step.stack, outside))
		}
	}
	return errorAt(message, failure.Pos)
}
