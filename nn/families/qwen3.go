package families

import "github.com/gocompile/gocompile/nn/decoder"

func init() {
	decoder.Register(decoder.Family{ModelType: "qwen3", Read: qwen3, Defaults: `{"head_dim": 128,` + qwen2Defaults + "}"})
}

// Qwen3 norms each head of queries and keys.
func qwen3(f decoder.Fields) decoder.Architecture {
	attention := biased(f, withRoPE(f))
	attention.QKNorm = true
	return windowed(f, attention, decoder.ReadMLP(f, "intermediate_size"), qwenWindows(f))
}
