package runtime

import (
	"encoding/binary"
	"slices"
	"sync/atomic"
	"time"

	"github.com/gocompile/gocompile/codegen/cpu"
	"github.com/gocompile/gocompile/graph"
	"github.com/gocompile/gocompile/graph/kernel"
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
func SetProfiler(p Profiler) {
	if p == nil {
		profiler.Store(nil)
	} else {
		profiler.Store(&p)
	}
}

func profileCompiling(began time.Time) {
	if p := profiler.Load(); p != nil {
		(*p).Compiled(began, time.Since(began))
	}
}

// sample performs the current launch, and describes it before the next can reuse its memory.
func (f *frame) sample() Sample {
	l := f.launch
	s := Sample{Name: l.code.name, Calls: len(l.calls), Pos: l.pos, Sources: l.sources, Start: time.Now()}
	f.perform()
	s.Took = time.Since(s.Start)

	j, _ := hostJIT() // which made this plan
	calls := make([]kernel.Call, len(l.calls))
	for i, c := range l.calls {
		calls[i] = cpu.CallOf(l.code.kernel, f.blocks[c.block:])
		work := j.target.Work(calls[i], cpu.Aftermath{
			Workspace: f.memory[f.arena+c.workspace:],
			GroupSize: func(offset int) int { return f.loadInt(c.block, offset) },
		})
		s.FLOPs, s.Bytes, s.Points = s.FLOPs+work.FLOPs, s.Bytes+work.Bytes, s.Points+graph.Len(calls[i].Dims)
	}
	s.Kind, _ = kernel.Launch{Calls: calls}.Describe()
	s.Dims, s.Multiplier = calls[0].Dims, j.target.Multiplier(l.code.kernel)
	return s
}

// loadInt loads the i64 at some elements from the address in a word of the blocks.
func (f *frame) loadInt(word, offset int) int {
	at, _ := slices.BinarySearchFunc(f.launch.addresses, word, func(a address, word int) int { return a.word - word })
	a := f.launch.addresses[at]
	return int(binary.LittleEndian.Uint64(f.bytes(a.buffer)[a.offset+8*offset:]))
}

// profile is a run on a GPU in which each launch of the program is a sample, however many grids it takes.
func (x *accelerated) profile(observer Profiler) error {
	timings, err := x.executable.Time(x.args)
	if len(timings) == 0 {
		return err
	}
	last := timings[len(timings)-1]
	began := time.Now().Add(-last.Start - last.Took)
	for _, t := range timings {
		s := Sample{
			Name: t.Symbol, Calls: len(t.Calls), Dims: t.Calls[0].Dims, Start: began.Add(t.Start), Took: t.Took, Queued: true,
			Multiplier: cpu.NewTarget("").Multiplier(t.Calls[0].Kernel), Pos: t.Pos, Sources: t.Sources,
		}
		s.Kind, _ = t.Describe()
		for i, c := range t.Calls {
			var work cpu.Work
			if t.Scores != nil {
				work = cpu.AttentionWork(c, t.Scores[i])
			} else {
				work = cpu.NewTarget("").Work(c, cpu.Aftermath{GroupSize: func(offset int) int { return t.GroupSizes[i][offset] }})
			}
			s.FLOPs, s.Bytes, s.Points = s.FLOPs+work.FLOPs, s.Bytes+work.Bytes, s.Points+graph.Len(c.Dims)
		}
		observer.Launched(s)
	}
	return nil
}
