package families

import (
	"math"

	"github.com/gocompile/gocompile/nn/decoder"
)

func init() {
	const defaults = `{
		"vocab_size": 262208, "hidden_size": 2304, "intermediate_size": 9216, "num_hidden_layers": 26,
		"num_attention_heads": 8, "num_key_value_heads": 4, "head_dim": 256, "query_pre_attn_scalar": 256,
		"hidden_activation": "gelu_pytorch_tanh", "rms_norm_eps": 1e-6, "max_position_embeddings": 131072,
		"rope_theta": 1000000, "rope_local_base_freq": 10000, "sliding_window": 4096, "sliding_window_pattern": 6,
		"pad_token_id": 0, "tie_word_embeddings": true}`
	decoder.Register(decoder.Family{ModelType: "gemma3_text", Read: gemma3, Defaults: defaults})
	decoder.Register(decoder.Family{ModelType: "gemma3", Defaults: defaults, Multimodal: true, Renamed: true,
		Read: func(f decoder.Fields) decoder.Architecture {
			f.Forbid("final_logit_softcapping", "transformers ignores that in a multimodal Gemma 3")
			return gemma3(f)
		}})
}

// Gemma 3 has a norm on both sides of each part. Its sliding layers have a RoPE of their own.
func gemma3(f decoder.Fields) decoder.Architecture {
	f.Forbid("use_bidirectional_attention", "only causal attention is supported")
	f.Forbid("attn_logit_softcapping", "transformers ignores that in Gemma 3; make it null")
	global := biased(f, decoder.ReadAttention(f))
	global.QKNorm, global.Scale = true, 1/math.Sqrt(f.Positive("query_pre_attn_scalar"))
	local := global
	global.RoPE = decoder.ReadRoPE(f, global.HeadDim, decoder.RoPEOptions{LayerType: full})
	local.RoPE = decoder.ReadRoPE(f, local.HeadDim, decoder.RoPEOptions{LayerType: sliding, Theta: "rope_local_base_freq"})
	mlp := decoder.MLP{Width: f.Size("intermediate_size"), Activation: decoder.ReadActivation(f, "hidden_activation")}

	a := decoder.Architecture{Norm: decoder.ReadNorm(f), EmbeddingScale: math.Sqrt(float64(f.Size("hidden_size")))}
	if a.Norm.ZeroCentered = true; f.Has("final_logit_softcapping") {
		a.LogitCap = f.Positive("final_logit_softcapping")
	}
	for _, local.Window = range windows(f, f.Span("sliding_window"), func(i int) bool { return (i+1)%f.Count("sliding_window_pattern") != 0 }) {
		attention := global
		if local.Window > 0 {
			attention = local
		}
		a.Layers = append(a.Layers, decoder.Layer{
			{Before: "input_layernorm", Name: "self_attn", Part: attention, After: "post_attention_layernorm"},
			{Before: "pre_feedforward_layernorm", Name: "mlp", Part: mlp, After: "post_feedforward_layernorm"},
		})
	}
	return a
}
