package train

import (
	"errors"
	"fmt"
	"slices"

	"github.com/gocompile/gocompile/internal/safetensors"
	"github.com/gocompile/gocompile/nn/decoder"
	"github.com/gocompile/gocompile/tensor"
)

// A destination is the folder that a run saves to. Only rank 0 has one.
type destination struct {
	hold *safetensors.Hold
	// foreign says that the folder has another model, which the first save must keep aside.
	foreign bool
}

// claim holds o.Save for the run. It finds out before training, not after, that the folder cannot or must
// not be saved to.
func (d *destination) claim(o Options, warn func(string)) (err error) {
	if d.hold, err = safetensors.NewHold(o.Save); err != nil {
		return err
	}
	if weights, _ := safetensors.ReadFolder(o.Save); len(weights) > 0 && o.savesAdapter() {
		return fmt.Errorf("%s holds a model's weights, so an adapter needs another --save", o.Save)
	}
	if o.Resume != nil && SameFile(o.Resume.dir, o.Save) {
		return nil
	}
	inPlace := SameFile(o.Model, o.Save) || SameFile(o.Adapter, o.Save)
	switch s, err := ReadState(o.Save); {
	case errors.Is(err, ErrNoState):
		d.foreign = !inPlace
	case err != nil:
		return fmt.Errorf("%s may hold an unfinished run, so remove it or --save elsewhere: %w", o.Save, err)
	case s.Step < s.Steps:
		return fmt.Errorf("%s holds an unfinished run, at step %d of %d: go on with --resume %s, or --save elsewhere",
			o.Save, s.Step, s.Steps, shellWord(o.Save))
	case inPlace || s.beganAs(o.Model):
		warn(fmt.Sprintf("%s holds a finished run of this model, which the first save will replace", o.Save))
	default:
		d.foreign = true
	}
	return nil
}

// claim holds all the folders that the run saves to.
func (r *run) claim() (err error) {
	if err = r.destination.claim(r.Options, r.warn); err == nil && r.KeepBest {
		r.bestDestination.foreign = r.foreign
		r.bestDestination.hold, err = safetensors.NewHold(r.bestDir())
	}
	return err
}

func (d *destination) release() {
	if d.hold != nil {
		d.hold.Release()
	}
}

// beganAs reports whether the checkpoint was trained from a model. That folder may hold another by now.
func (s *State) beganAs(model string) bool {
	if was := s.Flags["model"]; was != model && !SameFile(was, model) {
		return false
	}
	saved, errSaved := readConfig(s.dir)
	given, errGiven := readConfig(model)
	return errSaved != nil || errGiven != nil || slices.EqualFunc(
		decoder.NewShapeOnly(saved).Parameters(), decoder.NewShapeOnly(given).Parameters(),
		func(a, b *tensor.Tensor) bool { return slices.Equal(a.Shape(), b.Shape()) })
}
