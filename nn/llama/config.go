package llama

import (
	"fmt"
	"log/slog"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"github.com/gocompile/gocompile/internal/safetensors"
	"github.com/gocompile/gocompile/tensor"
)

const configName = "config.json"

// A Config is a model's architecture: a Hugging Face config.json that has been
// checked, with transformers' defaults for what it leaves out.
type Config struct {
	source []byte // the JSON itself, which a save writes back

	dtype         tensor.DType // the one that it declares for the weights
	llama4        bool
	vocab, hidden int
	tied          bool // the output projection is the embedding
	padID         int  // the token whose embedding is not trained, or -1
	normEps       float64
	initSpread    float64 // the standard deviation of random weights

	heads, kvHeads, headDim int
	attentionBias, qkNorm   bool
	rope                    ropeConfig
	temperature             temperatureConfig

	mlpWidth int
	mlpBias  bool

	expertWidth, experts, expertsPerToken int

	layers []layerConfig
}

// layerConfig is what differs between the layers of a Llama 4.
type layerConfig struct {
	rope    bool
	experts bool
	chunk   int // attention stays within chunks of this many positions; 0 for no limit
}

// ReadConfig reads the config.json of the Hugging Face folder dir.
func ReadConfig(dir string) (*Config, error) {
	if err := safetensors.Settle(dir); err != nil {
		return nil, err
	}
	path := filepath.Join(dir, configName)
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	c, err := ParseConfig(data)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return c, nil
}

// ParseConfig reads the contents of a config.json, in the spelling of transformers
// 4 or 5. A setting that asks for something which this package does not compute is
// an error that names the field and its value.
func ParseConfig(data []byte) (*Config, error) {
	root, err := parseFields(data)
	if err != nil {
		return nil, err
	}
	c := &Config{source: slices.Clone(data)}
	modelType := root.oneOf("model_type", "", "llama", "llama4", "llama4_text")
	c.llama4 = modelType != "llama"
	refuseUnsupported(root)
	c.tied = optional(root, "tie_word_embeddings", false)

	text := root
	if modelType == "llama4" {
		text = root.object("text_config")
		refuseUnsupported(text)
	}
	c.dtype = declaredDType(text, root)
	c.readShared(text)
	if c.llama4 {
		c.readLlama4(text)
	} else {
		c.readLlama(text)
	}
	if c.heads%c.kvHeads != 0 {
		text.fail("num_key_value_heads", fmt.Sprintf("is %d, which does not divide num_attention_heads, %d", c.kvHeads, c.heads))
	}
	if c.headDim == 0 || c.headDim%2 != 0 {
		text.fail("head_dim", fmt.Sprintf("is %d, but RoPE needs a positive, even number", c.headDim))
	}
	if err := root.err(); err != nil {
		return nil, err
	}
	return c, nil
}

// refuseUnsupported checks the settings that transformers applies to a model of any kind.
func refuseUnsupported(f fields) {
	f.forbid("quantization_config", "quantized weights are not supported")
	f.forbid("per_layer_config", "all layers must have the same settings")
	f.oneOf("transformers_weights", "model.safetensors", "model.safetensors", "model.safetensors.index.json")
	if f.isNull("is_causal") || !bool(optional(f, "is_causal", truthy(true))) {
		f.refuse("is_causal", "only causal attention is supported")
	}
}

// VocabSize is the number of token ids, and of logits for each position.
func (c *Config) VocabSize() int { return c.vocab }

func (c *Config) readShared(f fields) {
	c.vocab = f.size("vocab_size", required, maxWidth)
	c.hidden = f.size("hidden_size", required, maxWidth)
	c.heads = f.size("num_attention_heads", required, maxCount)
	c.layers = make([]layerConfig, f.size("num_hidden_layers", required, maxCount))
	c.tied = optional(f, "tie_word_embeddings", c.tied)
	c.attentionBias = optional(f, "attention_bias", false)
	c.initSpread = f.positive("initializer_range", 0.02)
	f.oneOf("hidden_act", "silu", "silu", "swish")
	f.only("attention_dropout", 0)

	c.padID = -1
	if f.has("pad_token_id") {
		// As in PyTorch, a negative id counts from the end.
		if c.padID = optional(f, "pad_token_id", 0); c.padID < 0 {
			c.padID += c.vocab
		}
	}
}

func (c *Config) readLlama(f fields) {
	c.kvHeads = f.size("num_key_value_heads", c.heads, maxCount)
	c.headDim = c.hidden / c.heads
	if f.has("head_dim") {
		c.headDim = f.size("head_dim", required, maxCount)
	}
	c.normEps = f.positive("rms_norm_eps", 1e-6)
	c.rope = readRoPE(f, 10_000, 2048)
	c.mlpWidth = f.size("intermediate_size", required, maxWidth)
	c.mlpBias = optional(f, "mlp_bias", false)
	for i := range c.layers {
		c.layers[i].rope = true
	}
}

