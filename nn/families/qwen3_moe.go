package families

import (
	"slices"

	"github.com/gocompile/gocompile/nn/decoder"
)

func init() {
	decoder.Register(decoder.Family{ModelType: "qwen3_moe", Read: qwen3MoE, Defaults: `{
		"vocab_size": 151936, "hidden_size": 2048, "intermediate_size": 6144, "num_hidden_layers": 24,
		"num_attention_heads": 32, "num_key_value_heads": 4, "rms_norm_eps": 1e-6, "max_position_embeddings": 32768,
		"sliding_window": 4096, "decoder_sparse_step": 1, "moe_intermediate_size": 768, "num_experts": 128,
		"num_experts_per_tok": 8, "router_aux_loss_coef": 0.001}`})
}

// Qwen3-MoE is Qwen3 with many small experts.
func qwen3MoE(f decoder.Fields) decoder.Architecture {
	attention := biased(f, withRoPE(f))
	attention.QKNorm, attention.Window = true, qwenWindow(f)
	experts := decoder.ReadExperts(f, f.Either("num_experts", "num_local_experts"), "moe_intermediate_size")
	router := decoder.ReadRouter(f, "gate", experts.Count)
	router.Normalize = f.Bool("norm_topk_prob")

	a := uniform(f, usualLayer(attention, decoder.Mixture{Router: router, Experts: experts}))
	dense, step := f.Ints("mlp_only_layers"), f.Count("decoder_sparse_step")
	for i := range a.Layers {
		if slices.Contains(dense, i) || (i+1)%step != 0 {
			a.Layers[i] = usualLayer(attention, decoder.ReadMLP(f, "intermediate_size"))
		}
	}
	return a
}
