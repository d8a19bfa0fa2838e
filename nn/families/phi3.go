package families

import "github.com/gocompile/gocompile/nn/decoder"

func init() {
	decoder.Register(decoder.Family{ModelType: "phi3", Read: phi3, Defaults: `{
		"vocab_size": 32064, "hidden_size": 3072, "intermediate_size": 8192, "num_hidden_layers": 32, "num_attention_heads": 32,
		"rms_norm_eps": 1e-5, "max_position_embeddings": 4096, "original_max_position_embeddings": 4096, "pad_token_id": 32000}`})
}

// Phi-3, and Phi-4 after it, are Llama with fused projections. Older configs have other names for LongRoPE.
func phi3(f decoder.Fields) decoder.Architecture {
	f.Only("resid_pdrop", 0)
	attention, mlp := decoder.ReadAttention(f), decoder.ReadMLP(f, "intermediate_size")
	attention.RoPE = decoder.ReadRoPE(f, attention.HeadDim, decoder.RoPEOptions{
		Partial: true, Aliases: map[string]string{"su": "longrope", "yarn": "longrope"},
	})
	attention.Window, attention.Fused, mlp.Fused = f.Span("sliding_window"), true, true
	return uniform(f, usualLayer(attention, mlp))
}
