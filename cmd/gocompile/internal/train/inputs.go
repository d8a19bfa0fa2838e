package train

import (
	_ "embed"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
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
	return decoder.ReadConfig(model)
}

// checkTrainable refuses a model that cannot be trained as o asks.
func (a architecture) checkTrainable(o Options) error {
	switch {
	case !a.config.Quantized():
	case o.LoRA.Rank == 0:
		return fmt.Errorf("%s has quantized weights, which stay frozen: train adapters with --lora RANK", a.model)
	case o.Quantize != "":
		return fmt.Errorf("%s has quantized weights already, which are used as they are: leave out --quantize", a.model)
	}
	return nil
}

// inputs are what a run reads.
type inputs struct {
	model      *decoder.Model
	data       *dataset.Dataset
	validation *dataset.Dataset // or nil
	codec      *Codec
	budget     int    // for the step's scratch memory, or 0
	hasLoRA    bool   // the model has its adapters already
	gather     string // what --gather has come to
}

// loadInputs checks all that is quick to check before it reads any weights.
func loadInputs(o Options, warn func(string)) (in inputs, err error) {
	source, err := Open(o)
	if err == nil {
		err = source.checkTrainable(o)
	}
	if err != nil {
		return in, err
	}
	config, stored := source.config, narrowest(source.weights)
	if o.LoRA.Rank > 0 {
		if err := decoder.NewShapeOnly(config).AddLoRA(o.LoRA, o.LoRATargets...); err != nil {
			return in, err
		}
	}
	in.codec, in.hasLoRA = source.Codec, source.goesOn(o)
	merges := source.adapter != nil && !in.hasLoRA
	switch {
	case source.Untrained && o.savesAdapter():
		return in, fmt.Errorf("%s has no stored weights for an adapter to refer to: use --lora-save merged", source.model)
	case merges && o.savesAdapter():
		return in, fmt.Errorf("the new adapter is not like the one in %s, so it needs a model that has that merged in: "+
			"run gocompile merge --model %s --adapter %s --save DIR, and train with --model DIR", source.adapterDir, shellWord(source.model), shellWord(source.adapterDir))
	case merges:
		stored = tensor.F32
		warn("the adapter in " + source.adapterDir + " is merged into the model before training")
	}
	if err := in.openData(o, config.VocabSize(), warn); err != nil {
		return in, err
	}
	if o.Resume != nil {
		if err := o.Resume.checkResumable(o, in.data.SHA256); err != nil {
			return in, err
		}
	}
	// The ranks meet in checkMemory, so by then all have pinned the same save.
	release, err := safetensors.Pin(source.model)
	if err != nil {
		return in, err
	}
	defer release()
	if err := o.apply(); err != nil {
		return in, err
	}
	o.Gather, err = o.settleGather(func() *decoder.Model { return shapeOnly(config, stored) }, in.width(), ranks.Current().Size)
	if in.gather = o.Gather; err != nil {
		return in, err
	}
	if in.budget, err = checkMemory(o, config, stored, in.width(), warn); err != nil {
		return in, err
	}
	if source.Untrained && !IsPreset(source.model) {
		warn(source.model + " has no weights: starting from random ones")
	}
	if in.hasLoRA {
		source.adapter.LoRA.Dropout = o.LoRA.Dropout
	}
	in.model, err = o.loadModel(source, merges)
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
