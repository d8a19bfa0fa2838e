package optim

import "math"

// A Schedule gives the learning rate of each step. Steps count from 1.
type Schedule func(step int) float64

// WarmupCosine rises in a line to peak at step warmup, then falls along half a
// cosine from peak at the next step to zero just after the last of steps.
func WarmupCosine(peak float64, warmup, steps int) Schedule {
	return warmupThen(peak, warmup, steps, func(done float64) float64 { return (1 + math.Cos(math.Pi*done)) / 2 })
}

// WarmupLinear is like [WarmupCosine], but falls in a line.
func WarmupLinear(peak float64, warmup, steps int) Schedule {
	return warmupThen(peak, warmup, steps, func(done float64) float64 { return 1 - done })
}

// warmupThen takes a decay that maps the share of it that is done to a share of peak.
func warmupThen(peak float64, warmup, steps int, decay func(done float64) float64) Schedule {
	return func(step int) float64 {
		switch {
		case step <= warmup:
			return peak * float64(step) / float64(warmup)
		case step > steps:
			return 0
		}
		return peak * decay(float64(step-warmup-1)/float64(steps-warmup))
	}
}
