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
	custom func(grads []*Tensor) []*Tensor
	needs  needs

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

// consumedRecord stands for every graph whose backward pass ran within its own compiled call.
var consumedRecord = &record{}

var records atomic.Int64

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

// isSpent reports whether an earlier backward pass has taken what one from these outputs needs.
func (rec *record) isSpent(present []bool) bool {
	if rec == consumedRecord {
		return true
	}
	rec.mu.Lock()
	defer rec.mu.Unlock()
	if intersect(rec.spent, rec.needs.of(present)) {
		return true
	}
	if !rec.released || rec.derivative == nil {
		return false
	}
	for i, reads := range rec.derivative.backwardFrom(present).reads {
		if reads && rec.saved[i].Buffer != nil {
			return true
		}
	}
	return false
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

// sinksFrom returns those that get a gradient from the outputs that are present.
func (rec *record) sinksFrom(present []bool) []sink {
	if rec.derivative == nil {
		return rec.sinks
	}
	variables := rec.derivative.backwardFrom(present).variables
	sinks := make([]sink, len(variables))
	for i, variable := range variables {
		sinks[i] = rec.sinks[variable]
	}
	return sinks
}

// backward returns a gradient or nil for each sink of a visit, given those of its outputs, which it frees.
func (rec *record) backward(v visit, seeds []*Tensor) []*Tensor {
	if rec.derivative == nil {
		return rec.custom(append(seeds, make([]*Tensor, len(rec.needs.byOutput)-len(seeds))...))
	}
	b := rec.derivative.backwardFrom(present(seeds))
	r := begin("Backward", rec.function)
	if r.single {
		r.observer = rec.observer
	}
	args := make([]*graph.Node, 0, len(rec.saved)+len(seeds))
	for i, saved := range rec.derivative.Saved {
		if b.reads[i] {
			args = append(args, r.readSaved(saved, rec.saved[i]))
		} else {
			args = append(args, r.Const(saved.Type, 0))
		}
	}
	for output, seed := range seeds {
		if seed != nil {
			defer seed.Free()
			args = append(args, r.padded(r.Read(seed), rec.derivative.outputs[output].Len()))
		}
	}
	results := r.results(r.Emit(graph.Call, graph.Type{}, graph.Attr{Index: b.id, Sub: b.graph}, args...), len(b.variables))
	if len(results) == len(v.sinks) {
		return results
	}
	grads, all := make([]*Tensor, len(v.sinks)), rec.derivative.backwardFrom(v.present).variables
	for i, variable := range b.variables {
		grads[slices.Index(all, variable)] = results[i]
	}
	return grads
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

func present(grads []*Tensor) []bool {
	has := make([]bool, len(grads))
	for i, grad := range grads {
		has[i] = grad != nil
	}
	return has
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
