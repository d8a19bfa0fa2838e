package trace

import (
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/gocompile/gocompile/graph"
	"github.com/gocompile/gocompile/guards"
)

// Recorder collects operations. Its nodes are reused by later recordings, so none may be kept.
//
// An operation calls [Begin], reads its operands, emits nodes, and ends with [Recorder.Result] or
// [Recorder.End]. It checks its arguments before Begin, or else fails with [Recorder.Failf].
type Recorder struct {
	function *Function
	observer Observer
	mode     *mode
	single   bool   // it ends with its one operation
	op       string // the operation being recorded, for errors
	began    int    // the ID of its first node

	root    *root
	at      *step
	nodes   []*graph.Node
	traits  []trait       // by node
	numbers guards.Key    // of the nodes
	views   []*graph.Node // of inputs
	args    []*graph.Node
	scalars []graph.Bits
	sinks   []sink // by the Index of each variable

	slots   []slot
	outside map[*storage]int32 // slots of the storages that it did not make
	inputs  []int32            // slots, by the Index of each input
	born    []*storage         // filled storages that it made

	journal journal
	uses    []use // only if there is an observer to explain a new plan to

	messages []string // of the user's checks
	flushing flushing
	call
}

// call is the part of a recorder that lasts across breaks.
type call struct {
	compiled, fullGraph bool // the goroutine is inside a function that is
	region, regions     int  // the present recompute tag, and the last
	observations        []func()

	// failure is why a break could not be made. It fails the call even if its panic is recovered, as
	// package fmt does around String: the code that follows would build on work that was undone.
	failure any

	breaks      int
	interrupted bool          // it is in the middle of a break
	discounted  time.Duration // the time of that break which it did not cause
	newKernels  int
	fellBack    bool
}

// trait is what a node inherits from its operands.
type trait uint8

const (
	tracked  trait = 1 << iota // a gradient can flow from it to a variable
	symbolic                   // it depends on an attention's score, and has no value of its own
)

var recorders = sync.Pool{New: func() any { return &Recorder{outside: map[*storage]int32{}} }}

func newRecorder(f *Function, m *mode) *Recorder {
	r := recorders.Get().(*Recorder)
	r.function, r.observer, r.mode, r.root = f, f.config.Observer, m, &f.tree.Load().root
	r.at = &r.root.step
	return r
}

func (r *Recorder) recycle() {
	r.function, r.observer, r.mode, r.root, r.at = nil, nil, nil, nil, nil
	r.single, r.call = false, call{}
	recorders.Put(r)
}

// Begin returns the recorder for an operation with the given name. Its tensor operands are given so
// that any break which they cause comes first.
func Begin(op string, operands ...*Tensor) *Recorder {
	for _, t := range operands {
		t.settle()
	}
	return begin(op, eager)
}

func begin(op string, otherwise *Function) *Recorder {
	m := current()
	r := m.recorder
	if r == nil {
		r = newRecorder(otherwise, m)
		r.single = true
	}
	r.op, r.began = op, len(r.nodes)
	return r
}

// Failf abandons the operation, and panics with an Error that names it.
func (r *Recorder) Failf(format string, args ...any) {
	message := r.op + ": " + fmt.Sprintf(format, args...)
	if r.single {
		r.undo()
	}
	panic(errorAt(message, nil))
}

// Apply records an operation that takes nothing but operands.
func (r *Recorder) Apply(op graph.Op, args ...*graph.Node) *graph.Node {
	n := r.blank()
	n.Op = op
	return r.add(n, args)
}

// Emit records an operation with a declared type or attributes.
func (r *Recorder) Emit(op graph.Op, t graph.Type, attr graph.Attr, args ...*graph.Node) *graph.Node {
	n := r.blank()
	n.Op, n.Type, n.Attr = op, t, attr
	return r.add(n, args)
}

// Scalar records a run-time number, at every position of a type.
func (r *Recorder) Scalar(t graph.Type, value graph.Bits) *graph.Node {
	r.scalars = append(r.scalars, value)
	return r.Emit(graph.Scalar, t, graph.Attr{Index: len(r.scalars) - 1})
}

// Const records a number that is part of the operation's definition.
func (r *Recorder) Const(t graph.Type, value float64) *graph.Node {
	return r.Emit(graph.Const, t, graph.Attr{Value: graph.FloatBits(t.DType, value)})
}

