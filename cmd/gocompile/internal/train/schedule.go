package train

import (
	"cmp"
	"math"

	"github.com/gocompile/gocompile/nn/optim"
)

// DefaultSchedule is the value of --schedule in a run that gives none.
const DefaultSchedule = "cosine"

// schedules has the values of --schedule.
var schedules = map[string]func(peak float64, warmup, steps int) optim.Schedule{
	DefaultSchedule: optim.WarmupCosine,
	"linear":        optim.WarmupLinear,
	"constant": func(peak float64, warmup, _ int) optim.Schedule {
		return func(step int) float64 {
			if step <= warmup {
				return peak * float64(step) / float64(warmup)
			}
			return peak
		}
	},
}

// newSchedule needs o.Steps to be final.
func (o Options) newSchedule() optim.Schedule {
	warmup := o.Warmup
	if warmup < 1 {
		warmup = math.Ceil(warmup * float64(o.Steps) * (1 - 1e-12)) // 0.07 × 100 is 7, not more
	}
	return schedules[cmp.Or(o.Schedule, DefaultSchedule)](o.LR, int(min(warmup, 1<<62)), o.Steps)
}
