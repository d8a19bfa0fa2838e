// Package train is the work behind train and the commands that share its flags: it assembles a
// model, its data and its training step from [Options], and runs or plans that step.
package train

import (
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"

	"github.com/gocompile/gocompile"
	"github.com/gocompile/gocompile/cmd/gocompile/internal/dataset"
	"github.com/gocompile/gocompile/nn"
	"github.com/gocompile/gocompile/runtime"
	"github.com/gocompile/gocompile/tensor"
)

// Options are the commands' flags, after parsing.
type Options struct {
	Model     string // a Hugging Face folder, or the name of a preset
	Adapter   string // a folder of LoRA adapters for that model, or ""
	Save      string // a folder, or "" not to save
	SaveDType string // of all saved weights, or "" for f32 in those that are trained
	SaveEvery int    // steps between saves, or 0 to save only at the end
	LoRASave  string // SaveMerged or SaveAdapter
	KeepBest  bool   // also save in a subfolder whenever the validation loss is the lowest so far

	Data         []string // files, folders and patterns, or none for the built-in text
	Validation   string   // one of those, a [Share] of the data, or ""
	Columns      dataset.Columns
	ChatTemplate string // a file, or "" for the model's own

	// Progress, unless it is nil, follows work that may be long and is not a step. A total of 0 is unknown.
	Progress func(task string, done, total int64)

	Resume *State            // the checkpoint to go on from, or nil
	Flags  map[string]string // all of these as they were typed, for a checkpoint to record

	Steps, Batch, Seq, Accum int
	Epochs                   float64 // if not 0, sets Steps once the data has been read
	Shuffle, Pack            bool
	ValidateEvery            int // steps between validations, or 0 for one at the start and one at the end

	LR          float64
	Schedule    string
	Warmup      float64 // steps, or below 1 a share of them all
	WeightDecay float64
	Clip        float64 // 0 for no clipping
	// RouterBalance is the weight of the routers' load-balancing loss, or "" for the one in the model's config.
	RouterBalance string

	DType, Device         string
	TF32                  bool
	Float8                string // a scaling, or "" for none
	Compile               Parts
	CheckpointActivations bool

	LoRA        nn.LoRAConfig // a rank of 0 trains the weights themselves
	LoRATargets []string
	Quantize    string // the format of frozen matrices, or "" to hold them as they are stored

	FSDP, Offload bool
	Ranks         int // to plan for, or 0 for one
	Layout

	MaxMemory float64 // in GiB, or 0 for what is available
	Threads   int     // 0 for every core
	Seed      uint64

	unchecked bool // a NaN is let through to the weights, for a comparison to find its cause
}

// The values of --lora-save.
const SaveMerged, SaveAdapter = "merged", "adapter"

func (o Options) savesAdapter() bool { return o.LoRASave == SaveAdapter }

// A precision is the dtype of trained weights, with their gradients and optimizer state,
// and the dtype in which matrix products take their operands.
type precision struct{ weights, products tensor.DType }

// The values of --dtype and of --save-dtype.
var (
	precisions = map[string]precision{
		"f32":       {tensor.F32, tensor.F32},
		"bf16":      {tensor.F32, tensor.BF16},
		"bf16-true": {tensor.BF16, tensor.BF16},
	}
	saveDTypes = map[string]tensor.DType{"f32": tensor.F32, "bf16": tensor.BF16, "f16": tensor.F16}
)

// maxPositions bounds the positions of one step, far above what memory allows.
const maxPositions = 1 << 31

