package decoder

import (
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"

	"github.com/gocompile/gocompile/internal/pyjson"
	"github.com/gocompile/gocompile/internal/safetensors"
	"github.com/gocompile/gocompile/tensor"
)

const configName = "config.json"

// A Config is a model's architecture: a Hugging Face config.json that has been
// checked, with transformers' defaults for what it leaves out.
type Config struct {
	source []byte // the JSON itself, which a save writes back

	family        Family
	architecture  Architecture
	dtype         tensor.DType // the one that it declares for the weights
	vocab, hidden int
	tied          bool    // the output projection is the embedding
	padID         int     // the token whose embedding is not trained, or -1
	initSpread    float64 // the standard deviation of random weights
	routerLoss    float64
	quantization  quantization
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
	c := &Config{source: slices.Clone(data), family: familyOf(root)}
	if err := root.err(); err != nil {
		return nil, err
	}
	refuseUnsupported(root)
	text := root
	if c.family.Multimodal {
		text = root.object("text_config")
		refuseUnsupported(text)
	}
	if c.quantization = readQuantization(root); !c.Quantized() {
		c.quantization = readQuantization(text)
	}
	text.defaults = defaultsOf(c.family)
	c.readShared(text, root)
	c.architecture = c.family.Read(text)
	if err := root.err(); err != nil {
		return nil, err
	}
	return c, nil
}

// commonDefaults are those that a family need not repeat.
const commonDefaults = `{"initializer_range": 0.02, "hidden_act": "silu", "rope_theta": 10000}`

func defaultsOf(family Family) map[string]json.RawMessage {
	common, _ := parseFields([]byte(commonDefaults))
	own, _ := parseFields([]byte(family.Defaults)) // Register has checked them
	maps.Copy(common.values, own.values)
	return common.values
}

// refuseUnsupported checks the settings that transformers applies to a model of any kind.
func refuseUnsupported(f Fields) {
	f.Forbid("per_layer_config", "all layers must have the same settings")
	if f.Has("transformers_weights") {
		f.OneOf("transformers_weights", "model.safetensors", "model.safetensors.index.json")
	}
	if f.values["is_causal"] != nil && !f.Bool("is_causal") {
		f.Refuse("is_causal", "only causal attention is supported")
	}
}

// readShared reads the text model's fields that mean the same in every family.
func (c *Config) readShared(f, root Fields) {
	c.dtype = declaredDType(f, root)
	c.vocab, c.hidden = f.Size("vocab_size"), f.Size("hidden_size")
	c.initSpread = f.Positive("initializer_range")
	f.Only("attention_dropout", 0)
	if f.Bool("output_router_logits") {
		c.routerLoss = f.Float("router_aux_loss_coef")
	}

	const tied = "tie_word_embeddings"
	if c.tied = f.Bool(tied); root.Has(tied) && (f.values[tied] == nil || f.isNull(tied)) {
		c.tied = root.Bool(tied)
	}

	c.padID = -1
	if f.Has("pad_token_id") {
		// As in PyTorch, a negative id counts from the end.
		if c.padID = optional(f, "pad_token_id", 0); c.padID < 0 {
			c.padID += c.vocab
		}
	}
}

// amended returns the config of a model with another vocabulary, or another tie.
func (c *Config) amended(vocab int, tied bool) *Config {
	root, _ := parseFields(c.source) // it has been read before
	text, changed := root, *c
	if c.family.Multimodal {
		text = root.object("text_config")
		if text.values == nil {
			text.values = map[string]json.RawMessage{}
		}
	}
	text.values["vocab_size"] = strconv.AppendInt(nil, int64(vocab), 10)
	text.values["tie_word_embeddings"], root.values["tie_word_embeddings"] = strconv.AppendBool(nil, tied), strconv.AppendBool(nil, tied)
	if c.family.Multimodal {
		root.values["text_config"], _ = json.Marshal(text.values)
	}
	source, _ := json.Marshal(root.values)
	changed.source, changed.vocab, changed.tied = pyjson.Restore(source), vocab, tied
	return &changed
}

// VocabSize is the number of token ids, and of logits for each position.
func (c *Config) VocabSize() int { return c.vocab }
