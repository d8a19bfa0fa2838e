// Package runtime picks the back end that a plan is made for, and is all that the layers above see of the back
// ends. It is the compiler's own, and not part of the users' API.
package runtime

import (
	goruntime "runtime"
	"sync"
	"time"

	"github.com/gocompile/gocompile/runtime/backend"
	"github.com/gocompile/gocompile/runtime/cpu"
	"github.com/gocompile/gocompile/runtime/cpu/threads"
	"github.com/gocompile/gocompile/runtime/gpu"
	"github.com/gocompile/gocompile/runtime/ranks"
)

// The back ends' types.
type (
	Plan      = backend.Plan
	Launch    = backend.Launch
	Trade     = backend.Trade
	Stage     = backend.Stage
	Operands  = backend.Operands
	Buffer    = backend.Buffer
	Window    = backend.Window
	Profiler  = backend.Profiler
	Sample    = backend.Sample
	Peaks     = cpu.Peaks
	Arrival   = cpu.Arrival
	Head      = cpu.Head
	HeadStart = cpu.HeadStart
)

// The back ends' switches and functions.
var (
	Checking    = &backend.Checking
	SetProfiler = backend.SetProfiler
	SetThreads  = threads.SetShared
	NewBuffer   = backend.NewBuffer
	NewHead     = cpu.NewHead
	Source      = cpu.Source
	GPUSources  = gpu.Sources
)

// Stats counts the whole process's work.
type Stats struct {
	Generated   int           // kernels and shared routines that LLVM built
	Launches    int           // launches of kernels
	Early       int           // launches and checks that runs took over from head starts
	CompileTime time.Duration // spent planning and building kernels
	PeakBytes   int           // the most memory held for tensors and scratch at once; with a GPU, of its own
}

// ReadStats returns the counts so far.
func ReadStats() Stats {
	c := &backend.Counters
	return Stats{
		Generated: int(c.Generated.Load()), Launches: int(c.Launches.Load()), Early: int(c.Early.Load()),
		CompileTime: time.Duration(c.CompileTime.Load()), PeakBytes: CurrentDevice().PeakBytes(),
	}
}

// CountCompileTime adds the time since began to [Stats.CompileTime].
func CountCompileTime(began time.Time) {
	backend.Counters.CompileTime.Add(int64(time.Since(began)))
	if p := backend.CurrentProfiler(); p != nil {
		p.Compiled(began, time.Since(began))
	}
}

// MeasurePeaks is [cpu.MeasurePeaks], or for a GPU what an H100's kernels aim at: products in bf16, and a foreach.
func MeasurePeaks(wantBF16 bool) (Peaks, error) {
	if gpu, ok := CurrentDevice().GPU(); ok {
		return Peaks{GPU: gpu.Name, FMA: 650e12, BF16Dot: 650e12, Memory: 2.6e12, CoreShare: 1}, nil
	}
	return cpu.MeasurePeaks(wantBF16)
}

// Join is [ranks.Join], after which ranks that run on the same cores divide them.
var Join = sync.OnceValue(func() error {
	err := ranks.Join()
	if w := ranks.Current(); err == nil && w.Size > 1 {
		all := goruntime.GOMAXPROCS(0)
		threads.Cores.Store(int64(max(all/w.Sharers, 1)))
		// Kernels cannot be preempted, and the goroutine that runs the collectives must not wait for them.
		goruntime.GOMAXPROCS(all + 1)
	}
	return err
})
