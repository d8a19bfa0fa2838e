package decoder

import (
	"math"
	"slices"
	"strings"
	"testing"
)

// configJSON is a small config. Settings later in it override the earlier ones.
func configJSON(modelType, settings string) []byte {
	return []byte(`{"model_type":"` + modelType + `","vocab_size":32,"hidden_size":16,"intermediate_size":24,
		"num_hidden_layers":2,"num_attention_heads":2,"num_key_value_heads":1,"head_dim":8` + settings + `}`)
}

func parse(t *testing.T, data []byte) *Config {
	t.Helper()
	c, err := ParseConfig(data)
	check(t, err)
	return c
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t *testing.T, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("got error %v, want one with %s", err, want)
	}
}

func TestRoPESpellings(t *testing.T) {
	const llama3 = `"rope_type":"llama3","factor":4,"low_freq_factor":1,"high_freq_factor":4,"original_max_position_embeddings":100`
	kept := (10/(2*math.Pi) - 1) / 3
	for settings, want := range map[string][]float64{
		`,"rope_scaling":null,"eos_token_id":[1,2]`:                                              {1, 0.1, 0.01, 0.001},
		`,"rope_theta":16`:                                                                       {1, 0.5, 0.25, 0.125},
		`,"rope_parameters":{"rope_theta":16,"rope_type":"default"}`:                             {1, 0.5, 0.25, 0.125},
		`,"rope_theta":16,"rope_scaling":{"type":"linear","factor":2}`:                           {0.5, 0.25, 0.125, 0.0625},
		`,"rope_scaling":{},"rope_parameters":{"type":"linear","factor":2}`:                      {0.5, 0.05, 0.005, 0.0005},
		`,"rope_theta":16,"rope_scaling":{"type":"default"},"rope_parameters":{"rope_theta":81}`: {1, 0.5, 0.25, 0.125},
		`,"original_max_position_embeddings":1,"rope_scaling":{` + llama3 + `}`:                  {0.25, 0.025, 0.0025, 0.00025},
		`,"time_step_limit":[0.0,Infinity],"x":NaN,"is_causal":true`:                             {1, 0.1, 0.01, 0.001},
		`,"rope_scaling":{` + llama3 + `}`:                                                       {1, 0.1 * (kept + (1-kept)/4), 0.0025, 0.00025},
		`,"rope_parameters":{` + llama3 + `,"low_freq_factor":4}`:                                {1, 0.025, 0.0025, 0.00025},
	} {
		got := parse(t, configJSON("llama", settings)).architecture.Layers[0][0].Part.(Attention).RoPE.Frequencies
		if !slices.EqualFunc(got, want, func(a float32, b float64) bool { return math.Abs(float64(a)/b-1) < 1e-6 }) {
			t.Errorf("%s: the frequencies are %v, want %v", settings, got, want)
		}
	}
}

func TestLlama4Layers(t *testing.T) {
	type layerConfig struct {
		rope, experts bool
		chunk         int
	}
	for settings, want := range map[string][]layerConfig{
		`,"no_rope_layers":[],"no_rope_layer_interval":2,"attn_temperature_tuning":4`: {{true, true, 8192}, {false, true, 0}},
		`,"interleave_moe_layer_step":2,"attention_chunk_size":null`:                  {{true, false, 0}, {true, true, 0}},
		`,"moe_layers":[],"no_rope_layers":[0,1],"attention_chunk_size":4`:            {{false, false, 0}, {true, false, 4}},
		`,"moe_layers":[0],"layer_types":["full_attention","chunked_attention"]`:      {{true, true, 0}, {true, false, 8192}},
	} {
		var got []layerConfig
		for _, layer := range parse(t, configJSON("llama4_text", settings)).architecture.Layers {
			_, experts := layer[1].Part.(Mixture)
			got = append(got, layerConfig{layer[0].Part.(Attention).RoPE != nil, experts, layer[0].Part.(Attention).Chunk})
		}
		if !slices.Equal(got, want) {
			t.Errorf("%s: the layers are %+v, want %+v", settings, got, want)
		}
	}
}

func TestBadConfigs(t *testing.T) {
	for _, c := range []struct{ modelType, settings, want string }{
		{"gpt2", ``, `model_type is "gpt2"`},
		{"llama", `,"hidden_act":"mish"`, `hidden_act is "mish"`},
		{"llama", `,"rope_scaling":{"rope_type":"axial"}`, `rope_scaling.rope_type is "axial"`},
		{"llama", `,"rope_scaling":{"type":"dynamic"}`, `rope_scaling.type is "dynamic"`},
		{"llama", `,"rope_parameters":{"rope_type":"llama3"}`, `rope_parameters.factor is missing`},
		{"llama", `,"partial_rotary_factor":0.5`, `partial_rotary_factor is 0.5`},
		{"llama", `,"attention_dropout":0.1`, `attention_dropout is 0.1`},
		{"llama", `,"quantization_config":{"bits":4}`, `quantization_config.quant_method is missing, but must be one of fp8, mxfp4`},
		{"llama", `,"quantization_config":{"quant_method":"fp8","activation_scheme":"static"}`, `activation_scheme is "static"`},
		{"llama", `,"quantization_config":{"quant_method":"fp8","weight_block_size":null}`, `weight_block_size is null`},
		{"llama", `,"quantization_config":{"quant_method":"fp8","weight_block_size":[0,8]}`, `weight_block_size is [0,8]`},
		{"llama", `,"is_causal":false`, `is_causal is false`},
		{"llama", `,"per_layer_config":{"1":{"rms_norm_eps":1}}`, `per_layer_config is {"1"`},
		{"llama", `,"transformers_weights":"other.safetensors"`, `transformers_weights is "other.safetensors"`},
		{"llama", `,"rope_parameters":{"full_attention":{"rope_theta":5}}`, `rope_parameters.full_attention is {`},
		{"llama", `,"rms_norm_eps":Infinity`, `rms_norm_eps is Infinity`},
		{"llama4", `,"text_config":{"is_causal":0}`, `text_config.is_causal is 0`},
		{"llama", `,"hidden_size":null`, `hidden_size is null`},
		{"llama", `,"hidden_size":"16"`, `hidden_size is "16"`},
		{"llama", `,"num_attention_heads":0`, `num_attention_heads is 0`},
		{"llama", `,"num_hidden_layers":1000000000`, `num_hidden_layers is 1000000000`},
		{"llama", `,"num_key_value_heads":3`, `num_key_value_heads is 3`},
		{"llama", `,"head_dim":7`, `head_dim is 7`},
		{"llama", `,`, `line 2: invalid character`},
		{"llama4", ``, `text_config.vocab_size is missing`},
		{"llama4_text", `,"num_experts_per_tok":17`, `num_experts_per_tok is 17`},
		{"llama4_text", `,"no_rope_layers":[1]`, `no_rope_layers is [1]`},
		{"llama4_text", `,"layer_types":["full_attention","sliding"]`, `layer_types has "sliding"`},
	} {
		_, err := ParseConfig(configJSON(c.modelType, c.settings))
		wantError(t, err, c.want)
	}
}
