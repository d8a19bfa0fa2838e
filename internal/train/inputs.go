package train

import (
	"cmp"
	_ "embed"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/gocompile/gocompile/internal/dataset"
	"github.com/gocompile/gocompile/internal/safetensors"
	"github.com/gocompile/gocompile/nn/llama"
)

// DefaultPreset is the model of a run that names none.
const DefaultPreset = "tiny-llama4"

// byteVocab is the vocabulary of a model whose tokens are bytes, as the presets' are.
const byteVocab = 256

var (
	//go:embed presets/llama4.json
	llama4Preset []byte
	//go:embed presets/llama.json
	llamaPreset []byte
	//go:embed presets/text.txt
	builtInText string

	presets = map[string][]byte{DefaultPreset: llama4Preset, "tiny-llama": llamaPreset}
)

// Presets lists the built-in models.
func Presets() []string { return slices.Sorted(maps.Keys(presets)) }

// IsPreset reports whether --model names a built-in model. A folder of the same name wins.
func IsPreset(model string) bool {
	info, err := os.Stat(model)
	return presets[model] != nil && (err != nil || !info.IsDir())
}

// readConfig reads the architecture that --model names.
func readConfig(model string) (*llama.Config, error) {
	if IsPreset(model) {
		return llama.ParseConfig(presets[model])
	}
	info, err := os.Stat(model)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil, fmt.Errorf("%s: no such folder, nor is it a preset (%s)", model, strings.Join(Presets(), ", "))
	case err == nil && !info.IsDir():
		return nil, fmt.Errorf("%s is a file, but --model takes the folder that holds config.json", model)
	}
	return llama.ReadConfig(model)
}

// inputs are what a run reads.
type inputs struct {
	model *llama.Model
	data  *dataset.Dataset
	bytes bool // the model's tokens are bytes
}

// loadInputs checks all that is quick to check before it reads any weights.
func loadInputs(o Options, warn func(string)) (in inputs, err error) {
	source := o.source()
	config, err := readConfig(source)
	if err != nil {
		return in, err
	}
	if o.LoRA.Rank > 0 {
		if err := llama.NewShapeOnly(config).AddLoRA(o.LoRA, o.LoRATargets...); err != nil {
			return in, err
		}
	}
	preset, untrained := IsPreset(source), true
	if !preset {
		weights, err := safetensors.ReadFolder(source)
		if err != nil {
			return in, err
		}
		untrained = len(weights) == 0
	}
	if untrained && o.savesAdapter() {
		return in, fmt.Errorf("%s has no stored weights for an adapter to refer to: use --lora-save merged", source)
	}

	// Trained weights know one tokenization, which can be bytes only if nothing else fits.
	fitsBytes := config.VocabSize() == byteVocab || untrained && config.VocabSize() > byteVocab
	if in.bytes = preset || fitsBytes && !hasTokenizer(source); o.Resume != nil {
		in.bytes = o.Resume.Data.Bytes
	}
	if in.data, err = openData(o, config.VocabSize(), in.bytes); err != nil {
		return in, err
	}
	if o.Resume != nil {
		if err := o.Resume.checkResumable(o, in.data.SHA256); err != nil {
			return in, err
		}
	}

	if preset {
		in.model = o.newModel(config)
		return in, nil
	}
	if untrained {
		warn(source + " has no weights: starting from random ones")
	}
	in.model, err = o.loadModel(source)
	return in, err
}

func (o Options) dataName() string { return cmp.Or(o.Data, "the built-in text") }

func hasTokenizer(dir string) bool {
	return slices.ContainsFunc([]string{"tokenizer.json", "tokenizer.model", "vocab.json"}, func(name string) bool {
		return exists(filepath.Join(dir, name))
	})
}

func openData(o Options, vocab int, bytes bool) (*dataset.Dataset, error) {
	opts := dataset.Options{Vocab: vocab, Seq: o.Seq, Batch: o.Batch, Bytes: bytes}
	switch {
	case o.Data != "":
		return dataset.Open(o.Data, opts)
	case bytes:
		return dataset.Read(o.dataName(), strings.NewReader(builtInText), opts)
	}
	return nil, fmt.Errorf("%s needs --data: JSON lines of its own token ids", o.Model)
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}
