package train

import (
	"errors"
	"fmt"
	"runtime/debug"
	"strings"
	"time"

	"github.com/gocompile/gocompile"
	"github.com/gocompile/gocompile/nn/optim"
	"github.com/gocompile/gocompile/runtime"
	"github.com/gocompile/gocompile/runtime/ranks"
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
	// ValLoss is the validation loss after the step, if one was due. Step 1 also has that from before it.
	ValLoss        float64 `json:"val_loss,omitempty"`
	InitialValLoss float64 `json:"initial_val_loss,omitempty"`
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
	ValLoss        float64 `json:"val_loss,omitempty"` // the last one

	Seconds float64 `json:"seconds"`         // of the whole run
	Saved   string  `json:"saved,omitempty"` // the folder
	// With --keep-best, the folder, the step and the validation loss of the best checkpoint.
	Best        string  `json:"best,omitempty"`
	BestStep    int     `json:"best_step,omitempty"`
	BestValLoss float64 `json:"best_val_loss,omitempty"`
}

// An Observer follows a run as it goes.
type Observer interface {
	// Begin is called before the first step, with how many a resumed run has taken and how many it will have.
	Begin(taken, steps int)
	// Step is called after each step. An error ends the run, after a save.
	Step(Step) error
	Warn(message string)
}

// ErrInterrupted is what an [Observer] returns to stop a run that nothing is wrong with.
var ErrInterrupted = errors.New("interrupted")

// Run trains and saves a model as o says.
func Run(o Options, observer Observer) (summary Summary, err error) {
	defer catchTensorError(&err)
	began := time.Now()
	if err := o.configure(gocompile.SetDevice); err != nil {
		return Summary{}, err
	}
	go runtime.Backend() // loads libLLVM while the model is read
	tensor.Seed(o.Seed)
	r := &run{Options: o, warn: observer.Warn}
	defer r.close()
	defer r.release()
	defer r.bestDestination.release()
	if o.Save != "" {
		if err := ranks.OnFirst(r.claim); err != nil {
			return Summary{}, err
		}
	}
	if err := r.prepare(gocompile.Into(&r.report)); err != nil {
		return Summary{}, err
	}
	// Tensors live outside Go's heap, so the steps would not reuse what loading left there.
	debug.FreeOSMemory()

	if r.saved == r.Steps {
		r.warn(fmt.Sprintf("the run in %s ended with step %d: raise --steps or --epochs to train on", r.Save, r.Steps))
	}
	observer.Begin(r.taken, r.Steps)
	var stop error
	for r.taken < r.Steps && stop == nil {
		s, err := r.takeValidatedStep()
		if err != nil {
			return Summary{}, err
		}
		if stop, err = agreeToStop(observer.Step(s)); err != nil {
			return Summary{}, err
		}
		if err := r.keepBest(s); err != nil {
			return Summary{}, err
		}
		if r.SaveEvery > 0 && r.taken%r.SaveEvery == 0 && r.taken < r.Steps && stop == nil {
			if err := r.save(); err != nil {
				return Summary{}, err
			}
		}
	}
	summary = r.summary()
	if r.Save != "" {
		err = r.save()
	}
	summary.Seconds = time.Since(began).Seconds()
	switch {
	case err != nil, stop == nil, errors.Is(stop, ErrInterrupted) && r.taken == r.Steps:
		return summary, err
	case r.Save == "":
		return summary, stop
	}
	return summary, fmt.Errorf("%w; step %d of %d is saved, and this goes on from there: %s", stop, r.taken, r.Steps, r.resumeCommand())
}

// A run is the state of the training loop.
type run struct {
	Options
	inputs
	destination
	bestDestination destination
	warn            func(string)
	schedule        optim.Schedule
	stepper
	report gocompile.Report

	taken            int     // steps
	position         int     // micro-batches taken from the data
	saved            int     // the step that the Save folder holds, or -1
	graphs, launches int     // in the latest step that was not skipped
	valLoss          float64 // the latest
	history          history
	best             Best
}

