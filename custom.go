package gocompile

import (
	"slices"

	"github.com/gocompile/gocompile/tensor"
	"github.com/gocompile/gocompile/trace"
)

// Custom is an operation written in Go, with a gradient of its own. Its functions run eagerly, with the
// tape off, and may read values freely. In a compiled function each of them is a break.
type Custom struct {
	Name string // for reports and errors

	// Forward computes the outputs from copies of the inputs.
	Forward func(inputs []*tensor.Tensor) (outputs []*tensor.Tensor)

	// Backward returns each input's gradient, or nil for one that has none. Grads holds each output's:
	// zeros if none reached it, and nil if it is not floats. If Backward is nil, no gradient flows.
	Backward func(inputs, outputs, grads []*tensor.Tensor) []*tensor.Tensor
}

// Apply returns the operation's outputs.
func (c Custom) Apply(inputs ...*tensor.Tensor) []*tensor.Tensor {
	if c.Forward == nil {
		trace.Failf("%s: the custom operation has no Forward", c.Name)
	}
	// The copies are whole storages, which is what the tape connects, and later writes miss them.
	tracked := c.copies(inputs)
	var results []*tensor.Tensor
	trace.Disable(c.cause("Forward"), func() {
		var outputs []*tensor.Tensor
		inputs := make([]*tensor.Tensor, len(tracked))
		for i, t := range tracked {
			inputs[i] = t.Detach()
		}
		tensor.NoGrad(func() {
			outputs = c.Forward(slices.Clone(inputs))
			if results = c.copies(outputs); c.Backward != nil {
				outputs = c.copies(outputs) // Forward may use their memory again
			}
		})
		if c.Backward != nil {
			trace.Connect(handles(tracked), handles(results), func(grads []*trace.Tensor) (own []*trace.Tensor) {
				trace.Disable(c.cause("Backward"), func() { own = handles(c.gradients(inputs, outputs, grads)) })
				return own
			})
		}
	})
	return results
}

func (c Custom) cause(part string) trace.Cause {
	return trace.Cause{
		Op:     c.Name,
		Reason: "the " + part + " of the custom operation " + c.Name + " runs eagerly",
		Hint:   "write it with tensor operations, which are compiled and differentiated",
	}
}

func (c Custom) copies(tensors []*tensor.Tensor) []*tensor.Tensor {
	copies := make([]*tensor.Tensor, len(tensors))
	for i, t := range tensors {
		operand(c.Name, t)
		copies[i] = t.Reshape(t.Shape()...).Clone().Keep() // a reshaped piece of a split has no padding
	}
	return copies
}

func (c Custom) gradients(inputs, outputs []*tensor.Tensor, arrived []*trace.Tensor) []*tensor.Tensor {
	grads := make([]*tensor.Tensor, len(outputs))
	for i, out := range outputs {
		if arrived[i] != nil {
			grads[i] = (*tensor.Tensor)(arrived[i]).Reshape(out.Shape()...)
		} else if out.DType().IsFloat() {
			grads[i] = tensor.Zeros(out.DType(), out.Shape()...)
		}
	}
	own := slices.Clone(c.Backward(slices.Clone(inputs), slices.Clone(outputs), grads))
	if len(own) != len(inputs) {
		trace.Failf("%s: Backward returned %d gradients for %d inputs", c.Name, len(own), len(inputs))
	}
	for i, grad := range own {
		if grad == nil {
			continue
		}
		if in := inputs[i]; grad.DType() != in.DType() || !slices.Equal(grad.Shape(), in.Shape()) {
			trace.Failf("%s: Backward returned %s%v for input %d, which is %s%v", c.Name, grad.DType(), grad.Shape(), i, in.DType(), in.Shape())
		}
		own[i] = grad.Clone()
	}
	return own
}

func handles(tensors []*tensor.Tensor) []*trace.Tensor {
	own := make([]*trace.Tensor, len(tensors))
	for i, t := range tensors {
		own[i] = (*trace.Tensor)(t)
	}
	return own
}