func (c *Config) readLlama4(f fields) {
	c.kvHeads = f.size("num_key_value_heads", 8, maxCount)
	c.headDim = f.size("head_dim", 128, maxCount)
	c.normEps = f.positive("rms_norm_eps", 1e-5)
	c.rope = readRoPE(f, 500_000, 131_072)
	c.qkNorm = optional(f, "use_qk_norm", true)
	c.temperature = temperatureConfig{
		on:     bool(optional(f, "attn_temperature_tuning", truthy(true))),
		period: f.positive("floor_scale", 8192),
		scale:  optional(f, "attn_scale", 0.1),
	}
	c.mlpWidth = f.size("intermediate_size_mlp", 16384, maxWidth)
	c.expertWidth = f.size("intermediate_size", required, maxWidth)
	c.experts = f.size("num_local_experts", 16, maxCount)
	c.expertsPerToken = f.size("num_experts_per_tok", 1, c.experts)
	c.readRoPELayers(f)
	c.readChunkedLayers(f)
	c.readExpertLayers(f)
}

func (c *Config) readRoPELayers(f fields) {
	interval := f.size("no_rope_layer_interval", 4, maxCount)
	// Despite the field's name, 1 marks a layer that has RoPE.
	listed := perLayer[truthy](f, "no_rope_layers", len(c.layers))
	for i := range c.layers {
		if listed != nil {
			c.layers[i].rope = bool(listed[i])
		} else {
			c.layers[i].rope = (i+1)%interval != 0
		}
	}
}

func (c *Config) readChunkedLayers(f fields) {
	const chunked, full = "chunked_attention", "full_attention"
	chunk := 0
	if !f.isNull("attention_chunk_size") {
		chunk = f.size("attention_chunk_size", 8192, maxPosition)
	}
	listed := perLayer[string](f, "layer_types", len(c.layers))
	for i := range c.layers {
		switch {
		case listed == nil && c.layers[i].rope, listed != nil && listed[i] == chunked:
			c.layers[i].chunk = chunk
		case listed != nil && listed[i] != full:
			f.fail("layer_types", fmt.Sprintf("has %q, but only %s and %s are supported", listed[i], chunked, full))
		}
	}
}

func (c *Config) readExpertLayers(f fields) {
	step := f.size("interleave_moe_layer_step", 1, maxCount)
	listed := optional[[]int](f, "moe_layers", nil)
	for i := range c.layers {
		c.layers[i].experts = slices.Contains(listed, i) || listed == nil && (i+1)%step == 0
	}
}

// readRoPE reads rope_parameters, or the older rope_theta and rope_scaling.
func readRoPE(f fields, defaultTheta, defaultContext float64) ropeConfig {
	scaling := f.object("rope_parameters")
	if f.isSet("rope_scaling") {
		hidden := scaling
		if scaling = f.object("rope_scaling"); hidden.has("rope_theta") && !scaling.has("rope_theta") && !f.has("rope_theta") {
			slog.Warn("llama: as in transformers, rope_scaling replaces all of rope_parameters, so rope_theta has its default", "rope_theta", defaultTheta)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(scaling.values)) {
		if scaling.values[name][0] == '{' {
			scaling.refuse(name, "this model has one RoPE for all its layers")
		}
	}
	f.only("partial_rotary_factor", 1)
	scaling.only("partial_rotary_factor", 1)

	typeField := "rope_type"
	if !scaling.has(typeField) && scaling.has("type") {
		typeField = "type"
	}
	r := ropeConfig{
		kind:  scaling.oneOf(typeField, ropePlain, ropePlain, ropeLinear, ropeLlama3),
		theta: scaling.positive("rope_theta", f.positive("rope_theta", defaultTheta)),
	}
	if r.kind == ropeLinear || r.kind == ropeLlama3 {
		r.factor = scaling.positive("factor", required)
	}
	if r.kind == ropeLlama3 {
		r.lowTurns = scaling.positive("low_freq_factor", required)
		r.highTurns = scaling.positive("high_freq_factor", required)
		const original = "original_max_position_embeddings"
		r.context = f.positive(original, scaling.positive(original, f.positive("max_position_embeddings", defaultContext)))
		if r.highTurns < r.lowTurns {
			scaling.fail("high_freq_factor", fmt.Sprintf("is %v, which is below low_freq_factor, %v", r.highTurns, r.lowTurns))
		}
	}
	return r
}
