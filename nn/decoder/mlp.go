package decoder

import (
	"maps"
	"slices"

	"github.com/gocompile/gocompile/tensor"
)

// An Activation is an elementwise function.
type Activation func(*tensor.Tensor) *tensor.Tensor

func geluTanh(x *tensor.Tensor) *tensor.Tensor { return x.GELU(tensor.GELUTanh) }

var activations = map[string]Activation{
	"silu": (*tensor.Tensor).SiLU, "swish": (*tensor.Tensor).SiLU, "relu": (*tensor.Tensor).ReLU,
	"gelu":     func(x *tensor.Tensor) *tensor.Tensor { return x.GELU(tensor.GELUExact) },
	"gelu_new": geluTanh, "gelu_pytorch_tanh": geluTanh,
}

// ReadActivation reads a field such as hidden_act.
func ReadActivation(f Fields, name string) Activation {
	return activations[f.OneOf(name, slices.Sorted(maps.Keys(activations))...)]
}

// An MLP is the gated feed-forward layer: down_proj(Activation(gate_proj(x)) · up_proj(x)).
type MLP struct {
	Width      int
	Activation Activation
	Bias       bool
	Fused      bool // gate_up_proj has the rows of gate_proj, then those of up_proj
}

// ReadMLP reads hidden_act, and the width from the given field.
func ReadMLP(f Fields, width string) MLP {
	return MLP{Width: f.Size(width), Activation: ReadActivation(f, "hidden_act")}
}

// Build makes MLP a [Part].
func (m MLP) Build(b Builder) Block {
	var gated func(x *tensor.Tensor) *tensor.Tensor
	if m.Fused {
		gateUp := b.Linear("gate_up_proj", b.Hidden(), 2*m.Width, m.Bias)
		gated = func(x *tensor.Tensor) *tensor.Tensor { return m.Activation.Gate(gateUp.Forward(x)) }
	} else {
		gate, up := b.Linear("gate_proj", b.Hidden(), m.Width, m.Bias), b.Linear("up_proj", b.Hidden(), m.Width, m.Bias)
		gated = func(x *tensor.Tensor) *tensor.Tensor { return m.Activation(gate.Forward(x)).Mul(up.Forward(x)) }
	}
	down := b.Linear("down_proj", m.Width, b.Hidden(), m.Bias)
	return func(x *tensor.Tensor, _ Positions) *tensor.Tensor { return down.Forward(gated(x)) }
}

// Gate returns the activation of the first half of each row, times the second half.
func (a Activation) Gate(gateUp *tensor.Tensor) *tensor.Tensor {
	halves := gateUp.Chunk(2, -1)
	return a(halves[0]).Mul(halves[1])
}
