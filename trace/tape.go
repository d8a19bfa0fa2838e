package trace

import (
	"slices"
	"sync"
	"sync/atomic"
	"time"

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

	mu       sync.Mutex
	saved    []savedValue
	unspent  []bool // the outputs that no backward pass has reached yet
	released bool
}

// savedValue is a run-time number, or elements of a buffer that the record holds.
type savedValue struct {
	runtime.Window
	number graph.Bits
}

// consumedRecord stands for every graph whose backward pass ran within its own compiled call.
var consumedRecord = &record{released: true}

var records atomic.Int64

func (r *runner) newRecord(p *plan) *record {
	rec := &record{
		sequence: records.Add(1), function: r.function, observer: r.observer, derivative: p.derivative,
		sinks: slices.Clone(r.sinks), unspent: slices.Clone(p.derivative.differentiable),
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

// spend notes that a backward pass has reached some outputs. Once all have been, the saved memory is free.
func (rec *record) spend(reached []bool) {
	rec.mu.Lock()
	defer rec.mu.Unlock()
	for i := range rec.unspent {
		rec.unspent[i] = rec.unspent[i] && !reached[i]
	}
	if slices.Contains(rec.unspent, true) || rec.released {
		return
	}
	if rec.custom != nil {
		rec.custom, rec.released = nil, true
	}
	for _, saved := range rec.saved {
		if saved.Buffer != nil {
			saved.Buffer.Release()
			rec.released = true
		}
	}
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

// derivative holds a plan's backward graphs, one for each set of outputs that have gradients.
type derivative struct {
	Saved          []passes.Saved
	differentiable []bool

	mu        sync.Mutex
	derive    *passes.Derivative
	forward   *graph.Graph
	backwards map[string]*backward
}

type backward struct {
	id        int // stands for the graph in a plan's key
	graph     *graph.Graph
	variables []int  // the Index of the variable that each output is the gradient of
	reached   []bool // the forward outputs that it passes through
}

var backwards atomic.Int64

func newDerivative(derive *passes.Derivative, forward *graph.Graph, differentiable []bool) *derivative {
	return &derivative{Saved: derive.Saved, differentiable: differentiable, derive: derive, forward: forward, backwards: map[string]*backward{}}
}

// backwardFrom returns the backward graph for the outputs whose gradients are not nil.
func (d *derivative) backwardFrom(grads []*Tensor) *backward {
	key := make([]byte, len(grads))
	for i, grad := range grads {
		key[i] = byte(flag(grad != nil))
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	if b := d.backwards[string(key)]; b != nil {
		return b
	}
	defer runtime.CountCompileTime(time.Now())
	marks := make([]bool, len(d.forward.Nodes))
	for i, grad := range grads {
		if grad != nil {
			marks[d.forward.Outputs[i].ID] = true
		}
	}
	b := &backward{id: int(backwards.Add(1))}
	b.graph, b.variables = d.derive.Backward(present(grads))
	spreadGradient(d.forward.Nodes, marks)
	for _, out := range d.forward.Outputs[:len(grads)] {
		b.reached = append(b.reached, marks[out.ID])
	}
	d.backwards[string(key)] = b
	return b
}

func present(grads []*Tensor) []bool {
	has := make([]bool, len(grads))
	for i, grad := range grads {
		has[i] = grad != nil
	}
	return has
}

// spreadGradient marks every node that a gradient reaches from those that are marked.
func spreadGradient(nodes []*graph.Node, marks []bool) {
	for id := len(marks) - 1; id >= 0; id-- {
		if marks[id] {
			for _, arg := range nodes[id].GradientArgs() {
				marks[arg.ID] = true
			}
		}
	}
}

// consumedNodes marks the nodes whose history includes one that a backward pass of the same
// recording has been through. Nothing is saved for them, as if their records had been released.
func consumedNodes(nodes []*graph.Node) []bool {
	spent := make([]bool, len(nodes))
	for _, n := range nodes {
		if n.Op == graph.Gradient {
			spent[n.Args[0].ID] = true
		}
	}
	spreadGradient(nodes, spent)
	hasHistory := make([]bool, len(nodes))
	for id, n := range nodes {
		inherited := false
		for _, arg := range n.GradientArgs() {
			hasHistory[id] = hasHistory[id] || hasHistory[arg.ID] || arg.Op == graph.Variable
			inherited = inherited || spent[arg.ID]
		}
		spent[id] = inherited || spent[id] && hasHistory[id]
	}
	return spent
}

// Connect puts an eager operation with a gradient of its own on the tape. Its inputs and outputs must be
// whole storages that nothing else refers to, and so must the gradients that backward returns.
func Connect(inputs, outputs []*Tensor, backward func(grads []*Tensor) []*Tensor) {
	rec := &record{sequence: records.Add(1), custom: backward, unspent: make([]bool, len(outputs))}
	for _, in := range inputs {
		rec.sinks = append(rec.sinks, in.storage.sink())
	}
	if !slices.ContainsFunc(rec.sinks, func(to sink) bool { return !to.isNone() }) {
		return
	}
	for i, out := range outputs {
		if out.DType().IsFloat() {
			out.storage.own().edge, rec.unspent[i] = edge{rec, i}, true
		}
	}
}
