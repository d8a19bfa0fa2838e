package trace

import (
	"math/big"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/gocompile/gocompile/graph"
	"github.com/gocompile/gocompile/passes"
	"github.com/gocompile/gocompile/runtime"
)

// record is one run on the tape: a single eager operation, a compiled graph or a custom operation.
type record struct {
	sequence   int64
	function   *Function
	observer   Observer
	derivative *derivative
	sinks      []sink // by the Index of each variable
	// custom, if set, stands in for the derivative. It returns a gradient, or nil, for each sink.
	custom  func(grads []*Tensor) []*Tensor
	needs   needs
	refusal string

	mu       sync.Mutex
	saved    []savedValue
	spent    *big.Int // of its needs
	released bool
}

// savedValue is a run-time number, or elements of a buffer that the record holds.
type savedValue struct {
	runtime.Window
	number graph.Bits
}

var records atomic.Int64

// newRefusal returns a record that no backward pass can go through, such as that of a graph whose own has run.
func newRefusal(why string) *record { return &record{sequence: records.Add(1), refusal: why} }

func (r *runner) newRecord(p *plan) *record {
	rec := &record{
		sequence: records.Add(1), function: r.function, observer: r.observer, derivative: p.derivative,
		sinks: slices.Clone(r.sinks), needs: p.derivative.needs,
		saved: make([]savedValue, len(p.derivative.Saved)),
	}
	for i, saved := range p.derivative.Saved {
		switch {
		case saved.From == passes.FromScalar:
			rec.saved[i].number = r.scalars[saved.Index]
			continue
		case r.described:
			continue
		case saved.From == passes.FromInput:
			rec.saved[i].Window = r.Inputs[saved.Index]
		default:
			rec.saved[i].Buffer = r.Outputs[saved.Index]
		}
		rec.saved[i].Buffer.Hold()
	}
	return rec
}

// refuses says why a backward pass cannot go through the record, or returns "".
func (rec *record) refuses(request passes.Request) string {
	rec.mu.Lock()
	defer rec.mu.Unlock()
	if intersect(rec.spent, rec.needs.of(request.Seeded)) {
		return secondBackward
	}
	if rec.released && rec.derivative != nil {
		for i, reads := range rec.derivative.backward(request).reads {
			if reads && rec.saved[i].Buffer != nil {
				return secondBackward
			}
		}
	}
	return rec.refusal
}

// spend notes a backward pass from some outputs. A recording that fails takes that back.
func (rec *record) spend(present []bool) {
	rec.mu.Lock()
	taken := rec.needs.of(present)
	rec.spent = union(rec.spent, taken)
	rec.mu.Unlock()
	switch r := current().recorder; {
	case taken == nil:
	case r == nil:
		rec.release()
	default:
		r.journal.spent = append(r.journal.spent, rec)
		r.journal.onUndo(func() {
			rec.mu.Lock()
			defer rec.mu.Unlock()
			rec.spent = new(big.Int).AndNot(rec.spent, taken)
		})
	}
}

// release frees the saved memory, if all that needs it is spent.
func (rec *record) release() {
	rec.mu.Lock()
	defer rec.mu.Unlock()
	if rec.released || rec.spent.Cmp(rec.needs.all) != 0 {
		return
	}
	rec.custom, rec.released = nil, true
	for _, saved := range rec.saved {
		if saved.Buffer != nil {
			saved.Buffer.Release()
		}
	}
}

// sinksFrom returns those that a backward pass reaches from the ports that are present.
func (rec *record) sinksFrom(present []bool) []sink {
	if rec.derivative == nil {
		return rec.sinks
	}
	return rec.sinksOf(rec.derivative.backward(passes.Request{Seeded: present}).Reached)
}

func (rec *record) sinksOf(variables []int) []sink {
	sinks := make([]sink, len(variables))
	for i, variable := range variables {
		sinks[i] = rec.sinks[variable]
	}
	return sinks
}

// customGradients returns a gradient or nil for each sink of a custom operation. It has computed them with the
// tape off, so to differentiate them is refused.
func (rec *record) customGradients(seeds []*Tensor, differentiable bool) (grads []*Tensor) {
	withGrad(false, func() { grads = rec.custom(append(seeds, make([]*Tensor, len(rec.needs.byOutput)-len(seeds))...)) })
	for _, grad := range grads {
		if grad != nil && differentiable {
			grad.storage.own().edge = edge{newRefusal("the gradient of a custom operation cannot be differentiated; write it with tensor operations"), 0}
		}
	}
	return grads
}

// call returns the outputs of one of the record's backward graphs, given a gradient or nil for each port.
func (rec *record) call(op string, b *backward, seeds []*Tensor) []*Tensor {
	r := begin(op, rec.function)
	if r.single {
		r.observer = rec.observer
	}
	args := make([]*graph.Node, 0, len(rec.saved)+len(b.Seeds)+len(b.Anchors))
	for i, saved := range rec.derivative.Saved {
		if b.reads[i] {
			args = append(args, r.readSaved(saved, rec.saved[i]))
		} else {
			args = append(args, r.Const(saved.Type, 0))
		}
	}
	for _, seed := range seeds {
		if seed != nil {
			args = append(args, r.padded(r.Read(seed), b.Seeds[len(args)-len(rec.saved)].Len()))
		}
	}
	for _, anchor := range b.Anchors {
		to := sink{edge: edge{rec, anchor.Port}}
		if anchor.Port < 0 {
			to = rec.sinks[anchor.Variable]
		}
		args = append(args, r.variable(r.Const(anchor.Type, 0), to))
	}
	return r.results(r.Emit(graph.Call, graph.Type{}, graph.Attr{Index: b.id, Sub: b.Graph, Flags: b.flags}, args...), len(b.Graph.Outputs))
}

// readSaved returns the node for a saved value.
func (r *Recorder) readSaved(saved passes.Saved, value savedValue) *graph.Node {
	if saved.From == passes.FromScalar {
		return r.Scalar(saved.Type, value.number)
	}
	t := newTensor(saved.Type.DType, saved.Type.Shape, shapeOnly)
	if value.Buffer != nil {
		t.storage.state, t.storage.length = stored, value.Buffer.Size()/saved.Type.DType.Size()
		t.storage.buffer.Store(value.Buffer)
		if t.storage.length != saved.Type.Len() {
			t.layout = graph.RowMajor(saved.Type.Shape)
			t.layout.Offset = value.Offset / saved.Type.DType.Size()
		}
	}
	return r.Read(t)
}

// Connect puts an eager operation with a gradient of its own on the tape. Its inputs and outputs must be
// whole storages that nothing else refers to, and so must the gradients that backward returns.
func Connect(inputs, outputs []*Tensor, backward func(grads []*Tensor) []*Tensor) {
	rec := &record{sequence: records.Add(1), custom: backward, needs: needs{byOutput: make([]*big.Int, len(outputs))}}
	for _, in := range inputs {
		rec.sinks = append(rec.sinks, in.storage.sink())
	}
	if !slices.ContainsFunc(rec.sinks, func(to sink) bool { return !to.isNone() }) {
		return
	}
	for i, out := range outputs {
		if out.DType().IsFloat() {
			out.storage.own().edge = edge{rec, i}
			rec.needs.byOutput[i], rec.needs.all = bit(i), union(rec.needs.all, bit(i))
		}
	}
}
