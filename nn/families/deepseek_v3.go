package families

import (
	"math"

	"github.com/gocompile/gocompile/nn/decoder"
)

func init() {
	decoder.Register(decoder.Family{ModelType: "deepseek_v3", Read: deepSeekV3, Defaults: `{
		"vocab_size": 129280, "hidden_size": 7168, "intermediate_size": 18432, "num_hidden_layers": 61, "rms_norm_eps": 1e-6,
		"num_attention_heads": 128, "num_key_value_heads": 128, "q_lora_rank": 1536, "kv_lora_rank": 512,
		"qk_nope_head_dim": 128, "qk_rope_head_dim": 64, "v_head_dim": 128, "rope_interleave": true, "max_position_embeddings": 4096,
		"first_k_dense_replace": 3, "moe_intermediate_size": 2048, "n_routed_experts": 256, "n_shared_experts": 1,
		"num_experts_per_tok": 8, "n_group": 8, "topk_group": 4, "norm_topk_prob": true, "routed_scaling_factor": 2.5,
		"scoring_func": "sigmoid", "topk_method": "noaux_tc"}`})
}

// DeepSeek V3 has latent attention, a few dense layers, and then experts that are chosen by groups. Its extra
// layer for predicting further tokens is not used, as in transformers.
func deepSeekV3(f decoder.Fields) decoder.Architecture {
	attention := deepSeekAttention(f)
	a := uniform(f, usualLayer(attention, deepSeekMixture(f)))
	for i := range min(f.Index("first_k_dense_replace"), len(a.Layers)) {
		a.Layers[i] = usualLayer(attention, decoder.ReadMLP(f, "intermediate_size"))
	}
	return a
}

func deepSeekAttention(f decoder.Fields) decoder.LatentAttention {
	a := decoder.LatentAttention{
		Heads: f.Count("num_attention_heads"), KVRank: f.Size("kv_lora_rank"), PlainDim: f.Count("qk_nope_head_dim"),
		ValueDim: f.Count("v_head_dim"), Bias: f.Bool("attention_bias"), Norm: decoder.Norm{Eps: 1e-6},
	}
	if f.Has("q_lora_rank") {
		a.QueryRank = f.Size("q_lora_rank")
	}
	if f.Has("num_key_value_heads") && f.Count("num_key_value_heads") != a.Heads {
		f.Refuse("num_key_value_heads", "must equal num_attention_heads")
	}
	turned := f.Count("qk_rope_head_dim")
	if turned%2 != 0 {
		f.Refuse("qk_rope_head_dim", "must be even")
	}
	a.RoPE = decoder.ReadRoPE(f, turned, decoder.RoPEOptions{})
	a.RoPE.Adjacent, a.Scale = f.Bool("rope_interleave"), a.RoPE.ScoreScale/math.Sqrt(float64(a.PlainDim+turned))
	return a
}

func deepSeekMixture(f decoder.Fields) decoder.Mixture {
	f.OneOf("scoring_func", "sigmoid")
	f.OneOf("topk_method", "noaux_tc")
	f.Only("moe_layer_freq", 1)
	m := decoder.Mixture{Experts: decoder.ReadExperts(f, f.Either("n_routed_experts", "num_local_experts"), "moe_intermediate_size")}
	m.Router = decoder.ReadRouter(f, "gate", m.Experts.Count)
	m.Router.Sigmoid, m.Router.Normalize, m.Router.Scale = true, f.Bool("norm_topk_prob"), f.Positive("routed_scaling_factor")
	m.Router.Correction = "e_score_correction_bias"
	m.Router.ReadGroups(f, m.Experts.Count)
	if shared := decoder.ReadMLP(f, "moe_intermediate_size"); f.Index("n_shared_experts") > 0 {
		shared.Width *= f.Index("n_shared_experts")
		m.Shared, m.SharedName = shared, "shared_experts"
	}
	return m
}
