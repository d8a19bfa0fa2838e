package families

import (
	"slices"

	"github.com/gocompile/gocompile/nn/decoder"
)

func init() {
	const defaults = `{
		"num_key_value_heads": 8, "head_dim": 128, "rms_norm_eps": 1e-5, "rope_theta": 500000, "max_position_embeddings": 131072,
		"use_qk_norm": true, "attn_temperature_tuning": true, "floor_scale": 8192, "attn_scale": 0.1,
		"no_rope_layer_interval": 4, "attention_chunk_size": 8192, "intermediate_size_mlp": 16384,
		"num_local_experts": 16, "num_experts_per_tok": 1, "interleave_moe_layer_step": 1, "router_aux_loss_coef": 0.001}`
	decoder.Register(decoder.Family{ModelType: "llama4_text", Read: llama4, Defaults: defaults})
	decoder.Register(decoder.Family{ModelType: "llama4", Read: llama4, Defaults: defaults, Multimodal: true})
}

// Most layers of Llama 4 have RoPE and attend within chunks. The others have no positions, and see everything.
func llama4(f decoder.Fields) decoder.Architecture {
	turned := biased(f, withRoPE(f))
	unturned := turned
	turned.RoPE.Adjacent, turned.UnitQK, unturned.RoPE = true, f.Bool("use_qk_norm"), nil
	if f.Bool("attn_temperature_tuning") {
		unturned.Sharpening = decoder.Sharpening{Period: f.Positive("floor_scale"), Scale: f.Float("attn_scale")}
	}
	const chunked = "chunked_attention"
	// Despite the field's name, 1 marks a layer that has RoPE.
	turns := f.LayerSwitches("no_rope_layers", func(i int) bool { return (i+1)%f.Count("no_rope_layer_interval") != 0 })
	types := f.LayerTypes(func(i int) string {
		if turns[i] {
			return chunked
		}
		return full
	}, chunked, full)

	dense, mixture := decoder.ReadMLP(f, "intermediate_size_mlp"), llama4Mixture(f)
	listed, step := f.Ints("moe_layers"), f.Count("interleave_moe_layer_step")
	a := decoder.Architecture{Norm: decoder.ReadNorm(f)}
	for i, kind := range types {
		attention, feedForward := unturned, decoder.Part(dense)
		if turns[i] {
			attention = turned
		}
		if kind == chunked {
			attention.Chunk = f.Span("attention_chunk_size")
		}
		if slices.Contains(listed, i) || listed == nil && (i+1)%step == 0 {
			feedForward = mixture
		}
		a.Layers = append(a.Layers, decoder.PreNorm("self_attn", attention, "feed_forward", feedForward))
	}
	return a
}

func llama4Mixture(f decoder.Fields) decoder.Mixture {
	m := decoder.Mixture{
		Experts: decoder.ReadExperts(f, "num_local_experts", "intermediate_size"), WeightInputs: true,
		Shared: decoder.ReadMLP(f, "intermediate_size"), SharedName: "shared_expert",
	}
	m.Router = decoder.ReadRouter(f, "router", m.Experts.Count)
	m.Router.Sigmoid, m.Experts.Layout = true, decoder.InputFirst
	return m
}
