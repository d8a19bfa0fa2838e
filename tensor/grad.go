package tensor

import (
	"slices"

	"github.com/gocompile/gocompile/trace"
)

// RequireGrad makes t a leaf, in which [Tensor.Backward] collects a gradient, and returns t. It does
// nothing if gradients flow through t already. If t is a part of another tensor, is detached from
// one or is a view of a frozen leaf, it gets a copy of its elements first and is a view no longer.
func (t *Tensor) RequireGrad() *Tensor {
	floats("RequireGrad", t).RequireGrad()
	return t
}

// Freeze stops the leaf t from collecting gradients, until the next RequireGrad, and returns t.
func (t *Tensor) Freeze() *Tensor {
	t.in("Freeze").Freeze()
	return t
}

// RequiresGrad reports whether t is a leaf, or was computed from one with the tape on.
func (t *Tensor) RequiresGrad() bool { return t.in("RequiresGrad").RequiresGrad() }

// Grad returns the gradient that the leaf t has collected, or nil if it has none.
func (t *Tensor) Grad() *Tensor { return (*Tensor)(t.in("Grad").Grad()) }

// SetGrad replaces the gradient of the leaf t. Nil clears it.
func (t *Tensor) SetGrad(grad *Tensor) { t.in("SetGrad").SetGrad((*trace.Tensor)(grad)) }

// Detach returns a view of t through which no gradient flows.
func (t *Tensor) Detach() *Tensor { return (*Tensor)(t.in("Detach").Detach()) }

// Backward adds the gradient of t, which has one element, to that of each leaf it was computed from.
// It frees what was saved for the purpose, so a second pass through an operation that saved a tensor is
// an error, compiled or not.
func (t *Tensor) Backward() {
	if t.in("Backward"); t.Len() != 1 {
		trace.Failf("Backward: the tensor has the shape %v, not one element; Sum it, or use BackwardWith", t.Shape())
	}
	t.differentiable("Backward").Backward(nil)
}

// BackwardWith is [Tensor.Backward] for a tensor of any shape, given its own gradient.
func (t *Tensor) BackwardWith(grad *Tensor) {
	x, seed := t.differentiable("BackwardWith"), grad.in("BackwardWith")
	if seed.DType() != x.DType() || !slices.Equal(seed.Shape(), x.Shape()) {
		trace.Failf("BackwardWith: a gradient of %s%v for a tensor of %s%v", seed.DType(), seed.Shape(), x.DType(), x.Shape())
	}
	x.Backward(seed)
}

func (t *Tensor) differentiable(op string) *trace.Tensor {
	if !t.in(op).RequiresGrad() {
		trace.Failf("%s: the tensor does not depend on any that needs a gradient", op)
	}
	return t.in(op)
}

// NoGrad calls fn with the tape off for this goroutine: no gradient flows through what it computes,
// and it may write to leaves in place.
func NoGrad(fn func()) { trace.NoGrad(fn) }

// Checkpoint returns fn's result, and keeps none of its intermediate values for the backward pass,
// which computes them again. Fn itself runs once. Outside a compiled function its operations still
// form one graph, and follow the rules of one.
func Checkpoint(fn func() *Tensor) *Tensor {
	return (*Tensor)(trace.Checkpoint(func() *trace.Tensor { return (*trace.Tensor)(fn()) }))
}
