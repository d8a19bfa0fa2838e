package gocompile

import (
	"encoding/json"
	"io"
	"slices"
	"time"

	"github.com/gocompile/gocompile/internal/report"
)

// Report collects what compiled functions do; see [Into]. The zero value is ready, and it is safe for
// concurrent use.
//
// With no change to a program, GOCOMPILE_REPORT=FILE.html, FILE.json or FILE.txt writes the report of
// all its compiled functions, and GOCOMPILE_LOG=breaks,recompiles,graphs,kernels logs those to stderr.
type Report report.Journal

func (r *Report) journal() *report.Journal { return (*report.Journal)(r) }

// Kernel is one launch of a generated kernel.
type Kernel struct {
	Name string // its symbol in the generated code
	// Kind is "pointwise", "reduction", "foreach", "gemm", "grouped_gemm", "attention", "gather",
	// "scatter_add", "sort" or "scan". More may be added.
	Kind string
	Ops  int // the tensors of a foreach, or else the operations fused into it
}

// Break is a place where a compiled function needed a tensor's value, and so had to run what it had
// recorded before it could go on.
type Break struct {
	Reason string
	File   string
	Line   int
	Source string   // the text of that line, or empty if the file cannot be read
	Hint   string   // a way to remove it
	Stack  []string // the user's own frames, innermost first
	Count  int      // how often it happened
	// Cost is the time until recording resumed, summed over them all. It leaves out compiling and the
	// kernels, which would have run anyway, and so also what the lost fusion would have saved.
	Cost time.Duration
}

// GuardFailure says why a call could not use the plan of an earlier one.
type GuardFailure struct {
	// Guard is "dtype", "rank", "sizes", "strides", "offset", "storage" (the length of what a view is cut
	// from), "aliasing", "requires_grad", "grad" (whether a leaf has one), "device", or "operations"
	// if the function itself took another path. More may be added.
	Guard    string
	Tensor   string // such as "input 3", counted in order of first use; or empty
	Was, Now string
	File     string // where the tensor was used
	Line     int
}

// Mark starts the counts of [Report.Graphs] and [Report.Kernels] afresh. Call it before a step to
// learn about that step alone.
func (r *Report) Mark() { r.journal().Mark() }

// Graphs returns how many graphs have run since the last Mark. A backward pass that runs after its
// function has returned is a graph of its own.
func (r *Report) Graphs() int { return r.journal().Totals().Runs }

// Kernels returns the launches of the graphs that have run since the last Mark, in order. Of more than
// a thousand graphs, it has only the later ones.
func (r *Report) Kernels() []Kernel {
	var kernels []Kernel
	for _, launch := range r.journal().Launches() {
		kernels = append(kernels, Kernel{launch.Name, launch.Kind, launch.Ops})
	}
	return kernels
}

// Breaks returns each place where a break has happened.
func (r *Report) Breaks() []Break {
	var breaks []Break
	for _, b := range r.journal().Breaks() {
		breaks = append(breaks, Break{b.Reason, b.File, b.Line, b.Source, b.Hint, slices.Clone(b.Stack), b.Count, b.Cost})
	}
	return breaks
}

// GuardFailures returns the latest reasons for a new plan. A new plan takes milliseconds, and is a
// recompile only if it needs a new kernel.
func (r *Report) GuardFailures() []GuardFailure {
	var failures []GuardFailure
	for _, f := range r.journal().Failures() {
		failure := GuardFailure{Guard: f.Guard, Tensor: f.Tensor, Was: f.Was, Now: f.Now}
		if f.Pos != nil {
			failure.File, failure.Line = f.Pos.File, f.Pos.Line
		}
		failures = append(failures, failure)
	}
	return failures
}

// Notes returns what the layers that ran had to say, such as that one could not be put in float8.
func (r *Report) Notes() []string { return r.journal().Notes() }

// Recompiles counts the calls, after each function's first, that needed a kernel which this process
// had not loaded.
func (r *Report) Recompiles() int { return r.journal().Totals().Recompiles }

// Fallbacks counts the calls that should have run on generated kernels and did not.
func (r *Report) Fallbacks() int { return r.journal().Totals().Fallbacks }

// PlannedBytes returns the most memory that any one graph needed, for inputs, outputs and scratch.
func (r *Report) PlannedBytes() int { return r.journal().Totals().PlannedBytes }

// ScratchBytes returns the most memory that any one graph needed for its intermediate values.
func (r *Report) ScratchBytes() int { return r.journal().Totals().ScratchBytes }

// String returns the report as text for people, whose layout may change. Like the other formats, it
// counts the graphs and kernels since the last Mark, or with no Mark each distinct graph once.
func (r *Report) String() string { return r.journal().Document().String() }

// MarshalJSON returns the object that "gocompile explain --json" prints. More keys may be added.
func (r *Report) MarshalJSON() ([]byte, error) { return json.Marshal(r.journal().Document()) }

// WriteHTML writes the report as one page that needs no network. For functions compiled with
// [KeepPasses], it shows the source beside the graph after each pass, the kernels and the memory. The
// page holds the whole text of each source file that it refers to.
func (r *Report) WriteHTML(w io.Writer) error { return r.journal().Document().WriteHTML(w) }