// Cast records x as another dtype.
func (r *Recorder) Cast(x *graph.Node, to graph.DType) *graph.Node {
	if x.DType == to {
		return x
	}
	return r.Emit(graph.Cast, graph.Type{DType: to}, graph.Attr{}, x)
}

// View records x read through a layout. Nil strides mean all of it, in order.
func (r *Recorder) View(x *graph.Node, l graph.Layout) *graph.Node {
	if l.Strides == nil || l.Covers(x.Len()) {
		if slices.Equal(l.Shape, x.Shape) {
			return x
		}
		l = graph.RowMajor(l.Shape)
	}
	return r.Emit(graph.View, graph.Type{Shape: l.Shape}, graph.Attr{Strides: l.Strides, Offset: l.Offset}, x)
}

// Reshape records x with another shape.
func (r *Recorder) Reshape(x *graph.Node, shape ...int) *graph.Node {
	return r.View(x, graph.Layout{Shape: shape})
}

// blank returns a zeroed node, left over from an earlier recording if possible.
func (r *Recorder) blank() *graph.Node {
	if id := len(r.nodes); id < cap(r.nodes) {
		if n := r.nodes[:id+1][id]; n != nil {
			*n = graph.Node{}
			return n
		}
	}
	return &graph.Node{}
}

func (r *Recorder) add(n *graph.Node, args []*graph.Node) *graph.Node {
	var traits trait
	for _, arg := range args {
		r.args = append(r.args, arg)
		traits |= r.traits[arg.ID] & symbolic
	}
	n.ID, n.Region, n.Args = len(r.nodes), r.region, slices.Clip(r.args[len(r.args)-len(args):])
	if n.Op == graph.Input || n.Op == graph.Variable {
		n.Region = 0
	}
	if err := n.Infer(); err != nil {
		r.Failf("%v", err)
	}

	for _, arg := range n.GradientArgs() {
		traits |= r.traits[arg.ID] & tracked
	}
	switch n.Op {
	case graph.Variable:
		traits |= tracked
	case graph.View:
		if args[0].Op == graph.Input {
			r.views = append(r.views, n)
		}
	case graph.Score:
		traits |= symbolic
	case graph.FlexAttention:
		traits &^= symbolic
	}
	if traits&symbolic != 0 && n.Op.IsEffect() {
		r.Failf("an attention's score cannot be used as an index or a divisor")
	}

	r.at = r.at.follow(n, r.function)
	n.Pos, r.numbers = r.at.pos, r.numbers.PutNode(n)
	r.nodes, r.traits = append(r.nodes, n), append(r.traits, traits)
	return n
}

func (r *Recorder) has(n *graph.Node, t trait) bool { return r.traits[n.ID]&t != 0 }

// carries reports whether a gradient can flow through n: to a variable, or to an attention's score.
func (r *Recorder) carries(n *graph.Node) bool {
	return r.has(n, tracked) || r.has(n, symbolic) && n.DType.IsFloat()
}

// Result ends the operation, and returns a new tensor that holds n.
func (r *Recorder) Result(n *graph.Node) *Tensor { return r.ResultAs(n, n.Shape) }

// ResultAs is Result with another shape of as many elements.
func (r *Recorder) ResultAs(n *graph.Node, shape []int) *Tensor {
	t := r.tensor(n, shape)
	r.End()
	return t
}

// tensor returns a pending tensor that holds n.
func (r *Recorder) tensor(n *graph.Node, shape []int) *Tensor {
	// A storage is known across calls by the node that it was made with, so each needs its own.
	if n.ID != len(r.nodes)-1 || len(r.slots) > 0 && int(r.slots[len(r.slots)-1].id) == n.ID {
		n = r.Emit(graph.Cast, n.Type, graph.Attr{}, n)
	}
	t := newTensor(n.DType, shape, pending)
	t.storage.slot = int32(len(r.slots))
	t.storage.owner.Store(r)
	r.slots = append(r.slots, slot{storage: t.storage, value: n, id: int32(n.ID), input: -1, made: true, keep: r.single, written: true})
	return t
}

// End ends the operation. In eager mode it runs it.
func (r *Recorder) End() {
	if r.single {
		r.flush(site{})
		r.recycle()
	}
}
