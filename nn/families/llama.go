package families

import "github.com/gocompile/gocompile/nn/decoder"

func init() {
	decoder.Register(decoder.Family{ModelType: "llama", Read: llama, Defaults: `{"rms_norm_eps": 1e-6, "max_position_embeddings": 2048}`})
}

func llama(f decoder.Fields) decoder.Architecture {
	mlp := decoder.ReadMLP(f, "intermediate_size")
	mlp.Bias = f.Bool("mlp_bias")
	return uniform(f, usualLayer(biased(f, withRoPE(f)), mlp))
}
