package families

import "github.com/gocompile/gocompile/nn/decoder"

func init() {
	const defaults = `{
		"vocab_size": 248320, "hidden_size": 4096, "intermediate_size": 12288, "num_hidden_layers": 32,
		"num_attention_heads": 16, "num_key_value_heads": 4, "head_dim": 256, "rms_norm_eps": 1e-6,
		"max_position_embeddings": 32768, "partial_rotary_factor": 0.25, "full_attention_interval": 4,
		"linear_conv_kernel_dim": 4, "linear_key_head_dim": 128, "linear_value_head_dim": 128,
		"linear_num_key_heads": 16, "linear_num_value_heads": 32}`
	decoder.Register(decoder.Family{ModelType: "qwen3_5_text", Read: qwen35, Defaults: defaults})
	decoder.Register(decoder.Family{ModelType: "qwen3_5", Read: qwen35, Defaults: defaults, Multimodal: true})
}

// Most layers of Qwen3.5 use the gated delta rule, and the others gated attention. For text, the three sections of
// its multimodal RoPE have the same position, so mrope_section changes nothing.
func qwen35(f decoder.Fields) decoder.Architecture {
	attention := biased(f, decoder.ReadAttention(f))
	attention.RoPE = decoder.ReadRoPE(f, attention.HeadDim, decoder.RoPEOptions{Partial: true})
	attention.QKNorm, attention.Gated = true, true
	delta := decoder.DeltaRule{
		KeyHeads: f.Count("linear_num_key_heads"), KeyDim: f.Count("linear_key_head_dim"),
		ValueHeads: f.Count("linear_num_value_heads"), ValueDim: f.Count("linear_value_head_dim"),
		Taps: f.Count("linear_conv_kernel_dim"), Activation: decoder.ReadActivation(f, "hidden_act"), Norm: decoder.ReadNorm(f),
	}
	if delta.ValueHeads%delta.KeyHeads != 0 {
		f.Refuse("linear_num_key_heads", "must divide linear_num_value_heads")
	}

	const linear = "linear_attention"
	mlp := decoder.ReadMLP(f, "intermediate_size")
	a := uniform(f, usualLayer(attention, mlp))
	a.Norm.ZeroCentered = true
	for i, kind := range f.LayerTypes(func(i int) string {
		if (i+1)%f.Count("full_attention_interval") == 0 {
			return full
		}
		return linear
	}, full, linear) {
		if kind == linear {
			a.Layers[i] = decoder.PreNorm("linear_attn", delta, "mlp", mlp)
		}
	}
	return a
}
