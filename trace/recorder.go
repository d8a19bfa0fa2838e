package trace

import (
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/gocompile/gocompile/graph"
	"github.com/gocompile/gocompile/runtime"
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

	root *root
	*transcript
	origin  *origin // nil until it makes a storage
	scalars []graph.Bits
	sinks   []sink // by the Index of each variable

	slots   []slot
	inputs  []int32            // slots, by the Index of each input
	outside map[*storage]int32 // the slots of the first inputs, for when their hints fail
	indexed int                // the inputs that outside has

	journal journal
	uses    []use // only if there is an observer to explain a new plan to

	messages []string           // of the user's checks
	head     *runtime.HeadStart // of the transcript's plan, or nil
	feedFrom int                // the node that the head waits for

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

var recorders = sync.Pool{New: func() any { return &Recorder{outside: map[*storage]int32{}, feedFrom: never} }}

func newRecorder(f *Function, m *mode, from *root) *Recorder {
	r := recorders.Get().(*Recorder)
	r.function, r.observer, r.mode = f, f.config.Observer, m
	r.startAt(from)
	return r
}

func (r *Recorder) recycle() {
	r.startAt(nil)
	r.function, r.observer, r.mode = nil, nil, nil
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
		r = newRecorder(otherwise, m, &otherwise.tree.Load().single)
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

// tensor returns a pending tensor that holds n.
func (r *Recorder) tensor(n *graph.Node, shape []int) *Tensor {
	// Each storage needs a node of its own: guards name it so, and an ending has room for one fate a node.
	if n.ID != len(r.nodes)-1 || len(r.slots) > 0 && int(r.slots[len(r.slots)-1].id) == n.ID {
		n = r.Emit(graph.Cast, n.Type, graph.Attr{}, n)
	}
	e := &r.entries[n.ID]
	if e.view == nil || !sameShape(e.view.layout.Shape, shape) {
		e.view = &view{layout: graph.Layout{Shape: shape}}
	}
	return r.hold(n, e.view, graph.Len(shape))
}

// hold returns a pending tensor of so many elements, for the last node.
func (r *Recorder) hold(n *graph.Node, v *view, length int) *Tensor {
	both := &struct {
		tensor  Tensor
		storage storage
	}{}
	t, own := &both.tensor, &both.storage
	own.dtype, own.state, own.slot, own.length = n.DType, pending, int32(len(r.slots)), length
	t.storage, t.view, own.origin, own.contents = own, v, r.ownOrigin(), &noContents
	s := r.newSlot(own, n)
	s.input, s.made, s.keep, s.written = -1, true, r.single, true
	return t
}

// End ends the operation. In eager mode it runs it, and otherwise it gives its operands to any head start.
func (r *Recorder) End() {
	if r.single || len(r.nodes) > r.feedFrom {
		r.proceed()
	}
}

// proceed runs an eager operation, or lets a head start go on.
func (r *Recorder) proceed() {
	if r.single {
		r.flush(site{})
		r.recycle()
	} else {
		r.feedHead()
	}
}
