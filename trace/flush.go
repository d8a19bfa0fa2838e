package trace

import (
	"errors"
	"slices"
	"time"

	"github.com/gocompile/gocompile/graph"
	"github.com/gocompile/gocompile/guards"
	"github.com/gocompile/gocompile/runtime"
)

// flushing is the memory that a flush works in, kept from one to the next.
type flushing struct {
	key     guards.Key
	results []result
	windows []*graph.Node
	device  *runtime.Device
	runtime.Operands
}

// result is a storage whose new value the run must store.
type result struct {
	slot    int
	inPlace bool
}

// flush runs and commits everything recorded so far. If that fails, it undoes it all and panics.
func (r *Recorder) flush(at site) {
	defer r.undo() // nothing, after a commit
	r.journal.keepGradients()
	b := r.cut().end()
	var e *ending
	if !r.single {
		e = r.function.endingAt(b, at, len(r.nodes))
		r.chooseSurvivors(e)
	}
	r.numberFills()
	described := r.collectResults()
	p := r.findPlan(b, described)
	if r.expect(p); described || p.Plan == nil {
		r.abandonHead() // no run ends it before its inputs are released
	}
	if p.Plan != nil {
		if !described {
			r.run(p)
		}
		r.store(p, described)
		r.fellBack = r.fellBack || p.FellBack
		if r.observer != nil {
			r.observer.Ran(p.Plan, p.tensorBytes)
		}
	}
	r.journal.commit()
	r.clear(e)
}

// isConstant reports whether the slot's input is a filled storage that need not exist.
func (s *slot) isConstant() bool { return s.input >= 0 && s.made && !s.keep }

// numberFills makes the values of constants run-time numbers, since they may change from call to call.
// Zeros and ones stay part of the plan, where passes can use them.
func (r *Recorder) numberFills() {
	for _, at := range r.inputs {
		s := &r.slots[at]
		if s.number = -1; s.isConstant() && s.fill != 0 && s.fill != graph.FloatBits(r.nodes[s.id].DType, 1) {
			s.number, r.scalars = int32(len(r.scalars)), append(r.scalars, s.fill)
		}
	}
}

// collectResults lists the storages to store, and reports whether the run is on shapes alone.
func (r *Recorder) collectResults() (described bool) {
	for i := range r.slots {
		s := &r.slots[i]
		if s.made && !s.keep {
			continue
		}
		described = described || s.storage.state == shapeOnly
		if !s.written {
			continue
		}
		if r.has(s.value, symbolic) {
			Failf("an attention's score has no value of its own, and cannot be read or kept")
		}
		// What the tape has saved stays as it is, and what it is about to describe is an output.
		buffer := s.storage.buffer.Load()
		inPlace := s.input >= 0 && !r.has(s.value, tracked) && (buffer == nil || !buffer.Shared())
		r.flushing.results = append(r.flushing.results, result{i, inPlace})
	}
	return described
}

func (r *Recorder) run(p *plan) {
	f := &r.flushing
	for _, at := range r.inputs {
		var buffer *runtime.Buffer
		if s := &r.slots[at]; !s.isConstant() {
			buffer = must(s.storage.memory())
		}
		f.Inputs = append(f.Inputs, runtime.Window{Buffer: buffer})
	}
	for _, view := range f.windows {
		f.Inputs = append(f.Inputs, windowOf(view, f.Inputs[view.Args[0].Index].Buffer))
	}
	if f.Head = r.head; f.Head != nil {
		f.Outputs = append(f.Outputs, f.Head.Outputs(p.Plan)...)
	}
	for _, t := range p.outputs[len(f.Outputs):] {
		f.Outputs = append(f.Outputs, must(p.NewOutput(t.Bytes())))
	}
	for i, res := range f.results {
		if to := p.results[i].output; to >= 0 && r.slots[res.slot].storage.offloaded.Load() {
			check(f.Outputs[to].Offload())
		}
	}

	if inspect := r.function.config.Inspect; inspect != nil {
		inspect(Run{p.recorded, copyInputs(p.recorded, f.Inputs), r.scalars})
	}
	if r.interrupted {
		defer r.discount(time.Now())
	}
	err := p.Run(&f.Operands, r.scalars)
	if failure := (*graph.Failure)(nil); err != nil && errors.As(err, &failure) {
		panic(errorAt(r.messageOf(failure), failure.Pos))
	} else if err != nil {
		Failf("%v", err)
	}
}

// windowOf returns where a view's elements begin in the buffer of its input.
func windowOf(view *graph.Node, input *runtime.Buffer) runtime.Window {
	low, _ := view.Layout().Span()
	return runtime.Window{Buffer: input, Offset: low * view.DType.Size()}
}

// copyInputs returns the bytes of each input of g, by Index.
func copyInputs(g *graph.Graph, inputs []runtime.Window) [][]byte {
	copies := make([][]byte, len(inputs))
	for _, n := range g.Nodes {
		if n.Op == graph.Input {
			check(inputs[n.Index].Read(n.Bytes(), func(bytes []byte) { copies[n.Index] = slices.Clone(bytes) }))
		}
	}
	return copies
}

// store hands a run's results to their storages, and puts the run on the tape.
func (r *Recorder) store(p *plan, described bool) {
	var record *record
	if p.derivative != nil {
		record = r.newRecord(p, described)
	}
	for i, res := range r.flushing.results {
		s, to := &r.slots[res.slot], p.results[i]
		switch {
		case described:
			s.storage.replace(shapeOnly, nil)
		case to.output >= 0:
			r.flushing.Outputs[to.output].Hold()
			s.storage.replace(stored, r.flushing.Outputs[to.output])
		default:
			s.storage.state = stored
		}
		switch {
		case to.history == live:
			s.storage.edge = edge{record, to.output}
		case to.history == consumed:
			s.storage.edge = edge{consumedRecord, 0}
		case s.rebased:
			s.storage.edge = edge{}
		}
	}
}

// undo abandons everything recorded since the last flush.
func (r *Recorder) undo() {
	r.journal.undo()
	for _, at := range r.inputs {
		if s := &r.slots[at]; s.written && s.storage != nil {
			s.storage.writes.Add(1)
		}
	}
	r.clear(nil)
}

// clear ends the recording, which has that ending unless it failed or was eager. The storages whose
// values it made and did not store are left pending.
func (r *Recorder) clear(e *ending) {
	r.abandonHead() // while its inputs are still marked as read
	for _, at := range r.inputs {
		switch s := &r.slots[at]; {
		case !s.made && s.written:
			s.storage.users.Store(0)
		case !s.made:
			s.storage.users.Add(-1)
		case e != nil && s.storage != nil && s.written && !s.keep:
			s.storage.state = pending
		}
	}
	if r.origin != nil {
		r.origin.ending = e
		r.origin.recorder.Store(nil)
		r.origin = nil
	}
	clear(r.outside)
	r.indexed = 0
	r.slots, r.sinks, r.uses = emptied(r.slots), emptied(r.sinks), emptied(r.uses)
	r.nodes, r.scalars, r.inputs, r.messages = r.nodes[:0], r.scalars[:0], r.inputs[:0], emptied(r.messages)

	f := &r.flushing
	for _, buffer := range f.Outputs {
		buffer.Release()
	}
	f.results, f.windows = f.results[:0], f.windows[:0]
	f.Reset()
}
