package families

import "github.com/gocompile/gocompile/nn/decoder"

func init() {
	decoder.Register(decoder.Family{ModelType: "mixtral", Read: mixtral, Defaults: `{
		"vocab_size": 32000, "hidden_size": 4096, "intermediate_size": 14336, "num_hidden_layers": 32,
		"num_attention_heads": 32, "num_key_value_heads": 8, "rms_norm_eps": 1e-5, "max_position_embeddings": 131072,
		"rope_theta": 1000000, "num_local_experts": 8, "num_experts_per_tok": 2, "router_aux_loss_coef": 0.001}`})
}

// Mixtral is Mistral with a few large experts.
func mixtral(f decoder.Fields) decoder.Architecture {
	f.Only("router_jitter_noise", 0)
	attention := withRoPE(f)
	attention.Window = f.Span("sliding_window")
	experts := decoder.ReadExperts(f, f.Either("num_local_experts", "num_experts"), "intermediate_size")
	experts.Apart = [3]string{"w1", "w3", "w2"}
	router := decoder.ReadRouter(f, "gate", experts.Count)
	router.Normalize = true
	return uniform(f, usualLayer(attention, decoder.Mixture{Router: router, Experts: experts, StoredName: "block_sparse_moe"}))
}