// prepare loads the run's inputs and makes its step, which compiles with the given options.
func (r *run) prepare(with ...gocompile.Option) (err error) {
	if r.inputs, err = loadInputs(r.Options, r.warn); err != nil {
		return err
	}
	with = append(with, budgeted(r.budget)...)
	r.Gather = r.gather
	r.Steps = r.stepsOver(r.data.Rows())
	r.saved, r.schedule = -1, r.newSchedule()
	o := r.Options
	if r.hasLoRA {
		o.LoRA.Rank = 0 // none is to be added
	}
	if r.stepper, err = newStep(r.model, o, r.warn, with...); err != nil || r.Resume == nil {
		return err
	}
	return r.restore(r.Resume)
}

func (r *run) takeStep() (Step, error) {
	began, number := time.Now(), r.taken+1
	batches, tokens, err := r.nextBatches()
	if err != nil {
		return Step{}, err
	}
	s := Step{Step: number, LR: r.schedule(number), Tokens: tokens, Skipped: tokens == 0}
	if s.Skipped {
		r.warn(fmt.Sprintf("step %d is skipped: its rows have no targets within --seq %d", number, r.Seq))
	} else if err := r.compute(&s, batches); err != nil {
		if cause, ok := errors.AsType[*tensor.Error](err); ok && strings.HasSuffix(cause.Message, notFinite) {
			err = fmt.Errorf("step %d: %s, so training stops before the update and nothing is saved%s: try a lower --lr",
				number, notFinite, r.lastSave())
		}
		return s, err
	}
	if r.taken++; r.Save != "" && !s.Skipped {
		r.history.Loss.add(number, s.Loss)
	}
	s.Seconds, s.PeakBytes = time.Since(began).Seconds(), gocompile.ReadStats().PeakBytes
	return s, nil
}

// compute runs the step, and fills in its loss and norm.
func (r *run) compute(s *Step, batches batchSource) (err error) {
	defer catchTensorError(&err)
	r.report.Mark()
	before := gocompile.ReadStats().Launches
	var loss, norm *tensor.Tensor
	withOwnRandom(func() { loss, norm = r.train(batches, s.Tokens, s.LR) })
	r.graphs, r.launches = r.report.Graphs(), gocompile.ReadStats().Launches-before
	s.Loss, s.GradNorm = loss.Item()/float64(s.Tokens), norm.Item()
	return nil
}

// nextBatches returns this rank's share of a step's micro-batches, and the targets in those of all ranks.
func (r *run) nextBatches() (batches batchSource, tokens int, err error) {
	world := ranks.Current()
	first := r.position + world.Rank
	for i := range r.Accum {
		b, err := r.data.Batch(first + i*world.Size)
		if err != nil {
			return nil, 0, err
		}
		tokens += b.Tokens
	}
	batches = func(i int) microBatch {
		b, err := r.data.Batch(first + i*world.Size)
		if err != nil {
			panic(&tensor.Error{Message: err.Error()})
		}
		m := newMicroBatch(b)
		if r.balanced {
			m.filled = tensor.Arange(b.Width).Lt(tensor.FromSlice(b.Lengths, b.Rows, 1))
		}
		return m
	}
	r.position += r.microBatches()
	tokens, err = ranks.Sum("the step's tokens", tokens)
	return batches, tokens, err
}

func (r *run) summary() Summary {
	stats := gocompile.ReadStats()
	s := Summary{
		Graphs: r.graphs, Breaks: len(r.report.Breaks()), Recompiles: r.report.Recompiles(),
		Generated: stats.Generated, Fallbacks: r.report.Fallbacks(), Kernels: r.launches,
		CompileSeconds: stats.CompileTime.Seconds(), PeakBytes: stats.PeakBytes,
		Device: r.Device, Backend: stats.Backend, ValLoss: r.valLoss, Saved: r.Save,
	}
	if r.best.Step > 0 {
		s.Best, s.BestStep, s.BestValLoss = r.bestDir(), r.best.Step, r.best.Loss
	}
	return s
}
