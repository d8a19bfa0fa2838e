package trace

import "github.com/gocompile/gocompile/graph"

// Harness changes how the compiled functions that one goroutine calls are compiled, so that a tool can
// run a user's own code in several ways.
type Harness struct {
	// Configure edits a function's configuration, when the harness first meets it.
	Configure func(*Config)

	standIns map[*Function]*Function
}

// Run is one run of a recording. Its scalars are valid only while it is being inspected, and must not
// be changed.
type Run struct {
	Graph   *graph.Graph // before any pass
	Inputs  [][]byte     // copies, by Index
	Scalars []graph.Bits
}

// Do calls body under the harness, even if GOCOMPILE_DISABLE is set. A function keeps its recordings
// from one Do to the next.
func (h *Harness) Do(body func()) {
	m, leave := enter()
	defer leave()
	m.harness = h
	body()
}

func (h *Harness) standIn(f *Function) *Function {
	if h.standIns == nil {
		h.standIns = map[*Function]*Function{}
	}
	if h.standIns[f] == nil {
		config := f.config
		h.Configure(&config)
		h.standIns[f] = NewFunction(config)
	}
	return h.standIns[f]
}
