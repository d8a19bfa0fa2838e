package train

import (
	"errors"

	"github.com/gocompile/gocompile"
	"github.com/gocompile/gocompile/internal/report"
	"github.com/gocompile/gocompile/runtime"
)

// maxBytes returns --max-memory in bytes.
func (o Options) maxBytes() int { return int(min(o.MaxMemory*(1<<30), 1<<62)) }

// budgetFor returns the scratch memory that --max-memory leaves a step that is planned to take more, or else 0.
// Only a step that is one graph can recompute.
func (o Options) budgetFor(d *report.Document) int {
	if o.MaxMemory == 0 || !o.Compile.All || d.PeakBytes <= o.maxBytes() {
		return 0
	}
	return max(o.maxBytes()-(d.PeakBytes-d.ScratchBytes), 1)
}

// budgeted returns the option for a budget, unless that is 0.
func budgeted(budget int) []gocompile.Option {
	if budget == 0 {
		return nil
	}
	return []gocompile.Option{gocompile.MemoryBudget(budget)}
}

// planWithin plans a step with a budget or, if that cannot be met, with the least that can. It returns the one that it used.
func planWithin(budget int, plan func(with ...gocompile.Option) (*report.Document, error)) (*report.Document, int, error) {
	for {
		d, err := plan(budgeted(budget)...)
		over, failed := errors.AsType[runtime.OverBudget](err)
		if !failed {
			return d, budget, err
		}
		budget = over.Least // which a later graph of the step may raise again
	}
}
