package families

import "github.com/gocompile/gocompile/nn/decoder"

func init() {
	const defaults = `{
		"model_type": "mistral", "vocab_size": 32000, "hidden_size": 4096, "intermediate_size": 14336, "num_hidden_layers": 32,
		"num_attention_heads": 32, "num_key_value_heads": 8, "rms_norm_eps": 1e-6, "max_position_embeddings": 131072,
		"sliding_window": 4096}`
	decoder.Register(decoder.Family{ModelType: "mistral", Read: mistral, Defaults: defaults})
	decoder.Register(decoder.Family{ModelType: "ministral", Read: mistral, Defaults: defaults})
	decoder.Register(decoder.Family{ModelType: "mistral3", Read: mistral3, Defaults: defaults, Multimodal: true, Renamed: true})
}

// Mistral is Llama with a sliding window, in all layers unless layer_types says otherwise.
func mistral(f decoder.Fields) decoder.Architecture {
	window := f.Span("sliding_window")
	return windowed(f, withRoPE(f), decoder.ReadMLP(f, "intermediate_size"), windows(f, window, func(int) bool { return window > 0 }))
}

// Mistral 3 may hold a text model of any type.
func mistral3(f decoder.Fields) decoder.Architecture {
	if f.OneOf("model_type", "mistral", "ministral") == "mistral" {
		f.Forbid("layer_types", "transformers heeds that here only with a model_type of ministral")
	}
	return mistral(f)
}
