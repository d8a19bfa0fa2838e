package trace

import (
	"slices"

	"github.com/gocompile/gocompile/graph"
)

// This file turns reads and writes of tensors into nodes.

// slotOf returns the slot of t's storage, which becomes an input if it is new to the recording. The
// slot moves when another is added.
func (r *Recorder) slotOf(t *Tensor) *slot {
	if known := r.find(t.storage); known != nil {
		return known
	}
	return r.newInput(t)
}

func (r *Recorder) newInput(t *Tensor) *slot {
	s, at, made := t.storage, int32(len(r.slots)), r.made(t.storage)
	if made {
		s.slot = at
	} else {
		if !s.markRead() {
			r.Failf("%s", inUse)
		}
		if why := s.unusable(); why != "" {
			s.users.Add(-1)
			r.Failf("%s", why)
		}
		if s.hint.Load() != at {
			s.hint.Store(at)
		}
	}
	// Under a view the storage's own shape means nothing. This one keeps the view's rank in the guard.
	shape := t.layout.Shape
	if t.layout.Strides != nil {
		shape = append(slices.Repeat([]int{1}, max(t.Rank(), 1)-1), s.length)
	}
	added := r.newSlot(s, r.numbered(graph.Input, graph.Type{DType: s.dtype, Shape: shape}, len(r.inputs)))
	added.input, added.made, added.fill = int32(len(r.inputs)), made, s.fill
	r.inputs = append(r.inputs, at)
	return added
}

// operand is slotOf for a tensor that an operation reads or writes.
func (r *Recorder) operand(t *Tensor) *slot {
	if t.storage.marks != 0 {
		r.heed(t)
	}
	at, s := len(r.nodes), r.find(t.storage)
	if s == nil {
		s = r.newInput(t)
	}
	if r.explains() {
		flows := !r.mode.noGrad && !t.detached && (r.has(s.value, tracked) || !s.rebased && !s.storage.sink().isNone())
		r.uses.note(t, use{op: r.op, began: int32(r.began), node: int32(at), source: s.id, withGrad: flows})
	}
	return s
}

// Read returns the node for t's present value.
func (r *Recorder) Read(t *Tensor) *graph.Node {
	n := r.base(t)
	if t.layout.Strides == nil && sameShape(t.layout.Shape, n.Shape) {
		return n
	}
	return r.View(n, t.layout)
}

// ReadReshaped returns t's elements in another shape.
func (r *Recorder) ReadReshaped(t *Tensor, shape ...int) *graph.Node {
	if t.layout.Strides == nil {
		return r.Reshape(r.base(t), shape...)
	}
	return r.Reshape(r.Read(t), shape...)
}

// ReadAs returns t as a dtype, broadcast to a shape.
func (r *Recorder) ReadAs(t *Tensor, dtype graph.DType, shape []int) *graph.Node {
	switch {
	case t.DType() != dtype && t.layout.Strides != nil && t.layout.Len() == t.storage.length && t.layout.Broadcasts() == 0:
		// Convert in memory order, so that the gradient of a transposed weight is not transposed twice.
		return r.View(r.Cast(r.base(t), dtype), t.layout.Expand(shape))
	case slices.Equal(t.layout.Shape, shape):
		return r.Cast(r.Read(t), dtype)
	case t.DType() != dtype:
		return r.View(r.Cast(r.Read(t), dtype), graph.RowMajor(t.layout.Shape).Expand(shape))
	case t.Rank() == 0:
		return r.View(r.base(t), graph.Layout{Shape: shape, Strides: noStrides[:len(shape):len(shape)], Offset: t.layout.Offset})
	}
	return r.View(r.base(t), t.strided().Expand(shape))
}

var noStrides [graph.MaxRank]int

// base returns the value of t's whole storage, connected to the tape as t and the mode require.
func (r *Recorder) base(t *Tensor) *graph.Node {
	if t.IsQuantized() {
		return r.dequantize(t.storage)
	}
	s := r.operand(t)
	if r.mode.noGrad || t.detached {
		if r.carries(s.value) {
			return r.Apply(graph.Detach, s.value)
		}
		return s.value
	}
	to := s.storage.sink()
	if s.rebased || to.isNone() {
		return s.value
	}
	if s.variable == nil || s.variable.Args[0] != s.value {
		s.variable = r.variable(s.value, to)
	}
	if to.leaf.isReplica() && r.op != unshard {
		return r.replica(s.variable)
	}
	return s.variable
}

// variable records a value whose gradient goes to a sink.
func (r *Recorder) variable(value *graph.Node, to sink) *graph.Node {
	n := r.numbered(graph.Variable, graph.Type{}, len(r.sinks), value)
	r.sinks = append(r.sinks, to)
	return n
}

// Write ends the operation by giving t's elements the values of n, which has t's type.
func (r *Recorder) Write(t *Tensor, n *graph.Node) {
	taping := !r.mode.noGrad && !t.detached
	switch {
	case t.layout.Strides != nil && t.layout.Broadcasts() != 0 && n.Len() > 0:
		r.Failf("the tensor is expanded, so several of its elements are the same memory; Clone it first")
	case taping && t.storage.sink().leaf != nil:
		r.Failf("the tensor is a leaf that needs a gradient; write to it inside tensor.NoGrad")
	case t.detached && r.carries(n):
		r.Failf("a value that needs a gradient cannot be written through a detached view; Clone the view first")
	}
	var s *slot
	if t.layout.Strides == nil {
		s = r.operand(t)
	} else {
		n = r.Emit(graph.Update, graph.Type{}, graph.Attr{Strides: t.layout.Strides, Offset: t.layout.Offset}, r.base(t), n)
		s = r.slotOf(t)
	}
	if r.has(n, mapped) && !r.isSamplesOwn(t.storage) {
		r.Failf("inside VMap, a sample's values can be written only to a tensor that the mapped function has computed; Clone it there first")
	}
	if !s.written && !s.made && !s.storage.users.CompareAndSwap(1, -1) {
		r.Failf("%s", inUse)
	}
	if !taping && r.carries(s.value) {
		n = r.Apply(graph.Attach, r.Reshape(n, s.value.Shape...), s.value)
	} else if r.carries(n) && r.isAnothers(n) {
		n = r.Emit(graph.Cast, n.Type, graph.Attr{}, n)
	}
	if r.marks != 0 {
		t.storage.marks |= r.marks
	}
	r.entries[n.ID].traits |= fromTensor
	s.value, s.written, s.rebased = n, true, s.rebased || taping
	t.storage.own().writes.Add(1)
	r.End()
}

// Keep makes sure that t is stored when the present compiled call, if any, next runs.
func (t *Tensor) Keep() {
	r := current().recorder
	if r == nil {
		return
	}
	if t.isPadded() {
		t.piece.keepSize()
	}
	if r.made(t.storage) {
		r.slotOf(t).keep = true
	}
}
