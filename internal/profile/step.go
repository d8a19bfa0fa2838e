package profile

import (
	"cmp"
	"slices"
	"sync"
	"time"

	"github.com/gocompile/gocompile/codegen/cpu"
	"github.com/gocompile/gocompile/runtime"
)

// Step is the launches of one training step, and its time in all.
type Step struct {
	Samples []runtime.Sample
	Took    time.Duration
}

// outside returns the time that s spent in no kernel.
func (s Step) outside() time.Duration {
	rest := s.Took
	for _, sample := range s.Samples {
		rest -= sample.Took
	}
	return rest
}

// UsesBF16Dot reports whether a table of s needs that peak.
func (s Step) UsesBF16Dot() bool {
	return slices.ContainsFunc(s.Samples, func(s runtime.Sample) bool { return s.Multiplier == cpu.BF16Dot || s.Multiplier == cpu.BF16Triples })
}

// Typical returns the median of some steps, with each launch replaced by its median over those steps
// that launch the same kernels on the same sizes. Any one step would blame a kernel for the moment
// that the system gave its core to another process.
func Typical(steps []Step) Step {
	middle := median(slices.Clone(steps), func(s Step) time.Duration { return s.Took })
	alike := slices.DeleteFunc(slices.Clone(steps), func(s Step) bool {
		return !slices.EqualFunc(s.Samples, middle.Samples, func(a, b runtime.Sample) bool {
			return a.Name == b.Name && a.Points == b.Points && slices.Equal(a.Dims, b.Dims)
		})
	})
	typical, launches := Step{Took: median(alike, Step.outside).outside()}, make([]runtime.Sample, len(alike))
	for at := range middle.Samples {
		for i, s := range alike {
			launches[i] = s.Samples[at]
		}
		sample := median(launches, func(s runtime.Sample) time.Duration { return s.Took })
		typical.Samples, typical.Took = append(typical.Samples, sample), typical.Took+sample.Took
	}
	return typical
}

// median sorts items, and returns the middle one or the faster of two.
func median[T any](items []T, took func(T) time.Duration) T {
	slices.SortFunc(items, func(a, b T) int { return cmp.Compare(took(a), took(b)) })
	return items[(len(items)-1)/2]
}

// Recording is a [runtime.Profiler] that keeps every sample.
type Recording struct {
	mu       sync.Mutex
	samples  []runtime.Sample
	overhead time.Duration
}

// Launched keeps s.
func (r *Recording) Launched(s runtime.Sample) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.samples = append(r.samples, s)
	if !s.Queued {
		r.overhead += time.Since(s.Start) - s.Took
	}
}

// Compiled does nothing.
func (*Recording) Compiled(time.Time, time.Duration) {}

// Step returns what was recorded as a step that took some time, less what went to making the samples.
func (r *Recording) Step(took time.Duration) Step {
	r.mu.Lock()
	defer r.mu.Unlock()
	return Step{r.samples, took - r.overhead}
}
