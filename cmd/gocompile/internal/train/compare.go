package train

import (
	"maps"

	"github.com/gocompile/gocompile"
	"github.com/gocompile/gocompile/internal/compare"
	"github.com/gocompile/gocompile/nn"
	"github.com/gocompile/gocompile/tensor"
)

// Compare takes the steps that [Run] would, compiled and eagerly. The number of
// steps and the seed are o's. Its errors are those of [compare.Run].
func Compare(o Options, how compare.Options, warn func(string)) (compare.Summary, error) {
	if err := o.configure(gocompile.SetDevice); err != nil {
		return compare.Summary{}, err
	}
	how.Steps, how.Seed = o.Steps, o.Seed
	return compare.Run(func() (compare.Setup, error) {
		setup, err := newSetup(o, warn)
		warn = func(string) {} // every copy would say the same
		return setup, err
	}, how)
}

// A stepOutcome is what a step shows beside its state.
type stepOutcome struct{ Loss, GradNorm *tensor.Tensor }

func newSetup(o Options, warn func(string)) (compare.Setup, error) {
	o.unchecked = true
	r := &run{Options: o, warn: warn}
	if err := r.prepare(); err != nil {
		return compare.Setup{}, err
	}
	weights := maps.Collect(nn.NamedParameters(r.model))
	return compare.Setup{Model: weights, Optimizer: r.optimizer, Step: func(n int) any {
		var outcome stepOutcome
		batches, tokens, err := r.nextBatches()
		if err != nil {
			panic(&tensor.Error{Message: err.Error()})
		}
		if tokens > 0 {
			outcome.Loss, outcome.GradNorm = r.train(batches, tokens, r.schedule(n+1))
		}
		return outcome
	}}, nil
}
