package train

import (
	"cmp"
	"fmt"
	"regexp"
	"strings"

	"github.com/gocompile/gocompile/internal/quantize"
	"github.com/gocompile/gocompile/internal/safetensors"
	"github.com/gocompile/gocompile/internal/tensorfile"
	"github.com/gocompile/gocompile/nn"
	"github.com/gocompile/gocompile/runtime/ranks"
	"github.com/gocompile/gocompile/tensor"
	"github.com/gocompile/gocompile/trace"
)

// loadsCheckpoint reports whether the model comes from the folder that is resumed. An adapter's comes
// from --model.
func (o Options) loadsCheckpoint() bool {
	return o.Resume != nil && !o.Resume.Adapter && !o.savesAdapter()
}

// source returns the folder or preset that the run's model is loaded from, and any adapter's folder.
func (o Options) source() (model, adapter string) {
	switch {
	case o.loadsCheckpoint():
		return o.Resume.dir, ""
	case o.Resume != nil && o.Resume.Adapter && o.Adapter != "": // the one that the run began with may be gone
		return o.Model, o.Resume.dir
	}
	return o.Model, o.Adapter
}

// resumeCommand goes on from o.Save. It repeats where the run computes, which a checkpoint does not record.
func (o Options) resumeCommand() string {
	command := "gocompile train --resume " + shellWord(o.Save)
	if o.Device != "cpu" {
		command += " --device " + o.Device
	}
	if o.FSDP {
		command += " --fsdp" + o.flags()
	}
	if o.Offload {
		command += " --offload"
	}
	return command
}

var plainWord = regexp.MustCompile(`^[\pL\pN_./:@%+=,-]+$`)

// shellWord quotes a path if a shell would otherwise split or expand it.
func shellWord(path string) string {
	if plainWord.MatchString(path) {
		return path
	}
	return "'" + strings.ReplaceAll(path, "'", `'\''`) + "'"
}

// checkResumable makes the checks that need no weights.
func (s *State) checkResumable(o Options, digest string) error {
	switch {
	case digest != s.Data.SHA256:
		return fmt.Errorf("%s is not the data that %s was trained on (%s, SHA-256 %.12s…): to start a new run from its weights, pass it as --model",
			o.dataName(), s.dir, cmp.Or(strings.ReplaceAll(s.Flags["data"], PathSeparator, ", "), Options{}.dataName()), s.Data.SHA256)
	case o.Epochs == 0 && o.Steps < s.Step:
		return fmt.Errorf("%s is at step %d, past the %d that this run would take", s.dir, s.Step, o.Steps)
	case o.loadsCheckpoint() && !HasWeights(s.dir):
		return fmt.Errorf("%s has a training state, but no weights", s.dir)
	}
	return nil
}

// restore makes a new run the one that s was saved from.
func (r *run) restore(s *State) error {
	if err := r.restoreWeights(s); err != nil {
		return err
	}
	if err := ranks.OnFirst(s.checkOptimizer); err != nil {
		return err
	}
	if err := r.optimizer.Load(s.path(optimizerName)); err != nil {
		return err
	}
	r.optimizer.WeightDecay = r.WeightDecay
	r.taken, r.position, r.history = s.Step, s.Data.MicroBatches, s.History
	if r.Save != "" && SameFile(s.dir, r.Save) {
		if r.saved = s.Step; r.validation != nil && s.Best.Validation == r.validation.SHA256 {
			r.best = s.Best
		}
	}
	tensor.RestoreRandom(tensor.RandomState{Seed: s.Random.Seed, Draws: s.Random.Draws})
	return nil
}

func (s *State) checkOptimizer() error {
	sum, err := sumFile(s.path(optimizerName))
	if err == nil && sum != s.CRC32C.Optimizer {
		return fmt.Errorf("%s is damaged, or from another save: its checksum is not the one in %s", s.path(optimizerName), stateName)
	}
	return err
}

func (r *run) restoreWeights(s *State) error {
	exact := map[string]safetensors.Tensor{}
	if exists(s.path(exactName)) {
		file, err := safetensors.ReadFile(s.path(exactName))
		if err != nil {
			return err
		}
		for _, stored := range file.Tensors {
			exact[stored.Name] = stored
		}
	}
	for name, weight := range nn.NamedParameters(r.model) {
		// An adapter's frozen weights must be those of the folder that it will refer to.
		if stored, ok := exact[name]; ok && (weight.RequiresGrad() || r.loadsCheckpoint()) {
			if err := replaceWeight(weight, stored); err != nil {
				return err
			}
		}
	}
	switch sum, err := sumWeights(r.model); {
	case err != nil || sum == s.CRC32C.Weights:
		return err
	case !r.loadsCheckpoint():
		return fmt.Errorf("%s does not have the weights that the adapters in %s were trained on", r.Model, s.dir)
	}
	return fmt.Errorf("the weights in %s are damaged, or from another save: their checksum is not the one in %s", s.dir, stateName)
}

// replaceWeight gives weight the stored elements, in their dtype.
func replaceWeight(weight *tensor.Tensor, stored safetensors.Tensor) error {
	if err := tensorfile.CheckShape(stored, tensorfile.ShapeOf(weight), "the model"); err != nil {
		return err
	}
	weight.Free()
	value, err := tensorfile.Read(tensorfile.OwnRows(stored, tensorfile.ShardingOf(weight)))
	if err != nil {
		return err
	}
	if quantize.Is(weight) { // it was saved widened, and gets the same codes again
		nn.Quantize(value)
	}
	(*trace.Tensor)(weight).Replace((*trace.Tensor)(value))
	return nil
}
