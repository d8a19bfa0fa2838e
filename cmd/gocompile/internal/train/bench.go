package train

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/gocompile/gocompile"
	"github.com/gocompile/gocompile/internal/profile"
	"github.com/gocompile/gocompile/runtime"
	"github.com/gocompile/gocompile/tensor"
)

// A Benchmark is a training step's speed, eager and compiled, and where the compiled one spends its time.
type Benchmark struct {
	Steps    int     `json:"steps"` // timed, of each
	Eager    Timing  `json:"eager"`
	Compiled Timing  `json:"compiled"`
	Speedup  float64 `json:"speedup"` // the ratio of the medians
	profile.Table
}

// A Timing sums up steps. Their times leave out compiling.
type Timing struct {
	Seconds  float64 `json:"seconds"` // the median
	Fastest  float64 `json:"fastest_seconds"`
	Slowest  float64 `json:"slowest_seconds"`
	Launches int     `json:"launches"` // in the last step
}

const (
	// The first steps make the optimizer's state, and touch memory for the first time.
	warmUpSteps = 2

	maxProfiledSteps = 9

	minCoreShare = 0.8 // of a machine that counts as idle
)

// Bench trains two copies of the model on the same batches, one eagerly and one as o says. They take
// o.Steps timed steps in turn, so that a change in the machine's load falls on both. Then the
// compiled copy takes a few more under the profiler, and the table is of their [profile.Typical] one.
func Bench(o Options, warn func(string)) (b Benchmark, err error) {
	defer catchTensorError(&err)
	if err := o.configure(gocompile.SetDevice); err != nil {
		return b, err
	}
	if gocompile.ReadStats().Backend == "reference" {
		return b, errors.New("libLLVM cannot be loaded, so there are no kernels to time")
	}
	b.Steps = o.Steps
	profiledSteps := min(b.Steps, maxProfiledSteps)
	o.Steps += warmUpSteps + profiledSteps
	compiled, err := newContender(o, warn)
	if err != nil {
		return b, err
	}
	o.Compile = Parts{}
	eager, err := newContender(o, func(string) {}) // it would say the same
	if err != nil {
		return b, err
	}

	for round := range warmUpSteps + b.Steps {
		for _, c := range []*contender{eager, compiled} {
			took, err := c.advance()
			if err != nil {
				return b, err
			}
			if round >= warmUpSteps && !c.latest.Skipped {
				c.timed = append(c.timed, took)
			}
		}
	}
	if len(compiled.timed) == 0 {
		return b, errNoTargets
	}
	b.Eager, b.Compiled = eager.timing(), compiled.timing()
	b.Speedup = b.Eager.Seconds / b.Compiled.Seconds
	if n := compiled.run.report.Fallbacks(); n > 0 {
		warn(fmt.Sprintf("%d of the calls that should have run compiled did not", n))
	}
	b.Table, err = compiled.table(profiledSteps)
	return b, err
}

var errNoTargets = errors.New("no step that was to be timed has any targets")

// A contender is a training run that keeps the times of its steps.
type contender struct {
	run    *run
	latest Step
	timed  []time.Duration
}

func newContender(o Options, warn func(string)) (*contender, error) {
	tensor.Seed(o.Seed)
	r := &run{Options: o, warn: warn}
	return &contender{run: r}, r.prepare(gocompile.Into(&r.report))
}

// advance takes the next step, and returns its time without compiling.
func (c *contender) advance() (took time.Duration, err error) {
	before := gocompile.ReadStats().CompileTime
	c.latest, err = c.run.takeStep()
	return c.latest.took() - (gocompile.ReadStats().CompileTime - before), err
}

func (c *contender) timing() Timing {
	sorted, last := slices.Sorted(slices.Values(c.timed)), len(c.timed)-1
	return Timing{sorted[last/2].Seconds(), sorted[0].Seconds(), sorted[last].Seconds(), c.run.launches}
}

// table profiles some more steps, and sets the typical one against the machine's peaks.
func (c *contender) table(steps int) (profile.Table, error) {
	defer runtime.SetProfiler(nil)
	var profiled []profile.Step
	for range steps {
		var recording profile.Recording
		runtime.SetProfiler(&recording)
		took, err := c.advance()
		if err != nil {
			return profile.Table{}, err
		}
		if !c.latest.Skipped {
			profiled = append(profiled, recording.Step(took))
		}
	}
	if len(profiled) == 0 {
		return profile.Table{}, errNoTargets
	}
	typical := profile.Typical(profiled)
	peaks, err := runtime.MeasurePeaks(typical.UsesBF16Dot())
	if err != nil {
		return profile.Table{}, fmt.Errorf("measuring the machine's peaks: %w", err)
	}
	if peaks.CoreShare < minCoreShare {
		c.run.warn(fmt.Sprintf("the machine is busy: the probe's threads ran for %.0f%% of the time, so peaks may be too low and steps too slow",
			100*peaks.CoreShare))
	}
	return profile.NewTable(typical, peaks), nil
}
