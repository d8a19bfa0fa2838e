package trace

import (
	"fmt"
	"slices"
	"sync"

	"github.com/gocompile/gocompile/graph"
)

// Recorder is what operations are written against. Its nodes are reused by later recordings, so none may be kept.
//
// An operation calls [Begin], reads its operands, emits nodes, and ends with [Recorder.Result] or
// [Recorder.End]. It checks its arguments before Begin, or else fails with [Recorder.Failf].
type Recorder struct {
	call
	recording
	op    string    // the operation being recorded, for errors
	began int       // the ID of its first node
	marks marks     // that its result inherits
	maps  []mapping // those that it is in, outermost first

	journal journal
	head    headStart
	planner planner
	runner  runner
}

// recording is what a call has recorded since it began, or since its last break.
type recording struct {
	*transcript
	slotTable
	scalars  []graph.Bits
	sinks    []sink   // by the Index of each variable
	spent    []int32  // the nodes whose saved values a Backward has used
	messages []string // of the user's checks
	uses     useLog   // empty unless there is an observer to explain a new plan to
}

var recorders = sync.Pool{New: func() any {
	r := &Recorder{}
	r.outside, r.head.awaited = map[*storage]int32{}, never
	r.planner.call, r.planner.recording, r.runner.planner = &r.call, &r.recording, &r.planner
	return r
}}

func newRecorder(f *Function, m *mode, from *root) *Recorder {
	r := recorders.Get().(*Recorder)
	r.function, r.observer, r.mode = f, f.config.Observer, m
	r.startAt(from)
	return r
}

func (r *Recorder) recycle() {
	r.startAt(nil)
	r.call = call{}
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
		r = newRecorder(otherwise, m, &otherwise.tree.Load().single)
		r.single = true
	}
	r.op, r.began, r.marks = op, len(r.nodes), 0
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
	if e := r.expected(op, r.region, args); e != nil && e.bare {
		return r.repeat(e)
	}
	return r.add(op, graph.Type{}, &graph.Attr{}, args)
}

// Emit records an operation with a declared type or attributes.
func (r *Recorder) Emit(op graph.Op, t graph.Type, attr graph.Attr, args ...*graph.Node) *graph.Node {
	e := r.expected(op, r.region, args)
	if e == nil || !e.declared.Is(t) || !sameButOffset(&e.node.Attr, &attr) {
		return r.add(op, t, &attr, args)
	}
	if n := e.node; n.Offset != attr.Offset {
		// A view may slide along an input, as a batch does along its data set.
		if n.Offset = attr.Offset; op != graph.View || args[0].Op != graph.Input || n.Infer() != nil {
			return r.add(op, t, &attr, args)
		}
	}
	return r.repeat(e)
}

// numbered is Emit for an operation with no attribute but its Index.
func (r *Recorder) numbered(op graph.Op, t graph.Type, index int, args ...*graph.Node) *graph.Node {
	if e := r.expected(op, r.region, args); e != nil && e.node.Index == index && e.declared.Is(t) {
		return r.repeat(e)
	}
	return r.add(op, t, &graph.Attr{Index: index}, args)
}

func (r *Recorder) add(op graph.Op, t graph.Type, attr *graph.Attr, args []*graph.Node) *graph.Node {
	r.head.abandon()
	n, err := r.diverge(r.function, op, r.region, t, attr, args)
	if err != nil {
		r.Failf("%v", err)
	}
	return n
}

// Scalar records a run-time number, at every position of a type.
func (r *Recorder) Scalar(t graph.Type, value graph.Bits) *graph.Node {
	n := r.numbered(graph.Scalar, t, len(r.scalars))
	r.scalars = append(r.scalars, value)
	return n
}

// Const records a number that is part of the operation's definition.
func (r *Recorder) Const(t graph.Type, value float64) *graph.Node {
	return r.Emit(graph.Const, t, graph.Attr{Value: graph.FloatBits(t.DType, value)})
}

// Score records the stand-in for an attention's scores. Its Index is 1 if no gradient will flow to it.
func (r *Recorder) Score(t graph.Type) *graph.Node {
	return r.numbered(graph.Score, t, flag(r.mode.noGrad))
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

// Result ends the operation, and returns a new tensor that holds n.
func (r *Recorder) Result(n *graph.Node) *Tensor { return r.ResultAs(n, n.Shape) }

// ResultAs is Result with another shape of as many elements.
func (r *Recorder) ResultAs(n *graph.Node, shape []int) *Tensor {
	t := r.tensor(n, shape)
	r.End()
	return t
}

// results ends the operation, and returns a tensor for each element of a tuple.
func (r *Recorder) results(tuple *graph.Node, count int) []*Tensor {
	tensors := make([]*Tensor, count)
	for i := range tensors {
		n := r.numbered(graph.Result, graph.Type{}, i, tuple)
		tensors[i] = r.tensor(n, n.Shape)
	}
	r.End()
	return tensors
}

// isAnothers reports whether n is the value of an operand, rather than one that the operation has made.
func (r *Recorder) isAnothers(n *graph.Node) bool { return n.ID < r.began || n.Op == graph.Variable }

// tensor returns a pending tensor that holds n.
func (r *Recorder) tensor(n *graph.Node, shape []int) *Tensor {
	// Each storage needs a node of its own: guards name it so, a liveness has one entry a node, and it has a
	// gradient of its own.
	if n.ID != len(r.nodes)-1 || r.isAnothers(n) || len(r.slots) > 0 && int(r.slots[len(r.slots)-1].id) == n.ID {
		n = r.Emit(graph.Cast, n.Type, graph.Attr{}, n)
	}
	e := &r.entries[n.ID]
	e.traits |= fromTensor
	if e.view == nil || !sameShape(e.view.layout.Shape, shape) {
		e.view = &view{layout: graph.Layout{Shape: shape}}
	}
	both := &struct {
		tensor  Tensor
		storage storage
	}{}
	t, own := &both.tensor, &both.storage
	own.dtype, own.state, own.slot, own.length = n.DType, pending, int32(len(r.slots)), graph.Len(shape)
	t.storage, t.view, own.origin, own.contents, own.marks = own, e.view, r.ownOrigin(), &noContents, r.marks
	s := r.newSlot(own, n)
	s.input, s.made, s.keep, s.written = -1, true, r.single, true
	return t
}

// End ends the operation. In eager mode it runs it, and otherwise it gives its operands to any head start.
func (r *Recorder) End() {
	if r.single {
		r.flush(site{})
		r.recycle()
	} else if len(r.nodes) > r.head.awaited {
		r.head.feed(&r.recording)
	}
}
