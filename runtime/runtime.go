// Package runtime runs graphs: it owns tensor memory, the threads and the generated kernels. It is the
// compiler's own, and not part of the users' API.
package runtime

import (
	"sync/atomic"
	"time"

	"github.com/gocompile/gocompile/runtime/cpu/threads"
)

// Checking makes faults of the compiler loud, for its own tests: the verifier runs after each pass,
// fresh memory is full of NaN, and nothing falls back to the reference interpreter.
var Checking atomic.Bool

// Stats counts the whole process's work.
type Stats struct {
	Generated   int           // kernels and shared routines that LLVM built
	Launches    int           // launches of kernels
	Early       int           // launches and checks that runs took over from head starts
	CompileTime time.Duration // spent planning and building kernels
	PeakBytes   int           // the most memory held for tensors and scratch at once; with a GPU, of its own
}

var counters struct{ generated, launches, early, compileTime, peakBytes atomic.Int64 }

// ReadStats returns the counts so far.
func ReadStats() Stats {
	s := Stats{
		Generated:   int(counters.generated.Load()),
		Launches:    int(counters.launches.Load()),
		Early:       int(counters.early.Load()),
		CompileTime: time.Duration(counters.compileTime.Load()),
		PeakBytes:   int(counters.peakBytes.Load()),
	}
	if a := CurrentDevice().gpu; a != nil {
		s.PeakBytes = a.PeakBytes()
	}
	return s
}

// CountCompileTime adds the time since began to [Stats.CompileTime].
func CountCompileTime(began time.Time) {
	counters.compileTime.Add(int64(time.Since(began)))
	profileCompiling(began)
}

var pool atomic.Pointer[threads.Pool]

// SetThreads sets how many threads run a kernel. Zero or less means one for each core.
func SetThreads(n int) {
	if n <= 0 {
		n = cores()
	}
	if old := pool.Swap(threads.New(n)); old != nil {
		old.Close()
	}
}

func workers() *threads.Pool {
	if pool.Load() == nil {
		if fresh := threads.New(cores()); !pool.CompareAndSwap(nil, fresh) {
			fresh.Close()
		}
	}
	return pool.Load()
}