// Validate returns the first mistake that shows without reading a file.
func (o Options) Validate() error {
	for _, flag := range []struct {
		name         string
		value, least float64
	}{
		{"steps", float64(o.Steps), 1}, {"batch", float64(o.Batch), 1}, {"seq", float64(o.Seq), 2},
		{"accum", float64(o.Accum), 1}, {"lr", o.LR, 0}, {"warmup", o.Warmup, 0},
		{"weight-decay", o.WeightDecay, 0}, {"clip", o.Clip, 0}, {"threads", float64(o.Threads), 0},
		{"save-every", float64(o.SaveEvery), 0}, {"validate-every", float64(o.ValidateEvery), 0}, {"epochs", o.Epochs, 0}, {"max-memory", o.MaxMemory, 0},
		{"lora", float64(o.LoRA.Rank), 0}, {"lora-alpha", o.LoRA.Alpha, 0}, {"lora-dropout", o.LoRA.Dropout, 0},
	} {
		if flag.value < flag.least {
			return fmt.Errorf("--%s is %v, but must be at least %v", flag.name, flag.value, flag.least)
		}
		if math.IsNaN(flag.value) || flag.value > math.MaxFloat32 {
			return fmt.Errorf("--%s is %v, but must be finite in f32", flag.name, flag.value)
		}
	}
	_, isScaling := scalings[o.Float8]
	share, isShare := Share(o.Validation)
	balance, badBalance := strconv.ParseFloat(o.RouterBalance, 64)
	switch {
	case float64(o.Batch)*float64(o.Seq)*float64(o.Accum) > maxPositions:
		return fmt.Errorf("--batch × --seq × --accum must be at most %d", maxPositions)
	case o.Warmup > 1 && o.Warmup != math.Trunc(o.Warmup):
		return fmt.Errorf("--warmup is %v, but must be a whole number of steps, or a share below 1", o.Warmup)
	case schedules[o.Schedule] == nil:
		return fmt.Errorf("--schedule is %q, but must be cosine, linear or constant", o.Schedule)
	case isShare && !(share > 0 && share < 1):
		return fmt.Errorf("--validation is %s, but must be a file, or a share between 0 and 1", o.Validation)
	case o.RouterBalance != "" && (badBalance != nil || !(balance >= 0 && balance <= math.MaxFloat32)):
		return fmt.Errorf("--router-balance is %q, but must be a number that is not negative", o.RouterBalance)
	case o.LoRA.Dropout >= 1:
		return fmt.Errorf("--lora-dropout is %v, but must be below 1", o.LoRA.Dropout)
	case precisions[o.DType] == precision{}:
		return fmt.Errorf("--dtype is %q, but must be f32, bf16 or bf16-true", o.DType)
	case o.Float8 != "" && !isScaling:
		return fmt.Errorf("--float8 is %q, but must be tensorwise or rowwise", o.Float8)
	case o.Quantize != "" && o.Quantize != "nf4":
		return fmt.Errorf("--quantize is %q, but must be nf4", o.Quantize)
	case o.Quantize != "" && o.sharded():
		return errors.New("--quantize does not go with --fsdp or --offload, which gather weights widened")
	case o.SaveDType != "" && !saveDTypes[o.SaveDType].IsFloat():
		return fmt.Errorf("--save-dtype is %q, but must be f32, bf16 or f16", o.SaveDType)
	case o.LoRASave != SaveMerged && o.LoRASave != SaveAdapter:
		return fmt.Errorf("--lora-save is %q, but must be merged or adapter", o.LoRASave)
	case o.savesAdapter() && o.SaveDType != "" && o.Resume == nil:
		return errors.New("--save-dtype is for a whole model, and an adapter is saved in f32")
	case runtime.CheckDeviceName(o.Device) != nil:
		return fmt.Errorf("--device is %q, but must be cpu, cuda, cuda:N or sim", o.Device)
	}
	return nil
}

// configure applies the options that hold for the whole process.
func (o Options) configure(setDevice func(name string) error) error {
	if o.Threads > 0 {
		gocompile.SetThreads(o.Threads)
	}
	gocompile.SetTF32(o.TF32)
	return setDevice(o.Device)
}

// Parts says what is compiled: the whole step as one graph, or any of its
// components, each on its own. The zero value compiles nothing.
type Parts struct {
	All                                        bool
	Model, Blocks, Loss, ScaleGrads, Optimizer bool
}

// ParseParts reads the value of --compile.
func ParseParts(list string) (Parts, error) {
	var p Parts
	if list == "all" || list == "none" {
		p.All = list == "all"
		return p, nil
	}
	components := map[string]*bool{
		"model": &p.Model, "blocks": &p.Blocks, "loss": &p.Loss, "scale_grads": &p.ScaleGrads, "optimizer": &p.Optimizer,
	}
	for name := range strings.SplitSeq(list, ",") {
		chosen, known := components[strings.TrimSpace(name)]
		if !known {
			return p, fmt.Errorf("--compile is %q, but must be all, none, or a list from model, blocks, loss, scale_grads and optimizer", list)
		}
		*chosen = true
	}
	if p.Model && p.Blocks {
		return p, errors.New("--compile takes blocks in place of model, not both")
	}
	return p, nil
}
