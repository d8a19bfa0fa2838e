package optim

import (
	"github.com/gocompile/gocompile/tensor"
	"github.com/gocompile/gocompile/trace"
)

// stepCounts knows how many updates each parameter has had. Most parameters are
// updated at every step and share one count, so that they can share one kernel.
type stepCounts struct {
	taken   *tensor.Tensor // rank 0: the optimizer's steps
	skipped *tensor.Tensor // [parameters]: the steps at which each had no gradient
	// lagging is false where skipped is known to be 0.
	lagging []bool
}

func newStepCounts(params int) stepCounts {
	return stepCounts{
		taken:   tensor.Zeros(tensor.I64),
		skipped: tensor.Zeros(tensor.I64, params),
		lagging: make([]bool, params),
	}
}

// advance counts a step. Frozen parameters miss it like any other with no
// gradient, so one that is thawed later starts from its own first step.
func (s *stepCounts) advance(params []*tensor.Tensor) {
	s.taken.AddInPlace(tensor.Scalar(1))
	var missed []int64
	for i, p := range params {
		if p.Grad() == nil {
			if missed == nil {
				missed = make([]int64, len(params))
			}
			if missed[i] = 1; !s.lagging[i] {
				trace.Assign(&s.lagging[i], true)
			}
		}
	}
	if missed != nil {
		s.skipped.AddInPlace(tensor.FromSlice(missed))
	}
}

// of returns parameter i's own count.
func (s *stepCounts) of(i int) *tensor.Tensor {
	return s.taken.Sub(s.skipped.Select(0, i))
}
