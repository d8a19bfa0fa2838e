package decoder_test

import (
	"fmt"
	"slices"

	"github.com/gocompile/gocompile/nn/decoder"
	"github.com/gocompile/gocompile/tensor"
)

func init() {
	decoder.Register(decoder.Family{ModelType: "my_moe", Read: myMoE, Defaults: `{"rms_norm_eps": 1e-6}`})
}

func myMoE(f decoder.Fields) decoder.Architecture {
	f.Forbid("clip_qkv", "clipping is not supported")
	attention := decoder.ReadAttention(f)
	attention.RoPE = decoder.ReadRoPE(f, attention.HeadDim, decoder.RoPEOptions{})
	experts := decoder.ReadExperts(f, "num_experts", "intermediate_size")
	mixture := decoder.Mixture{Router: decoder.ReadRouter(f, "gate", experts.Count), Experts: experts}
	layer := decoder.PreNorm("self_attn", attention, "mlp", mixture)
	return decoder.Architecture{Norm: decoder.ReadNorm(f), Layers: slices.Repeat([]decoder.Layer{layer}, f.Layers())}
}

// The function init above has registered a family.
func ExampleRegister() {
	config, err := decoder.ParseConfig([]byte(`{"model_type": "my_moe", "vocab_size": 50, "hidden_size": 16,
		"intermediate_size": 8, "num_hidden_layers": 2, "num_attention_heads": 2, "num_experts": 4, "num_experts_per_tok": 2}`))
	if err != nil {
		panic(err)
	}
	fmt.Println(decoder.New(config).Forward(tensor.Arange(6).Reshape(2, 3)).Shape())
	// Output: [2 3 50]
}
