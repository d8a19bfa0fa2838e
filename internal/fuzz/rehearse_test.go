package fuzz

import (
	"slices"
	"strings"

	"github.com/gocompile/gocompile/tensor"
	"github.com/gocompile/gocompile/trace"
)

// rehearse runs body in a compiled call that fails, which must change nothing. It fails at its first
// break, since that would commit, or else in a check of its last value.
func (m *machine) rehearse(body func()) {
	values, sources, seen, state := slices.Clone(m.values), m.sources, m.seen, m.state
	fedBack, opaque, spent, derived := m.fedBack, m.opaque, m.spent, m.derived
	leaves := m.leaves
	defer func() {
		fault := recover()
		if failure, ok := fault.(*tensor.Error); !ok || !strings.HasPrefix(failure.Message, "Take: index") && !strings.HasPrefix(failure.Message, "FullGraph") {
			panic(fault)
		}
		m.values, m.sources, m.seen, m.state, m.depth = values, sources, seen, state, 0
		m.leaves = leaves
		m.fedBack, m.opaque, m.spent, m.derived = fedBack, opaque, spent, derived
	}()
	trace.NewFunction(trace.Config{FullGraph: true}).Call(func() {
		body()
		outside := m.values[len(m.values)-1].Sum().Not().Add(tensor.Scalar(1))
		tensor.Zeros(tensor.F32, 1).Take(outside)
	})
}
