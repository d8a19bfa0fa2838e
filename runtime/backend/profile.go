package backend

import (
	"sync/atomic"
	"time"

	"github.com/gocompile/gocompile/codegen/cpu"
	"github.com/gocompile/gocompile/graph"
)

// A Profiler is told of the whole process's work, by the goroutines that do it. It should return
// soon: workers that wait long for the next launch go to sleep, and that launch pays to wake them.
type Profiler interface {
	Launched(Sample)
	// Compiled gives a span of planning and building kernels.
	Compiled(start time.Time, took time.Duration)
}

// Sample is one launch of a kernel.
type Sample struct {
	Name, Kind string // as in [Launch]
	Calls      int    // more than one in a foreach
	Dims       []int  // the iteration space of the first call
	Points     int    // in the spaces of all calls

	Start time.Time
	Took  time.Duration // without the time that it takes to fill in the sample

	// Queued marks a GPU's launch, which is timed there, and told of once its whole run is done.
	Queued bool

	cpu.Work
	Multiplier cpu.Multiplier

	Pos     *graph.Pos   // of the operation that the launch was made for, or nil
	Sources []*graph.Pos // every line that has a part in it; read-only
}

// HasProducts reports whether the launch is bound by the rate of matrix products, rather than by memory.
func (s Sample) HasProducts() bool { return s.Multiplier != cpu.NoProducts }

var profiler atomic.Pointer[Profiler]

// SetProfiler sends samples to p from the next run of a plan on, or with nil stops. Plans that
// already exist are profiled too, since a sample is worked out from the launch's argument blocks.
func SetProfiler(p Profiler) { profiler.Store(&p) }

// CurrentProfiler returns the one that was last set, or nil.
func CurrentProfiler() Profiler {
	if p := profiler.Load(); p != nil {
		return *p
	}
	return nil
}
