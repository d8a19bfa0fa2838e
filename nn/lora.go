package nn

import "github.com/gocompile/gocompile/tensor"

// LoRAConfig describes a low-rank adapter. Its fields mean what r, lora_alpha and
// lora_dropout mean in Hugging Face's PEFT.
type LoRAConfig struct {
	Rank    int
	Alpha   float64 // the adapter's output is scaled by Alpha/Rank
	Dropout float64 // the chance that an element of the adapter's input is dropped
}

// LoRA is a trainable low-rank change, Scale·B·A, to a weight that stays frozen.
// For a stack of weights, A and B have the stack's leading dimensions too.
type LoRA struct {
	A       *tensor.Tensor // [rank, in]
	B       *tensor.Tensor // [out, rank]
	Scale   float64
	Dropout float64 // set it to 0 to evaluate
}

// NewLoRA returns an adapter for weight [..., out, in], shape-only if weight is.
// B starts at zero, so at first the adapter changes nothing.
func NewLoRA(weight *tensor.Tensor, c LoRAConfig) *LoRA {
	out, in := weight.Dim(-2), weight.Dim(-1)
	stacked := func(rows, columns int) []int {
		return append(append([]int{}, weight.Shape()[:weight.Rank()-2]...), rows, columns)
	}
	l := &LoRA{Scale: c.Alpha / float64(c.Rank), Dropout: c.Dropout}
	if weight.IsShapeOnly() {
		l.A = tensor.ShapeOnly(tensor.F32, stacked(c.Rank, in)...).RequireGrad()
		l.B = tensor.ShapeOnly(tensor.F32, stacked(out, c.Rank)...).RequireGrad()
	} else {
		l.A = uniformWeight(in, stacked(c.Rank, in)...)
		l.B = tensor.Zeros(tensor.F32, stacked(out, c.Rank)...).RequireGrad()
	}
	return l
}

// Forward maps x [..., in] to the change [..., out] in the adapted layer's result.
func (l *LoRA) Forward(x *tensor.Tensor) *tensor.Tensor {
	if l.Dropout > 0 {
		x = x.Dropout(l.Dropout)
	}
	// Scaling between the products touches rank columns rather than out.
	return x.MatMul(l.A.Transpose(-2, -1)).Scale(l.Scale).MatMul(l.B.Transpose(-2, -1))
}

// Delta returns the change [..., out, in] that merging makes to the adapted weight.
func (l *LoRA) Delta() *tensor.Tensor {
	return l.B.MatMul(l.A).Scale(l.Scale)
}

// NamedParameters lists "lora_A.weight" and "lora_B.weight", as PEFT names them.
func (l *LoRA) NamedParameters() []Parameter {
	return []Parameter{{"lora_A.weight", l.A}, {"lora_B.weight", l.B}}
}
