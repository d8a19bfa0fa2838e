package train

import (
	"fmt"
	"math"
	"slices"

	"github.com/gocompile/gocompile/cmd/gocompile/internal/dataset"
	"github.com/gocompile/gocompile/nn"
	"github.com/gocompile/gocompile/runtime/ranks"
	"github.com/gocompile/gocompile/tensor"
)

// takeValidatedStep takes a step, and computes the validation losses that are due around it.
func (r *run) takeValidatedStep() (s Step, err error) {
	var initial float64
	if r.taken == 0 {
		if initial, err = r.validate(); err != nil {
			return s, err
		}
	}
	if s, err = r.takeStep(); err != nil {
		return s, err
	}
	s.InitialValLoss = initial
	s.ValLoss, err = r.validate()
	return s, err
}

// validatesAfter reports whether the validation loss is computed once so many steps are taken.
func (r *run) validatesAfter(steps int) bool {
	return r.validation != nil && (steps == 0 || steps == r.Steps || r.ValidateEvery > 0 && steps%r.ValidateEvery == 0)
}

// validate returns the mean loss over all the validation file's targets, or 0 if none is due. It leaves
// no trace in the training: it has no dropout, and draws no random number.
func (r *run) validate() (float64, error) {
	if !r.validatesAfter(r.taken) {
		return 0, nil
	}
	nn.SetTraining(r.model, false)
	defer nn.SetTraining(r.model, true)

	loss, err := r.meanLoss("validating", r.validation, r.evaluate)
	switch {
	case err != nil:
		return 0, fmt.Errorf("--validation %s: %w", r.Validation, err)
	case math.IsNaN(loss) || math.IsInf(loss, 0):
		return 0, fmt.Errorf("after step %d the validation loss is %v, so training stops and nothing is saved%s", r.taken, loss, r.lastSave())
	}
	r.valLoss = loss
	r.history.Validation.add(r.taken, loss)
	return loss, nil
}

// meanLoss returns the mean over all of some data's targets. The function sum gives that of a micro-batch on every rank.
func (o Options) meanLoss(task string, data *dataset.Dataset, sum func(microBatch) *tensor.Tensor) (float64, error) {
	targets := data.Counts().Targets
	if targets == 0 {
		return 0, fmt.Errorf("there are no targets within --seq %d", o.Seq)
	}
	var round []dataset.Batch // one for each rank
	total, rows := 0.0, 0
	o.progress(task, 0, data.Rows())
	for b, err := range data.Epoch {
		if err != nil {
			return 0, err
		}
		if round, rows = append(round, b), rows+b.Rows; len(round) == ranks.Current().Size || rows == data.Rows() {
			total, round = total+lossOfRound(round, sum), round[:0]
			o.progress(task, rows, data.Rows())
		}
	}
	return total / float64(targets), nil
}

func (o Options) progress(task string, done, total int) {
	if o.Progress != nil {
		o.Progress(task, int64(done), int64(total))
	}
}

// lossOfRound returns the summed loss of some micro-batches, of which each rank takes one.
func lossOfRound(round []dataset.Batch, sum func(microBatch) *tensor.Tensor) float64 {
	rank := ranks.Current().Rank
	b := round[min(rank, len(round)-1)]
	if rank >= len(round) { // it must still take part in the gathers
		b.Targets = slices.Repeat([]int64{dataset.Ignore}, len(b.Targets))
	}
	return sum(newMicroBatch(b)).Item()
}
