package train

import (
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"runtime/debug"
	"time"

	"github.com/gocompile/gocompile"
	"github.com/gocompile/gocompile/internal/dataset"
	"github.com/gocompile/gocompile/internal/safetensors"
	"github.com/gocompile/gocompile/nn/llama"
	"github.com/gocompile/gocompile/nn/optim"
	"github.com/gocompile/gocompile/tensor"
)

// A Step is the outcome of one optimizer step.
type Step struct {
	Step      int     `json:"step"`
	Loss      float64 `json:"loss"`
	GradNorm  float64 `json:"grad_norm"`
	LR        float64 `json:"lr"`
	Tokens    int     `json:"tokens"`
	Seconds   float64 `json:"seconds"`
	PeakBytes int     `json:"peak_bytes"`
	// Skipped marks a step with no targets, whose loss and norm are given as 0.
	Skipped bool `json:"skipped,omitempty"`
}

// A Summary is what the compiler did in a run.
type Summary struct {
	Graphs         int     `json:"graphs"` // run in the last step
	Breaks         int     `json:"breaks"`
	Recompiles     int     `json:"recompiles"`
	Generated      int     `json:"generated"`
	Fallbacks      int     `json:"fallbacks"`
	Kernels        int     `json:"kernels"` // launched in the last step
	CompileSeconds float64 `json:"compile_seconds"`
	PeakBytes      int     `json:"peak_bytes"`
	Device         string  `json:"device"`
	Backend        string  `json:"backend"`
}

// An Observer follows a run as it goes.
type Observer interface {
	// Step is called after each step. An error ends the run.
	Step(Step) error
	Warn(message string)
}

// Run trains a model as o says, and saves it if every step succeeded.
func Run(o Options, observer Observer) (summary Summary, err error) {
	defer catchTensorError(&err)
	if o.Threads > 0 {
		gocompile.SetThreads(o.Threads)
	}
	tensor.Seed(o.Seed)
	if o.Save != "" {
		if err := checkWritable(o.Save); err != nil {
			return Summary{}, err
		}
	}
	model, data, err := loadInputs(o, observer.Warn)
	if err != nil {
		return Summary{}, err
	}
	// Tensors live outside Go's heap, so the steps would not reuse what loading left there.
	debug.FreeOSMemory()

	r := &run{Options: o, observer: observer, data: data, schedule: optim.WarmupCosine(o.LR, o.Warmup, o.Steps)}
	if r.step, _, err = newStep(model, o, gocompile.Into(&r.report)); err != nil {
		return Summary{}, err
	}
	for number := 1; number <= o.Steps; number++ {
		if err := r.takeStep(number); err != nil {
			return Summary{}, err
		}
	}
	summary = r.summary()
	if o.Save != "" {
		err = save(model, o, observer.Warn)
	}
	return summary, err
}

// A run is the state of the training loop.
type run struct {
	Options
	observer Observer
	data     *dataset.Dataset
	schedule optim.Schedule
	step     stepFunc
	report   gocompile.Report
	launches int // in the latest step that was not skipped
}

func (r *run) takeStep(number int) error {
	began := time.Now()
	batches, tokens := r.nextBatches()
	s := Step{Step: number, LR: r.schedule(number), Tokens: tokens, Skipped: tokens == 0}
	if s.Skipped {
		r.observer.Warn(fmt.Sprintf("step %d is skipped: its rows have no targets within --seq %d", number, r.Seq))
	} else {
		r.report.Mark()
		before := gocompile.ReadStats().Launches
		loss, norm := r.step(batches, tokens, s.LR)
		r.launches = gocompile.ReadStats().Launches - before
		s.Loss, s.GradNorm = loss.Item()/float64(tokens), norm.Item()
	}
	if sum := s.Loss + s.GradNorm; math.IsNaN(sum) || math.IsInf(sum, 0) {
		return fmt.Errorf("step %d: the loss is %.4g and the gradient norm is %.4g, so training stops and nothing is saved: try a lower --lr",
			number, s.Loss, s.GradNorm)
	}
	s.Seconds, s.PeakBytes = time.Since(began).Seconds(), gocompile.ReadStats().PeakBytes
	return r.observer.Step(s)
}

func (r *run) nextBatches() (batches []microBatch, tokens int) {
	for range r.Accum {
		b := r.data.Next(r.Batch)
		batches = append(batches, microBatch{
			ids:     tensor.FromSlice(b.IDs, b.Rows, b.Width),
			targets: tensor.FromSlice(b.Targets, b.Rows, b.Width),
		})
		tokens += b.Tokens
	}
	return batches, tokens
}

func (r *run) summary() Summary {
	stats := gocompile.ReadStats()
	return Summary{
		Graphs: r.report.Graphs(), Breaks: len(r.report.Breaks()), Recompiles: r.report.Recompiles(),
		Generated: stats.Generated, Fallbacks: r.report.Fallbacks(), Kernels: r.launches,
		CompileSeconds: stats.CompileTime.Seconds(), PeakBytes: stats.PeakBytes,
		Device: r.Device, Backend: stats.Backend,
	}
}

// checkWritable finds out before training, not after, that dir cannot be saved to.
func checkWritable(dir string) error {
	nearest := dir
	for !exists(nearest) && nearest != filepath.Dir(nearest) {
		nearest = filepath.Dir(nearest)
	}
	probe, err := os.MkdirTemp(nearest, ".saving-")
	if err != nil {
		return fmt.Errorf("cannot save to %s: %w", dir, errors.Unwrap(err))
	}
	return os.Remove(probe)
}

func save(model *llama.Model, o Options, warn func(string)) (err error) {
	backup := safetensors.BackupFolder(o.Save)
	if dtype, given := saveDTypes[o.SaveDType]; given {
		err = model.SaveAs(o.Save, dtype)
	} else {
		err = model.Save(o.Save)
	}
	if err != nil {
		return err
	}
	if exists(backup) {
		warn("the files that this save replaced are kept in " + backup)
	}
	return nil
}
