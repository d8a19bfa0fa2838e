package nn

import (
	"github.com/gocompile/gocompile/tensor"
	"github.com/gocompile/gocompile/trace"
)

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
	Dropout Dropout // of the input
}

// NewLoRA returns an F32 adapter for weight [..., out, in], shape-only if weight is.
// B starts at zero, so at first the adapter changes nothing.
func NewLoRA(weight *tensor.Tensor, c LoRAConfig) *LoRA {
	shape := (*trace.Tensor)(weight).WholeShape()
	out, in := weight.Dim(-2), weight.Dim(-1)
	if weight.Rank() == 2 {
		out = shape[0]
	}
	stacked := func(rows, columns int) []int {
		return append(append([]int{}, shape[:weight.Rank()-2]...), rows, columns)
	}
	l := &LoRA{Scale: c.Alpha / float64(c.Rank), Dropout: Dropout{P: c.Dropout}}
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
	// Scaling between the products touches rank columns rather than out.
	return project(project(l.Dropout.Forward(x), l.A).Scale(l.Scale), l.B)
}

// Delta returns the change [..., out, in] that merging makes to the adapted weight. It is
// F32 if the adapter is a half. If that is sharded, all ranks must call it, and each gets its own rows.
func (l *LoRA) Delta() *tensor.Tensor {
	a := l.A
	if shard := (*trace.Tensor)(a); shard.Sharding() != nil && a.Rank() == 2 {
		a = (*tensor.Tensor)(shard.Whole())
	}
	var product *tensor.Tensor
	tensor.Autocast(tensor.F32, func() { product = l.B.MatMul(a) })
	return product.Scale(l.Scale)
}

// Members has "lora_A.weight", "lora_B.weight" and "lora_dropout", as PEFT names them.
func (l *LoRA) Members() Group {
	return Group{"lora_A.weight": Parameter(l.A), "lora_B.weight": Parameter(l.B), "lora_dropout": &l.Dropout}
}
