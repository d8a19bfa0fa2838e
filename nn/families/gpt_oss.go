package families

import (
	"math"

	"github.com/gocompile/gocompile/nn/decoder"
	"github.com/gocompile/gocompile/tensor"
)

func init() {
	decoder.Register(decoder.Family{ModelType: "gpt_oss", Read: gptOSS, Defaults: `{
		"vocab_size": 201088, "hidden_size": 2880, "intermediate_size": 2880, "num_hidden_layers": 36,
		"num_attention_heads": 64, "num_key_value_heads": 8, "head_dim": 64, "attention_bias": true, "sliding_window": 128,
		"rms_norm_eps": 1e-5, "max_position_embeddings": 131072, "rope_theta": 150000,
		"rope_parameters": {"rope_type": "yarn", "factor": 32, "truncate": false, "original_max_position_embeddings": 4096},
		"num_local_experts": 128, "num_experts_per_tok": 4, "router_aux_loss_coef": 0.001}`})
}

const swigluLimit = 7

// gpt-oss has attention sinks, a window in every other layer, and biases throughout.
func gptOSS(f decoder.Fields) decoder.Architecture {
	f.Only("swiglu_limit", swigluLimit)
	attention := biased(f, withRoPE(f))
	attention.Sinks = true
	experts := decoder.Experts{
		Count: f.Count(f.Either("num_local_experts", "num_experts")), Width: f.Size("intermediate_size"),
		Gate: clampedGate, Bias: true, Layout: decoder.DeclaredInputFirst,
	}
	router := decoder.ReadRouter(f, "router", experts.Count)
	router.Bias, router.Normalize = true, true
	everyOther := windows(f, f.Span("sliding_window"), func(i int) bool { return i%2 == 0 })
	return windowed(f, attention, decoder.Mixture{Router: router, Experts: experts}, everyOther)
}

// clampedGate takes rows in which the gates and the values that they let through alternate.
func clampedGate(gateUp *tensor.Tensor) *tensor.Tensor {
	pairs := gateUp.Reshape(-1, gateUp.Dim(1)/2, 2)
	gate, up := pairs.Select(2, 0).Clamp(math.Inf(-1), swigluLimit), pairs.Select(2, 1).Clamp(-swigluLimit, swigluLimit)
	return up.AddScalar(1).Mul(gate.Mul(gate.Scale(1.702).Sigmoid()))
}
