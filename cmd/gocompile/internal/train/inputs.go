package train

import (
	_ "embed"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/gocompile/gocompile/cmd/gocompile/internal/dataset"
	"github.com/gocompile/gocompile/internal/safetensors"
	"github.com/gocompile/gocompile/internal/tensorfile"
	"github.com/gocompile/gocompile/nn/decoder"
	_ "github.com/gocompile/gocompile/nn/families" // what --model may be
	"github.com/gocompile/gocompile/runtime/ranks"
	"github.com/gocompile/gocompile/tensor"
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
func readConfig(model string) (*decoder.Config, error) {
	if IsPreset(model) {
		return decoder.ParseConfig(presets[model])
	}
	info, err := os.Stat(model)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil, fmt.Errorf("%s: no such folder, nor is it a preset (%s)", model, strings.Join(Presets(), ", "))
	case err == nil && !info.IsDir():
		return nil, fmt.Errorf("%s is a file, but --model takes the folder that holds config.json", model)
	}
	config, err := decoder.ReadConfig(model)
	if errors.Is(err, fs.ErrNotExist) && exists(filepath.Join(model, safetensors.AdapterConfigName)) {
		err = fmt.Errorf("%s holds only an adapter: for a whole model, run gocompile train --resume %[1]s --lora-save merged --save DIR", model)
	}
	return config, err
}

// trainedConfig is readConfig for a model that is to be trained as o asks.
func (o Options) trainedConfig(model string) (*decoder.Config, error) {
	config, err := readConfig(model)
	switch {
	case err != nil || !config.Quantized():
		return config, err
	case o.LoRA.Rank == 0:
		return nil, fmt.Errorf("%s has quantized weights, which stay frozen: train adapters with --lora RANK", model)
	case o.Quantize != "":
		return nil, fmt.Errorf("%s has quantized weights already, which are used as they are: leave out --quantize", model)
	}
	return config, nil
}

// inputs are what a run reads.
type inputs struct {
	model      *decoder.Model
	data       *dataset.Dataset
	validation *dataset.Dataset // or nil
	codec      *Codec
	budget     int    // for the step's scratch memory, or 0
	gather     string // what --gather has come to
}

// loadInputs checks all that is quick to check before it reads any weights.
func loadInputs(o Options, warn func(string)) (in inputs, err error) {
	source := o.source()
	config, err := o.trainedConfig(source)
	if err != nil {
		return in, err
	}
	if o.LoRA.Rank > 0 {
		if err := decoder.NewShapeOnly(config).AddLoRA(o.LoRA, o.LoRATargets...); err != nil {
			return in, err
		}
	}
	var weights map[string]safetensors.Tensor
	preset := IsPreset(source)
	if !preset {
		if weights, err = safetensors.ReadFolder(source); err != nil {
			return in, err
		}
	}
	untrained := len(weights) == 0
	if untrained && o.savesAdapter() {
		return in, fmt.Errorf("%s has no stored weights for an adapter to refer to: use --lora-save merged", source)
	}

	bytes := readsBytes(source, config, untrained)
	if o.Resume != nil {
		bytes = o.Resume.Data.Bytes
	}
	in.codec = newCodec(o, bytes, source)
	if err := in.openData(o, config.VocabSize(), warn); err != nil {
		return in, err
	}
	if o.Resume != nil {
		if err := o.Resume.checkResumable(o, in.data.SHA256); err != nil {
			return in, err
		}
	}
	// The ranks meet in checkMemory, so by then all have pinned the same save.
	release, err := safetensors.Pin(source)
	if err != nil {
		return in, err
	}
	defer release()
	if err := o.Layout.apply(); err != nil {
		return in, err
	}
	o.Gather, err = o.settleGather(func() *decoder.Model { return shapeOnly(config, narrowest(weights)) }, in.width(), ranks.Current().Size)
	if in.gather = o.Gather; err != nil {
		return in, err
	}
	if in.budget, err = checkMemory(o, config, narrowest(weights), in.width(), warn); err != nil {
		return in, err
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

// readsBytes reports whether a model's tokens are bytes. Trained weights know one tokenization, which
// can be bytes only if nothing else fits.
func readsBytes(model string, config *decoder.Config, untrained bool) bool {
	fits := config.VocabSize() == byteVocab || untrained && config.VocabSize() > byteVocab
	return IsPreset(model) || fits && !hasTokenizer(model)
}

// narrowest returns the narrowest dtype of the stored matrices that are not quantized, or no float if there are none.
func narrowest(weights map[string]safetensors.Tensor) (least tensor.DType) {
	for _, stored := range weights {
		if dtype, _ := tensorfile.DType(stored); dtype.IsFloat() && dtype.Size() > 1 && len(stored.Shape) > 1 && (!least.IsFloat() || dtype.Size() < least.Size()) {
			least = dtype
		}
	}
	return least
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}
