package llama

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/gocompile/gocompile/internal/safetensors"
	"github.com/gocompile/gocompile/tensor"
)

// shardBytes is the size past which transformers, too, splits a checkpoint.
const shardBytes = 5_000_000_000

// companionNames are the files that go along with a model, where its folder has them.
var companionNames = []string{
	"tokenizer.json", "tokenizer.model", "tokenizer_config.json", "special_tokens_map.json",
	"added_tokens.json", "vocab.json", "merges.txt", "chat_template.jinja", "chat_template.json",
	"generation_config.json", "preprocessor_config.json", "processor_config.json",
}

// Save writes the model to dir as a Hugging Face folder, with f32 weights under the
// names that they were loaded by. The tensors that [Load] passed over, and the
// tokenizer's files, are copied from the folder that the model came from.
//
// An interrupted save leaves dir's earlier weights whole. Weights from an earlier
// Save are replaced; any other file that is in the way, such as the original weights
// when dir is the model's own folder, is kept in a subfolder named replaced-N.
//
// A model with adapters must go through [Model.MergeLoRA] first.
func (m *Model) Save(dir string) error {
	if err := m.save(dir); err != nil {
		return fmt.Errorf("saving to %s: %w", dir, err)
	}
	return nil
}

func (m *Model) save(dir string) error {
	switch {
	case m.adapted:
		return errors.New("the model has LoRA adapters: call MergeLoRA first")
	case m.embedding.Weight.IsShapeOnly():
		return errors.New("the model's weights are shape-only")
	}
	carried, err := m.origin.carriedEntries()
	if err != nil {
		return err
	}
	files, err := m.origin.companions()
	if err != nil {
		return err
	}
	if files[configName], err = declareF32(m.config.source); err != nil {
		return err
	}
	entries := append(m.weightEntries(), carried...)
	return safetensors.Checkpoint{Entries: entries, Files: files, ShardBytes: shardBytes}.Save(dir)
}

func (m *Model) weightEntries() []safetensors.Entry {
	var entries []safetensors.Entry
	for _, p := range m.params {
		names, loaded := m.origin.storedAs[p.Name]
		if !loaded {
			names = []string{p.Name}
		}
		values := func() []float32 { return tensor.ToSlice[float32](p.Tensor) }
		for _, name := range names {
			entries = append(entries, safetensors.Floats(name, p.Tensor.Shape(), values))
		}
	}
	return entries
}

// carriedEntries finds the carried tensors afresh, as a save into o.dir moves them.
func (o origin) carriedEntries() ([]safetensors.Entry, error) {
	if len(o.carried) == 0 {
		return nil, nil
	}
	stored, err := safetensors.ReadFolder(o.dir)
	if err != nil {
		return nil, err
	}
	var entries []safetensors.Entry
	for _, name := range o.carried {
		t, ok := stored[name]
		if !ok {
			return nil, fmt.Errorf("%s no longer has tensor %s", o.dir, name)
		}
		entries = append(entries, safetensors.Copy(t))
	}
	return entries, nil
}

func (o origin) companions() (map[string][]byte, error) {
	files := map[string][]byte{}
	if o.dir == "" {
		return files, nil
	}
	for _, name := range companionNames {
		data, err := os.ReadFile(filepath.Join(o.dir, name))
		if err == nil {
			files[name] = data
		} else if !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
	}
	return files, nil
}

// declareF32 rewrites the dtype that a config declares. transformers loads weights
// in that dtype, and bf16 would round away much of a fine-tune.
func declareF32(config []byte) ([]byte, error) {
	f, err := parseFields(config)
	if err != nil {
		return nil, err
	}
	for _, name := range []string{"dtype", "torch_dtype"} {
		if f.has(name) {
			f.values[name] = json.RawMessage(`"float32"`)
		}
	}
	if f.has("text_config") {
		if f.values["text_config"], err = declareF32(f.values["text_config"]); err != nil {
			return nil, err
		}
	}
	config, err = json.MarshalIndent(f.values, "", "  ")
	return append(config, '\n'), err
}
