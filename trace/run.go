package trace

import (
	"errors"
	"slices"
	"time"

	"github.com/gocompile/gocompile/graph"
	"github.com/gocompile/gocompile/runtime"
)

// runner binds a recording's storages to the plan that its planner found.
type runner struct {
	*planner
	runtime.Operands
}

func (r *runner) run(p *plan, head *runtime.HeadStart) {
	for _, at := range r.inputs {
		var buffer *runtime.Buffer
		if s := &r.slots[at]; !s.isConstant() {
			buffer = must(s.storage.memory())
		}
		r.Inputs = append(r.Inputs, runtime.Window{Buffer: buffer})
	}
	for _, view := range r.windows {
		r.Inputs = append(r.Inputs, windowOf(view, r.Inputs[view.Args[0].Index].Buffer))
	}
	if head != nil {
		r.Head, r.Outputs = head, append(r.Outputs, head.Outputs(p.Plan)...)
	}
	for _, t := range p.outputs[len(r.Outputs):] {
		r.Outputs = append(r.Outputs, must(p.NewOutput(t.Bytes())))
	}
	for i, res := range r.results {
		if to := p.results[i].output; to >= 0 && r.slots[res.slot].storage.offloaded.Load() {
			check(r.Outputs[to].Offload())
		}
	}

	if inspect := r.function.config.Inspect; inspect != nil {
		inspect(Run{p.recorded, copyInputs(p.recorded, r.Inputs), r.scalars})
	}
	if r.interrupted {
		defer r.discount(time.Now())
	}
	err := p.Run(&r.Operands, r.scalars)
	if failure := (*graph.Failure)(nil); err != nil && errors.As(err, &failure) {
		panic(r.errorOf(failure))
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
func (r *runner) store(p *plan) {
	var rec, spent *record
	if p.derivative != nil {
		rec = r.newRecord(p)
	}
	for i, res := range r.results {
		s, to := &r.slots[res.slot], p.results[i]
		switch {
		case r.described:
			s.storage.replace(shapeOnly, nil)
		case to.output >= 0:
			r.Outputs[to.output].Hold()
			s.storage.replace(stored, r.Outputs[to.output])
		default:
			s.storage.state = stored
		}
		switch {
		case to.history == live:
			s.storage.edge = edge{rec, to.output}
		case to.history == consumed:
			if spent == nil {
				spent = newRefusal(secondBackward)
			}
			s.storage.edge = edge{spent, i}
		case s.rebased:
			s.storage.edge = edge{}
		}
	}
}

// reset lets go of the last run.
func (r *runner) reset() {
	for _, buffer := range r.Outputs {
		buffer.Release()
	}
	r.results, r.windows, r.described = r.results[:0], r.windows[:0], false
	r.Reset()
}
