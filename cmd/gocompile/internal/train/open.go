package train

import (
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"github.com/gocompile/gocompile/internal/pyjson"
	"github.com/gocompile/gocompile/internal/safetensors"
	"github.com/gocompile/gocompile/nn"
	"github.com/gocompile/gocompile/nn/decoder"
	"github.com/gocompile/gocompile/runtime/units"
	"github.com/gocompile/gocompile/trace"
)

// A Source is a preset, or a folder as a run reads or saves it, whose weights have yet to be read.
type Source struct {
	*Codec
	// Untrained says that there are no stored weights, so they will be random.
	Untrained bool

	architecture
	weights map[string]safetensors.Tensor
}

// An architecture is what --model and --adapter name, but for the weights.
type architecture struct {
	model, adapterDir string
	config            *decoder.Config  // with any adapter
	adapter           *decoder.Adapter // or nil
}

// Locate returns the model and the adapter that two flags name. A folder that holds only an adapter stands for
// that and its base model.
func Locate(model, adapter string) (_, _ string, err error) {
	if IsPreset(model) {
		return model, adapter, nil
	}
	if err := safetensors.Settle(model); err != nil {
		return "", "", err
	}
	switch {
	case exists(filepath.Join(model, "config.json")) || !exists(filepath.Join(model, safetensors.AdapterConfigName)):
		return model, adapter, nil
	case adapter != "":
		return "", "", fmt.Errorf("%s holds only an adapter, so it cannot take another: first run gocompile merge --model %s --save DIR", model, shellWord(model))
	}
	base, err := baseOf(model)
	return base, model, err
}

func (o Options) readArchitecture() (a architecture, err error) {
	if a.model, a.adapterDir, err = Locate(o.source()); err != nil {
		return a, err
	}
	if a.config, err = readConfig(a.model); err != nil || a.adapterDir == "" {
		return a, err
	}
	if a.adapter, err = decoder.ReadAdapter(a.adapterDir, a.config); err == nil {
		a.config = a.adapter.Config
	}
	return a, err
}

// StoredLoRA returns the settings of the adapter that o names. They are zero unless there is one of plain LoRA.
func (o Options) StoredLoRA() (nn.LoRAConfig, []string) {
	if a, err := o.readArchitecture(); err == nil && a.adapter != nil { // the run reports any error
		return a.adapter.LoRA, a.adapter.Targets
	}
	return nn.LoRAConfig{}, nil
}

// goesOn reports whether the adapters that o asks for are the stored ones, which are then trained further.
func (a architecture) goesOn(o Options) bool {
	if a.adapter == nil || o.LoRA.Rank == 0 || a.adapter.LoRA.Rank != o.LoRA.Rank || a.adapter.LoRA.Alpha != o.LoRA.Alpha {
		return false
	}
	weightsWith := func(targets []string) []string {
		m := decoder.NewShapeOnly(a.config)
		_ = m.AddLoRA(o.LoRA, targets...) // which then adds none
		return slices.Sorted(maps.Keys(maps.Collect(nn.NamedParameters(m))))
	}
	return slices.Equal(weightsWith(a.adapter.Targets), weightsWith(o.LoRATargets))
}

// Open finds the model that --model names, under any --adapter. Close the source when done.
func Open(o Options) (s Source, err error) {
	if s.architecture, err = o.readArchitecture(); err != nil {
		return s, err
	}
	if !IsPreset(s.model) {
		if s.weights, err = safetensors.ReadFolder(s.model); err != nil {
			return s, err
		}
	}
	if s.Untrained = len(s.weights) == 0; s.Untrained && s.adapter != nil {
		return s, fmt.Errorf("%s has no stored weights for the adapter in %s", s.model, s.adapterDir)
	}
	bytes := readsBytes(s.model, s.config, s.Untrained)
	switch state, err := ReadState(s.model); { // nothing else needs the state, so it may be gone
	case o.Resume != nil:
		bytes = o.Resume.Data.Bytes
	case s.adapter != nil && hasTokenizer(s.adapterDir):
		bytes = false
	case err == nil && !hasTokenizer(s.model):
		bytes = bytes || state.Data.Bytes
	}
	s.Codec = newCodec(o, bytes, s.adapterDir, s.model)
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
		return "", fmt.Errorf("%s holds only an adapter, and its base model %q is no folder here: use --model BASE --adapter %s", adapter, config.Base, shellWord(adapter))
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
	return s.read(decoder.Load, s.adapter == nil || s.adapter.LoRA.Rank == 0)
}

// read returns the whole model, with any adapter merged in or beside its weights.
func (s Source) read(load func(dir string) (*decoder.Model, error), merged bool) (*decoder.Model, error) {
	if IsPreset(s.model) {
		return decoder.New(s.config), nil
	}
	model, err := load(s.model)
	switch {
	case err != nil || s.adapter == nil:
		return model, err
	case merged:
		return model, s.adapter.MergeInto(model)
	}
	return model, s.adapter.AddTo(model)
}
