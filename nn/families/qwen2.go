package families

import "github.com/gocompile/gocompile/nn/decoder"

const qwen2Defaults = `
	"vocab_size": 151936, "hidden_size": 4096, "intermediate_size": 22016, "num_hidden_layers": 32,
	"num_attention_heads": 32, "num_key_value_heads": 32, "rms_norm_eps": 1e-6, "max_position_embeddings": 32768,
	"sliding_window": 4096, "max_window_layers": 28`

func init() {
	decoder.Register(decoder.Family{ModelType: "qwen2", Read: qwen2, Defaults: "{" + qwen2Defaults + "}"})
}

// Qwen2 and Qwen2.5 are Llama with biases on queries, keys and values.
func qwen2(f decoder.Fields) decoder.Architecture {
	attention := withRoPE(f)
	attention.Bias = true
	return windowed(f, attention, decoder.ReadMLP(f, "intermediate_size"), qwenWindows(f))
}

func qwenWindow(f decoder.Fields) int {
	if f.Bool("use_sliding_window") {
		return f.Span("sliding_window")
	}
	return 0
}

func qwenWindows(f decoder.Fields) []int {
	window := qwenWindow(f)
	return windows(f, window, func(i int) bool { return window > 0 && i >= f.Index("max_window_layers") })
}
