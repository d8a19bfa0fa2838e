package gocompile

import (
	"time"

	"github.com/gocompile/gocompile/runtime"
)

// SetThreads sets how many threads run each kernel, eager or compiled. Zero means one for each core,
// which is the default. Results do not depend on it.
func SetThreads(n int) { runtime.SetThreads(n) }

// Stats describes the work of the whole process, eager operations included.
type Stats struct {
	Backend     string        // "llvm", or "reference" if libLLVM was not found
	Generated   int           // kernels that LLVM has built
	Launches    int           // launches of kernels
	CompileTime time.Duration // spent planning and building kernels
	PeakBytes   int           // the most memory held at once for tensors and scratch
}

// ReadStats returns the figures so far.
func ReadStats() Stats {
	s := runtime.ReadStats()
	return Stats{runtime.Backend(), s.Generated, s.Launches, s.CompileTime, s.PeakBytes}
}
