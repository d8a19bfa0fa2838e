package tensor

import (
	"github.com/gocompile/gocompile/trace"
)

// This file holds the transformations of a computation: its gradients as values, and its map over samples.

// Gradients returns the gradient of loss, which has one element, for each input. An input may be a leaf or
// any value on the way, but must need a gradient. One that the loss does not depend on gets zeros, and a view
// gets the gradient of the elements that it shows, by whichever view they were used.
//
// It touches no tensor's Grad and frees nothing. Its results can be differentiated in turn, to any order, and
// count as computed from the loss. Inside [NoGrad] they are constants, and nothing is saved for them.
func Gradients(loss *Tensor, inputs ...*Tensor) []*Tensor {
	const op = "Gradients"
	if loss.in(op); loss.Len() != 1 {
		trace.Failf("%s: the loss has the shape %v, not one element; Sum it", op, loss.Shape())
	}
	xs := make([]*trace.Tensor, len(inputs))
	for i, x := range inputs {
		if xs[i] = floats(op, x); !x.RequiresGrad() {
			trace.Failf("%s: input %d needs no gradient; call RequireGrad on it before the loss is computed", op, i)
		}
	}
	return wrapped(trace.Gradients(loss.differentiable(op), xs))
}

// VMap applies fn to each index of the inputs' first dimension, all at once, and stacks the results. Tensors
// that fn captures are shared, and [Gradients] for them, taken inside fn, are for that index alone.
//
// Fn runs once, on copies that stand for one sample, and each of its operations becomes one on all samples. So it
// cannot cause a break, call Backward, or put a sample's values anywhere but in its results. Each sample
// draws random numbers of its own. Outside a compiled function the operations still form one graph.
func VMap(fn func(xs ...*Tensor) []*Tensor, xs ...*Tensor) []*Tensor {
	const op = "VMap"
	if fn == nil || len(xs) == 0 {
		trace.Failf("%s: needs a function and at least one input", op)
	}
	for i, x := range xs {
		if x.in(op).Rank() == 0 {
			trace.Failf("%s: input %d has no dimension to map over; let the function capture it", op, i)
		}
		if x.Dim(0) != xs[0].Dim(0) {
			trace.Failf("%s: the inputs of shapes %v and %v differ in their first dimension", op, xs[0].Shape(), x.Shape())
		}
	}
	return wrapped(trace.Map(unwrapped(op, xs), func(samples []*trace.Tensor) []*trace.Tensor {
		return unwrapped(op, fn(wrapped(samples)...))
	}))
}

func unwrapped(op string, tensors []*Tensor) []*trace.Tensor {
	own := make([]*trace.Tensor, len(tensors))
	for i, t := range tensors {
		own[i] = t.in(op)
	}
	return own
}

func wrapped(own []*trace.Tensor) []*Tensor {
	tensors := make([]*Tensor, len(own))
	for i, t := range own {
		tensors[i] = (*Tensor)(t)
	}
	return tensors
}
