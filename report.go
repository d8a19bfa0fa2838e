package gocompile

import (
	"fmt"
	"slices"
	"sync"

	"github.com/gocompile/gocompile/guards"
	"github.com/gocompile/gocompile/runtime"
	"github.com/gocompile/gocompile/trace"
)

// Report collects what compiled functions do; see [Into]. The zero value is ready, and it is safe for
// concurrent use.
type Report struct {
	mu                         sync.Mutex
	graphs                     int
	ran                        []*runtime.Plan // the last of them
	breaks                     []Break
	failures                   []GuardFailure
	recompiles, fallbacks      int
	plannedBytes, scratchBytes int
}

// A report keeps this many of the latest graphs and guard failures, so that a long run stays bounded.
const maxGraphs, maxFailures = 1024, 256

// Kernel is one launch of a generated kernel.
type Kernel struct {
	Name string // its symbol in the generated code
	// Kind is "pointwise", "reduction", "foreach", "gemm", "grouped_gemm", "attention", "gather",
	// "scatter_add" or "sort". More may be added.
	Kind string
	Ops  int // the tensors of a foreach, or else the operations fused into it
}

// Break is a place where a compiled function needed a tensor's value, and so had to run what it had
// recorded before it could go on.
type Break struct {
	Reason string
	File   string
	Line   int
	Hint   string   // a way to remove it
	Stack  []string // the user's own frames, innermost first
	Count  int      // how often it happened
}

// GuardFailure says why a call could not use the plan of an earlier one.
type GuardFailure struct {
	// Guard is "dtype", "rank", "sizes", "strides", "offset", "aliasing", "requires_grad", or
	// "operations" if the function itself took another path. More may be added.
	Guard    string
	Tensor   string // such as "input 3", counted in order of first use; or empty
	Was, Now string
	File     string // where the tensor was used
	Line     int
}

// Mark starts the counts of [Report.Graphs] and [Report.Kernels] afresh. Call it before a step to
// learn about that step alone.
func (r *Report) Mark() {
	r.mu.Lock()
	defer r.mu.Unlock()
	clear(r.ran)
	r.graphs, r.ran = 0, r.ran[:0]
}

// Graphs returns how many graphs have run since the last Mark. A backward pass that runs after its
// function has returned is a graph of its own.
func (r *Report) Graphs() int { return locked(r, func() int { return r.graphs }) }

// Kernels returns the launches of the graphs that have run since the last Mark, in order. Of more than
// a thousand graphs, it has only the later ones.
func (r *Report) Kernels() []Kernel {
	return locked(r, func() (kernels []Kernel) {
		for _, plan := range r.ran {
			for _, launch := range plan.Launches {
				kernels = append(kernels, Kernel(launch))
			}
		}
		return kernels
	})
}

// Breaks returns each place where a break has happened.
func (r *Report) Breaks() []Break { return locked(r, func() []Break { return slices.Clone(r.breaks) }) }

// GuardFailures returns the latest reasons for a new plan. A new plan takes milliseconds, and is a
// recompile only if it needs a new kernel.
func (r *Report) GuardFailures() []GuardFailure {
	return locked(r, func() []GuardFailure { return slices.Clone(r.failures) })
}

// Recompiles counts the calls, after each function's first, that needed a kernel which this process
// had not loaded.
func (r *Report) Recompiles() int { return locked(r, func() int { return r.recompiles }) }

// Fallbacks counts the calls that should have run on generated kernels and did not.
func (r *Report) Fallbacks() int { return locked(r, func() int { return r.fallbacks }) }

// PlannedBytes returns the most memory that any one graph needed, for inputs, outputs and scratch.
func (r *Report) PlannedBytes() int { return locked(r, func() int { return r.plannedBytes }) }

// ScratchBytes returns the most memory that any one graph needed for its intermediate values.
func (r *Report) ScratchBytes() int { return locked(r, func() int { return r.scratchBytes }) }

func locked[T any](r *Report, read func() T) T {
	r.mu.Lock()
	defer r.mu.Unlock()
	return read()
}

// observer fills in a report, without adding to its methods.
type observer struct{ *Report }

func (o observer) Ran(plan *runtime.Plan, tensorBytes int) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.graphs++
	o.ran = appendBounded(o.ran, plan, maxGraphs)
	o.plannedBytes = max(o.plannedBytes, tensorBytes+plan.ScratchBytes)
	o.scratchBytes = max(o.scratchBytes, plan.ScratchBytes)
}

func (o observer) Broke(b trace.Break) {
	o.mu.Lock()
	defer o.mu.Unlock()
	var place trace.Frame
	var stack []string
	for _, frame := range slices.Backward(b.Stack) {
		place, stack = frame, slices.Insert(stack, 0, fmt.Sprintf("%s (%s:%d)", frame.Function, frame.File, frame.Line))
	}
	at := slices.IndexFunc(o.breaks, func(known Break) bool {
		return known.Reason == b.Reason && known.File == place.File && known.Line == place.Line
	})
	if at < 0 {
		at, o.breaks = len(o.breaks), append(o.breaks, Break{Reason: b.Reason, File: place.File, Line: place.Line, Hint: b.Hint, Stack: stack})
	}
	o.breaks[at].Count++
}

func (o observer) GuardFailed(f guards.Failure) {
	o.mu.Lock()
	defer o.mu.Unlock()
	failure := GuardFailure{Guard: f.Guard, Tensor: f.Tensor, Was: f.Was, Now: f.Now}
	if f.Pos != nil {
		failure.File, failure.Line = f.Pos.File, f.Pos.Line
	}
	o.failures = appendBounded(o.failures, failure, maxFailures)
}

func (o observer) Called(recompiled, fellBack bool) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if recompiled {
		o.recompiles++
	}
	if fellBack {
		o.fallbacks++
	}
}

// appendBounded appends v, and keeps between limit and twice as many of the latest elements.
func appendBounded[T any](s []T, v T, limit int) []T {
	if len(s) >= 2*limit {
		s = slices.Delete(s, 0, limit)
	}
	return append(s, v)
}
