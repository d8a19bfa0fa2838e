package train

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"

	"github.com/gocompile/gocompile/internal/pyjson"
	"github.com/gocompile/gocompile/internal/safetensors"
	"github.com/gocompile/gocompile/nn/decoder"
	"github.com/gocompile/gocompile/runtime/units"
	"github.com/gocompile/gocompile/trace"
)

// A Source is a preset, or a folder as a run reads or saves it, whose weights have yet to be read.
type Source struct {
	*Codec
	// Untrained says that there are no stored weights, so they will be random.
	Untrained bool

	model, adapter string
	config         *decoder.Config
	weights        map[string]safetensors.Tensor
}

// Open finds the model that --model names, under any --adapter. A folder that holds only adapters stands for
// them and their base model. Close the source when done.
func Open(o Options) (s Source, err error) {
	model, adapter := o.Model, o.Adapter
	if adapter == "" && !IsPreset(model) {
		if err := safetensors.Settle(model); err != nil {
			return s, err
		}
		if !exists(filepath.Join(model, "config.json")) && exists(filepath.Join(model, safetensors.AdapterConfigName)) {
			adapter = model
			if model, err = baseOf(adapter); err != nil {
				return s, err
			}
		}
	}
	s.model, s.adapter = model, adapter
	if s.config, err = readConfig(model); err != nil {
		return s, err
	}
	if !IsPreset(model) {
		if s.weights, err = safetensors.ReadFolder(model); err != nil {
			return s, err
		}
	}
	s.Untrained = len(s.weights) == 0
	bytes := readsBytes(model, s.config, s.Untrained)
	if state, err := ReadState(model); err == nil && !hasTokenizer(model) { // nothing else needs the state, so it may be gone
		bytes = bytes || state.Data.Bytes
	}
	s.Codec = newCodec(o, bytes, adapter, model)
	return s, nil
}

// baseOf returns the folder of the model that an adapter was trained on.
func baseOf(adapter string) (string, error) {
	var config struct {
		Base string `json:"base_model_name_or_path"`
	}
	path := filepath.Join(adapter, safetensors.AdapterConfigName)
	data, err := os.ReadFile(path)
	if err != nil {
		return "", err
	}
	if err := json.Unmarshal(pyjson.Standard(data), &config); err != nil {
		return "", fmt.Errorf("%s: %w", path, err)
	}
	if !exists(config.Base) {
		return "", fmt.Errorf("%s holds only an adapter, and its base model %q is no folder here: use --model BASE --adapter %[1]s", adapter, config.Base)
	}
	return config.Base, nil
}

// Load reads the weights, each in its stored dtype, if the process's device has room for them.
func (s Source) Load() (*decoder.Model, error) {
	needed, stored := 0, narrowest(s.weights)
	for _, p := range decoder.NewShapeOnly(s.config).Parameters() {
		if weight := (*trace.Tensor)(p); stored.IsFloat() && !weight.IsQuantized() {
			needed += p.Len() * stored.Size()
		} else {
			needed += weight.HeldBytes()
		}
	}
	if limit, _ := (Options{}).rooms(); needed > limit.bytes {
		return nil, fmt.Errorf("%s does not fit in memory: its weights take %s, and %s are %s", s.model, units.Bytes(needed), units.Bytes(limit.bytes), limit.source)
	}
	var model *decoder.Model
	var err error
	if IsPreset(s.model) {
		model = decoder.New(s.config)
	} else {
		model, err = decoder.Load(s.model)
	}
	if err == nil && s.adapter != "" {
		err = model.LoadAdapter(s.adapter)
	}
	return model, err
}
