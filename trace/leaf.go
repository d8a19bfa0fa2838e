package trace

import (
	"slices"
	"sync/atomic"

	"github.com/gocompile/gocompile/graph"
)

// leaf is where the gradient of a storage with no history collects. It does not point to the storage,
// so the tape never keeps one alive.
type leaf struct {
	dtype  graph.DType
	shape  []int
	frozen bool
	grad   *Tensor
	owner  atomic.Pointer[Recorder] // whose journal holds the old gradient

	sharding *Sharding
	encoding Encoding
}

// edge is a port of a record: the output that a storage holds, or a value that a gradient was computed from.
type edge struct {
	record *record
	output int
}

// sink is where a variable's gradient goes: to a leaf, or further back along the tape.
type sink struct {
	leaf *leaf
	edge edge
}

func (s sink) isNone() bool { return s == sink{} }

func (s *storage) sink() sink {
	if s.leaf != nil && !s.leaf.frozen {
		return sink{leaf: s.leaf}
	}
	return sink{edge: s.edge}
}

// RequiresGrad reports whether a gradient can flow through t.
func (t *Tensor) RequiresGrad() bool {
	if t.detached {
		return false
	}
	if r := current().recorder; r != nil {
		if s := r.find(t.storage); s != nil && (s.rebased || r.carries(s.value)) {
			return r.carries(s.value)
		}
	}
	return !t.storage.sink().isNone()
}

// RequireGrad makes t a leaf, unless gradients flow through it already. A leaf is a whole storage, so
// a tensor that is a part of one, is detached from one or is a view of a frozen leaf first gets a copy of its own.
func (t *Tensor) RequireGrad() {
	if t.RequiresGrad() {
		return
	}
	if !t.IsWhole() || t.IsQuantized() || t.detached || t.storage.leaf != nil && t.ownLeaf() == nil {
		r := Begin("RequireGrad", t)
		t.become(r.Result(r.Read(t)))
	}
	s := t.storage
	if s.leaf == nil {
		assignOf(s, &s.own().leaf, &leaf{dtype: s.dtype, shape: t.layout.Shape})
	}
	assignOf(s, &s.leaf.frozen, false)
	if s.marks&ofGradient != 0 {
		assignOf(s, &s.marks, s.marks&^ofGradient)
	}
	if r := current().recorder; r != nil {
		if slot := r.find(s); slot != nil {
			if slot.variable = nil; slot.rebased {
				slot.rebased = false
				assignOf(s, &s.edge, edge{})
			}
		}
	}
}

// become makes t stand for another tensor, until a failure takes that one's value away. If the recording
// has created t, it is left with no value: it was never meant as a view, and must not pass for one.
func (t *Tensor) become(other *Tensor) {
	if r, old, now := current().recorder, *t, *other; r != nil && !r.created(t.storage) && t.creator != r.ownOrigin() {
		r.journal.onUndo(func() {
			if t.storage == now.storage { // a sharded weight has been put back already
				*t = old
			}
		})
	}
	*t = *other
}

// Freeze stops a leaf from collecting gradients.
func (t *Tensor) Freeze() {
	if l := t.ownLeaf(); l != nil {
		assignOf(t.storage, &l.frozen, true)
	} else if t.RequiresGrad() {
		Failf("Freeze: the tensor is not a leaf; use Detach")
	}
}

// ownLeaf returns the leaf that t is, or nil if it is none or only a view of one.
func (t *Tensor) ownLeaf() *leaf {
	if t.storage.leaf != nil {
		t.settle() // a padded piece has the layout of the whole
	}
	if l := t.storage.leaf; l != nil && !t.detached && t.layout.Strides == nil && slices.Equal(l.shape, t.layout.Shape) {
		return l
	}
	return nil
}

// Grad returns the gradient that a leaf has collected, or nil.
func (t *Tensor) Grad() *Tensor {
	if l := t.ownLeaf(); l != nil {
		l.noteUse()
		return l.grad
	}
	return nil
}

// SetGrad replaces a leaf's gradient.
func (t *Tensor) SetGrad(grad *Tensor) {
	l := t.ownLeaf()
	switch {
	case grad != nil && l == nil:
		Failf("SetGrad: the tensor is not a leaf; call RequireGrad first")
	case grad != nil && (grad.DType() != t.DType() || !slices.Equal(grad.Shape(), l.shape)):
		Failf("SetGrad: a gradient of %s%v for a tensor of %s%v", grad.DType(), grad.Shape(), t.DType(), l.shape)
	case grad != nil || l != nil && l.grad != nil:
		l.change(func() { l.grad = l.sharded(grad) })
	}
}

// accumulate adds grad, which has a storage to itself, to the leaf's gradient.
func (l *leaf) accumulate(grad *Tensor) {
	if grad == zero {
		r := Begin("Backward")
		grad = r.Result(r.Const(graph.Type{DType: l.dtype, Shape: l.shape}, 0))
	}
	if grad.storage.marks |= ofGradient; !slices.Equal(grad.layout.Shape, l.shape) {
		grad.view = &view{layout: graph.Layout{Shape: l.shape}}
	}
	if l.frozen {
		return
	}
	l.change(func() {
		if l.noteUse(); l.grad == nil {
			l.grad = l.sharded(grad)
		} else {
			addInto(l.grad, grad)
		}
	})
}

// addInto adds a term that nothing else refers to into sum.
func addInto(sum, term *Tensor) {
	r := Begin("Backward", sum)
	r.Write(sum, r.Apply(graph.Add, r.Read(sum), r.Reshape(r.Read(term), sum.layout.Shape...)))
	term.Free()
}
