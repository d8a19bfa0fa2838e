package runtime

import (
	goruntime "runtime"
	"time"

	"github.com/gocompile/gocompile/codegen/cpu"
	"github.com/gocompile/gocompile/internal/llvm"
)

// Peaks are the most that the kernels' threads can do together in a second.
type Peaks struct {
	Threads int
	Vectors string // the target's name

	FMA, BF16Dot float64 // floating-point operations; BF16Dot is 0 unless it was measured
	Memory       float64 // bytes read and written
	MemoryBytes  int     // that Memory was measured over
}

// A peak is the best of many short trials, so that some escape the machine's other work.
const (
	probeTime     = 200 * time.Millisecond
	minTrials     = 3
	tasksOfThread = 64 // of a multiplier's probe: a few milliseconds

	// Several times the last cache, which grows with the cores.
	minProbedBytes, probedBytesOfThread = 256 << 20, 16 << 20
)

// MeasurePeaks runs probes on the threads that run kernels, for under a second on a small machine.
// It measures BF16Dot only if that is wanted and the target has it.
func MeasurePeaks(wantBF16 bool) (Peaks, error) {
	j, err := hostJIT()
	if err != nil {
		return Peaks{}, err
	}
	p := Peaks{Threads: min(workers().Size(), goruntime.GOMAXPROCS(0)), Vectors: j.target.Name}
	multiplier := func(m cpu.Multiplier) (float64, error) {
		probe := j.target.MultiplierProbe(m)
		return j.bestRate(p.Threads*tasksOfThread*probe.TaskBytes, probe)
	}
	if p.FMA, err = multiplier(cpu.FMA); err != nil {
		return Peaks{}, err
	}
	if wantBF16 && j.target.BF16Dot {
		if p.BF16Dot, err = multiplier(cpu.BF16Dot); err != nil {
			return Peaks{}, err
		}
	}
	p.MemoryBytes = max(minProbedBytes, p.Threads*probedBytesOfThread)
	p.Memory, err = j.bestRate(p.MemoryBytes, j.target.MemoryProbes()...)
	return p, err
}

// bestRate returns the most work in a second that any of the probes does over data of some size.
func (j *jit) bestRate(size int, probes ...cpu.Probe) (best float64, err error) {
	data, err := newMapping(size) // not from the pool, whose peak is the tensors'
	if err != nil {
		return 0, err
	}
	defer data.unmap()
	for at := 0; at < size; at += pageSize {
		data.bytes[at] = 0 // pages that were never written all read from one
	}
	pool := workers()
	job := &probeJob{data: data.bytes, args: make([]workerArgs, pool.Size())}
	for _, probe := range probes {
		if job.entry, err = j.link(probe.IR, probe.Symbol); err != nil {
			return 0, err
		}
		const taskCost = 30e3
		tasks := size / probe.TaskBytes
		for trial, first := 0, time.Now(); trial < minTrials || time.Since(first) < probeTime; trial++ {
			began := time.Now()
			pool.Run(tasks, taskCost, job)
			best = max(best, float64(tasks*probe.TaskWork)/time.Since(began).Seconds())
		}
	}
	return best, nil
}

type probeJob struct {
	entry llvm.Function
	data  []byte
	args  []workerArgs
}

func (p *probeJob) Run(worker, begin, end int) {
	args := &p.args[worker].Args
	*args = llvm.Args{addressOf(p.data), uintptr(begin), uintptr(end)}
	p.entry.Call(args)
}
