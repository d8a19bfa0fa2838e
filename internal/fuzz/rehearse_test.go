package fuzz

import (
	"slices"
	"strings"

	"github.com/gocompile/gocompile/guards"
	"github.com/gocompile/gocompile/runtime"
	"github.com/gocompile/gocompile/tensor"
	"github.com/gocompile/gocompile/trace"
)

// rehearse runs body in a compiled call that fails, which must change nothing. It fails at its first
// break, since that would commit, or else in a check of its last value.
func (m *machine) rehearse(body func()) {
	values, sources, seen, state := slices.Clone(m.values), m.sources, m.seen, m.state
	defer func() {
		fault := recover()
		if failure, ok := fault.(*tensor.Error); fault != (noBreaks{}) && (!ok || !strings.HasPrefix(failure.Message, "Take: index")) {
			panic(fault)
		}
		m.values, m.sources, m.seen, m.state, m.depth = values, sources, seen, state, 0
	}()
	trace.NewFunction(trace.Config{Observer: noBreaks{}}).Call(func() {
		body()
		outside := m.values[len(m.values)-1].Sum().Not().Add(tensor.Scalar(1))
		tensor.Zeros(tensor.F32, 1).Take(outside)
	})
}

// noBreaks is an observer that panics with itself at a break.
type noBreaks struct{}

func (n noBreaks) Broke(trace.Break)        { panic(n) }
func (noBreaks) Ran(*runtime.Plan, int)     {}
func (noBreaks) GuardFailed(guards.Failure) {}
func (noBreaks) Called(_, _ bool)           {}
