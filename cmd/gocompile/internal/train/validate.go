package train

import (
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/gocompile/gocompile/cmd/gocompile/internal/dataset"
	"github.com/gocompile/gocompile/nn"
	"github.com/gocompile/gocompile/runtime/ranks"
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

	var round []dataset.Batch // one for each rank
	sum, tokens := 0.0, 0
	for b, err := range r.validation.Epoch {
		if err != nil {
			return 0, err
		}
		if round, tokens = append(round, b), tokens+b.Tokens; len(round) == ranks.Current().Size {
			sum, round = sum+r.lossOfRound(round), round[:0]
		}
	}
	if len(round) > 0 {
		sum += r.lossOfRound(round)
	}
	loss := sum / float64(tokens)
	switch {
	case tokens == 0:
		return 0, errors.New(r.Validation + " has no targets within --seq")
	case math.IsNaN(loss) || math.IsInf(loss, 0):
		return 0, fmt.Errorf("after step %d the validation loss is %v, so training stops and nothing is saved%s", r.taken, loss, r.lastSave())
	}
	r.valLoss = loss
	r.history.Validation.add(r.taken, loss)
	return loss, nil
}

// lossOfRound returns the summed loss of some micro-batches, of which each rank takes one.
func (r *run) lossOfRound(round []dataset.Batch) float64 {
	rank := ranks.Current().Rank
	b := round[min(rank, len(round)-1)]
	if rank >= len(round) { // it must still take part in the gathers
		b.Targets = slices.Repeat([]int64{dataset.Ignore}, len(b.Targets))
	}
	return r.evaluate(newMicroBatch(b)).Item()
}
