package nn

import (
	"github.com/gocompile/gocompile/internal/quantize"
	"github.com/gocompile/gocompile/tensor"
	"github.com/gocompile/gocompile/trace"
)

// Quantize freezes weights, and rounds them to QLoRA's NF4: 4 bits for each element, and a scale for each 64.
// They keep their shapes and dtypes, and any operation can read them. A matrix product widens them as it goes.
// A write to one is an error, and RequireGrad widens it for good. One that is already quantized stays as it is.
//
// Pointers to the weights stay good, but views of them do not. Call it outside compiled functions.
func Quantize(weights ...*tensor.Tensor) {
	if trace.IsRecording() {
		trace.Failf("Quantize: a failed call could not undo it; call it outside the compiled function")
	}
	for _, weight := range weights {
		if (*trace.Tensor)(weight.Freeze()).Sharding() != nil {
			trace.Failf("Quantize: the weight is sharded, and shards cannot be gathered in 4 bits")
		}
		if !quantize.Is(weight) {
			quantize.Replace(weight, quantize.NF4(weight))
		}
	}
}
