package gocompile

import (
	"time"

	"github.com/gocompile/gocompile/runtime"
)

// SetThreads sets how many threads run each kernel, eager or compiled. Zero means one for each core,
// which is the default. Results do not depend on it.
func SetThreads(n int) { runtime.SetThreads(n) }

// SetDevice chooses where all later operations of the process run, eager or compiled: "cpu"; "cuda:N" for
// a GPU, or "cuda" for that of this process's rank; or "sim", which runs the GPU's kernels in a simulator.
// Until it is called, GOCOMPILE_DEVICE decides, and failing that it is the CPU. Tensors move to the
// device when they are next used, so it can be called at any time. After an error nothing has changed.
func SetDevice(name string) error { return runtime.SetDevice(name) }

// SetTF32 lets a GPU's matrix products round f32 operands to 10 bits of fraction, so that its tensor
// cores can take them. It is off by default, and has no effect on the CPU.
func SetTF32(allowed bool) { runtime.SetTF32(allowed) }

// Stats describes the work of the whole process, eager operations included.
type Stats struct {
	Backend     string        // "llvm" on the CPU, "ptx" on a GPU, or "reference" if libLLVM was not found
	Generated   int           // kernels, and routines that they share, that LLVM has built
	Launches    int           // launches of kernels
	CompileTime time.Duration // spent planning and building kernels
	PeakBytes   int           // the most memory held at once for tensors and scratch; on a GPU, of its own
}

// ReadStats returns the figures so far.
func ReadStats() Stats {
	s := runtime.ReadStats()
	return Stats{runtime.Backend(), s.Generated, s.Launches, s.CompileTime, s.PeakBytes}
}
