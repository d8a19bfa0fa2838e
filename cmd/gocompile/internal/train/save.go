package train

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/gocompile/gocompile/internal/safetensors"
	"github.com/gocompile/gocompile/internal/tensorfile"
	"github.com/gocompile/gocompile/nn"
	"github.com/gocompile/gocompile/nn/decoder"
	"github.com/gocompile/gocompile/runtime/ranks"
	"github.com/gocompile/gocompile/tensor"
)

// HasWeights reports whether dir holds any weights, readable or not.
func HasWeights(dir string) bool {
	weights, err := safetensors.ReadFolder(dir)
	return len(weights) > 0 || err != nil && !errors.Is(err, fs.ErrNotExist)
}

// save writes a checkpoint of the steps so far.
func (r *run) save() error {
	err := r.saveTo(r.Save, &r.destination)
	if err == nil {
		r.saved = r.taken
	}
	return err
}

// keepBest saves a step whose validation loss is the lowest so far, if the run keeps that.
func (r *run) keepBest(s Step) error {
	if !r.KeepBest || !r.validatesAfter(s.Step) || r.best.Step > 0 && s.ValLoss >= r.best.Loss {
		return nil
	}
	r.best = Best{s.Step, s.ValLoss, r.validation.SHA256}
	return r.saveTo(r.bestDir(), &r.bestDestination)
}

func (o Options) bestDir() string { return filepath.Join(o.Save, "best") }

// saveTo passes all the tensors through package tensorfile, one at a time.
func (r *run) saveTo(dir string, d *destination) error {
	backup, err := r.stageAndCommit(d)
	if err != nil {
		// The staging folder is gone, and its name would only confuse.
		if cause, ok := errors.AsType[*fs.PathError](err); ok && cause.Op == "write" {
			err = cause.Err
		}
		return fmt.Errorf("cannot save step %d to %s: %w%s", r.taken, dir, err, r.lastSave())
	}
	if d.foreign = false; backup != "" {
		r.warn("the files that this save replaced are kept in " + backup)
	}
	return nil
}

// lastSave ends an error's message with what there is to go back to.
func (r *run) lastSave() string {
	if r.saved < 0 {
		return ""
	}
	return fmt.Sprintf("; %s still holds step %d", r.Save, r.saved)
}

// stageAndCommit has rank 0 do all that touches the disk. The others only send it their shards.
func (r *run) stageAndCommit(d *destination) (backup string, err error) {
	stage := new(safetensors.Stage)
	if err := ranks.OnFirst(func() (err error) {
		if stage, err = d.hold.NewStage(); err == nil {
			stage.KeepAll = d.foreign
		}
		return err
	}); err != nil {
		return "", err
	}
	if ranks.Current().Rank == 0 {
		defer stage.Close()
	}
	if err := r.saveModel(r.model, stage.Path); err != nil {
		return "", cmp.Or(errors.Unwrap(err), err) // without the name of the staging folder, which only rank 0 has
	}
	if err := r.saveState(stage); err != nil {
		return "", err
	}
	err = ranks.OnFirst(func() (err error) {
		backup, err = stage.Commit()
		return err
	})
	return backup, err
}

func (o Options) saveModel(model *decoder.Model, dir string) error {
	if o.savesAdapter() {
		return model.SaveAdapter(dir)
	}
	if dtype, given := saveDTypes[o.SaveDType]; given {
		return model.SaveAs(dir, dtype)
	}
	return model.Save(dir)
}

func (r *run) saveState(stage *safetensors.Stage) (err error) {
	s := State{Version: stateVersion, Flags: r.Flags, Step: r.taken, Steps: r.Steps, Adapter: r.savesAdapter(), History: r.history, Best: r.best, dir: stage.Path}
	s.Data.SHA256, s.Data.Bytes, s.Data.MicroBatches = r.data.SHA256, r.codec.bytes, r.position
	s.Data.Template, s.Data.Legacy = r.codec.template, r.readsLegacy()
	random := tensor.SaveRandom()
	s.Random.Seed, s.Random.Draws = random.Seed, random.Draws

	if err := ranks.OnFirst(func() error { return os.Mkdir(filepath.Dir(s.path(stateName)), 0o777) }); err != nil {
		return err
	}
	if entries := r.inexactWeights(); len(entries) > 0 {
		write := func(entries []safetensors.Entry) error { return safetensors.WriteFile(s.path(exactName), entries, nil) }
		if err := tensorfile.Save(r.model.Parameters(), entries, write); err != nil {
			return err
		}
	}
	if err := r.optimizer.Save(s.path(optimizerName)); err != nil {
		return err
	}
	if s.CRC32C.Weights, err = sumWeights(r.model); err != nil {
		return err
	}
	return ranks.OnFirst(func() (err error) {
		if s.CRC32C.Optimizer, err = sumFile(s.path(optimizerName)); err != nil {
			return err
		}
		data, err := json.Marshal(s)
		return cmp.Or(err, r.codec.save(stage), stage.WriteFile(plotName, r.history.plot(r.Steps)), stage.WriteFile(stateName, append(data, '\n')))
	})
}

// inexactWeights lists the weights that could not be had again from the saved model, nor, for an
// adapter, from the model that it refers to.
func (r *run) inexactWeights() (entries []safetensors.Entry) {
	adapted := map[string]bool{}
	for name := range nn.NamedParameters(r.model) {
		if layer, ok := strings.CutSuffix(name, ".lora_A.weight"); ok {
			adapted[layer], adapted[layer+".weight"] = true, true // the experts' weights have no suffix
		}
	}
	dtype, converted := saveDTypes[r.SaveDType]
	for name, weight := range nn.NamedParameters(r.model) {
		changed := converted && dtype != weight.DType()
		var inexact bool
		switch {
		case r.LoRA.Rank == 0:
			inexact = changed && dtype != tensor.F32
		case r.savesAdapter():
			inexact = weight.RequiresGrad()
		default:
			inexact = weight.RequiresGrad() || adapted[name] || changed
		}
		if inexact {
			entries = append(entries, tensorfile.Entry(name, weight))
		}
	}
	return entries
}

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

func sumWeights(model nn.Module) (uint32, error) {
	sum := crc32.New(castagnoli)
	for name, weight := range nn.NamedParameters(model) {
		if _, err := tensorfile.Entry(name, weight).WriteTo(sum); err != nil {
			return 0, err
		}
	}
	return sum.Sum32(), nil
}

func sumFile(path string) (uint32, error) {
	f, err := os.Open(path)
	if err != nil {
		return 0, err
	}
	defer func() { _ = f.Close() }()
	sum := crc32.New(castagnoli)
	_, err = io.Copy(sum, f)
	return sum.Sum32(), err
}
