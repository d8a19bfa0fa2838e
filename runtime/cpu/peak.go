package cpu

import (
	"runtime"
	"time"

	"golang.org/x/sys/unix"

	"github.com/gocompile/gocompile/codegen/cpu"
	"github.com/gocompile/gocompile/codegen/llvm"
	"github.com/gocompile/gocompile/runtime/backend"
	"github.com/gocompile/gocompile/runtime/cpu/threads"
)

// Peaks are the most that the kernels' threads can do together in a second.
type Peaks struct {
	// GPU is set if the kernels ran on one. The rates are then the targets of an H100's kernels, not measurements.
	GPU string

	Threads int
	Vectors string // the target's name

	FMA, BF16Dot float64 // floating-point operations; BF16Dot is 0 unless it was measured
	Memory       float64 // bytes read and written
	MemoryBytes  int     // that Memory was measured over

	// CoreShare is the part of the threads' time that they were running during the FMA probe. Well
	// below 1, other work had the cores, and the peaks may be too low.
	CoreShare float64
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
	target := j.target
	if wantBF16 {
		target = j.checked()
	}
	p := Peaks{Threads: min(threads.Shared().Size(), runtime.GOMAXPROCS(0)), Vectors: target.Name}
	multiplier := func(m cpu.Multiplier) (trials, error) {
		probe := target.MultiplierProbe(m)
		return j.runProbes(p.Threads*tasksOfThread*probe.TaskBytes, probe)
	}
	fma, err := multiplier(cpu.FMA)
	if err != nil {
		return Peaks{}, err
	}
	p.FMA, p.CoreShare = fma.bestRate, fma.running.Seconds()/fma.elapsed.Seconds()/float64(p.Threads)
	if wantBF16 && target.MultipliesBF16() {
		dot, err := multiplier(cpu.BF16Dot)
		if err != nil {
			return Peaks{}, err
		}
		p.BF16Dot = dot.bestRate
	}
	p.MemoryBytes = max(minProbedBytes, p.Threads*probedBytesOfThread)
	walks, err := j.runProbes(p.MemoryBytes, j.target.MemoryProbes()...)
	p.Memory = walks.bestRate
	return p, err
}

// trials sums up the runs of some probes.
type trials struct {
	bestRate         float64 // work in a second
	elapsed, running time.Duration
}

// runProbes runs each probe again and again over data of some size.
func (j *jit) runProbes(size int, probes ...cpu.Probe) (t trials, err error) {
	data, err := backend.NewMapping(size) // not from the pool, whose peak is the tensors'
	if err != nil {
		return t, err
	}
	defer data.Unmap()
	for at := 0; at < size; at += unix.Getpagesize() {
		data[at] = 0 // pages that were never written all read from one
	}
	pool := threads.Shared()
	job := &probeJob{data: data, args: make([]llvm.Args, pool.Size())}
	for _, probe := range probes {
		if job.entry, err = j.source(probe.Symbol, func() string { return probe.IR }).Build(); err != nil {
			return t, err
		}
		const taskCost = 30e3
		tasks, first, before := size/probe.TaskBytes, time.Now(), processorTime()
		for trial := 0; trial < minTrials || time.Since(first) < probeTime; trial++ {
			began := time.Now()
			pool.Run(tasks, taskCost, job)
			t.bestRate = max(t.bestRate, float64(tasks*probe.TaskWork)/time.Since(began).Seconds())
		}
		t.elapsed, t.running = t.elapsed+time.Since(first), t.running+processorTime()-before
	}
	return t, nil
}

// processorTime returns how long the process's threads have run, in all.
func processorTime() time.Duration {
	var usage unix.Rusage
	_ = unix.Getrusage(unix.RUSAGE_SELF, &usage) // fails only for bad arguments
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

type probeJob struct {
	entry llvm.Function
	data  []byte
	args  []llvm.Args
}

func (p *probeJob) Run(worker, begin, end int) {
	args := &p.args[worker]
	*args = llvm.Args{addressOf(p.data), uintptr(begin), uintptr(end)}
	p.entry.Call(args)
}
