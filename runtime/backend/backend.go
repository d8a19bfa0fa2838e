// Package backend is what the CPU, the GPU and the interpreter have in common: the interface that each
// implements, tensors' buffers, and the loader of kernels. It is the compiler's own, and not part of the users' API.
package backend

import (
	"sync/atomic"
	"time"

	"github.com/gocompile/gocompile/codegen/ptx"
	"github.com/gocompile/gocompile/graph"
	"github.com/gocompile/gocompile/graph/kernel"
	"github.com/gocompile/gocompile/passes"
)

// A Backend runs graphs on one kind of device.
type Backend interface {
	// Name returns "llvm", "ptx" or "reference", and why its kernels cannot be built, if they cannot.
	Name() (string, error)
	// Plan plans a prepared graph.
	Plan(g *graph.Graph, options Options) (*Plan, error)
	// NewFilled returns a buffer with one holder that repeats an element.
	NewFilled(size int, element []byte) (*Buffer, error)
	// PeakBytes returns the most of the device's memory that tensors and scratch have held at once.
	PeakBytes() int
}

// Options are what a plan depends on, beside its graph and its device.
type Options struct {
	Passes   passes.Options
	TF32     bool // a GPU's products of f32 may round their operands to 10 bits of fraction
	Describe bool // build no kernel, and no Executable
}

// An Executable runs one graph on one device.
type Executable interface {
	// NewOutput returns a buffer with one holder, for a run to write.
	NewOutput(size int) (*Buffer, error)
	// Run computes the graph's outputs, which must have their types' sizes, and makes its writes to the
	// inputs. If a check fails, the error is a *graph.Failure and no input has changed. On a GPU the work
	// may still be queued when it returns.
	Run(o *Operands, scalars []graph.Bits) error
}

// Plan is a graph made ready to run. It is safe for concurrent use.
type Plan struct {
	Executable
	Launches     []Launch
	Exchanges    []*kernel.Exchange // its collectives
	ScratchBytes int
	// HostBytes is what a GPU keeps in host memory: scratch, to which the plan's maker adds offloaded tensors.
	HostBytes  int
	NewKernels int  // that the process had not loaded before this plan
	FellBack   bool // to the reference interpreter, unasked

	Trade *Trade // that keeps it within a budget, or nil

	// Stages holds what each pass left, if the plan's maker kept that.
	Stages []Stage
	Codes  []ptx.Code // all that it launches on a GPU, checks included
	Card   *Card      // that is assumed, if it is described for a GPU with none at hand
}

// Trade is what a plan computes again to keep its scratch memory within a budget.
type Trade struct {
	passes.Recomputation
	Budget, Unbounded int // bytes, and those that it would otherwise take
}

// Launch describes one launch of a plan.
type Launch struct {
	Name, Kind string
	Ops        int
	// Alone and Shared are its modelled times on one thread and on all, in a plan that is described for the CPU.
	Alone, Shared time.Duration
	Cost          // if its plan has a card
}

// Stage is the result of one pass: a graph, or from the pass that lowers it on, a program.
type Stage struct {
	Pass    string
	Took    time.Duration
	Graph   *graph.Graph
	Program *kernel.Program
}

// Operands are the memory of one run. Using one value again and again spares allocations.
type Operands struct {
	Inputs  []Window  // by Index; one that the graph does not read may have no buffer
	Outputs []*Buffer // from NewOutput, or the host's
	// Head is a run that began before all these were known, or nil. The back end that began it goes on from it.
	Head interface{ Abandon() }

	bytes [][]byte
}

// Reset empties the lists.
func (o *Operands) Reset() {
	clear(o.Inputs)
	clear(o.Outputs)
	clear(o.bytes)
	o.Head = nil
	o.Inputs, o.Outputs, o.bytes = o.Inputs[:0], o.Outputs[:0], o.bytes[:0]
}

// Checking makes faults of the compiler loud, for its own tests: the verifier runs after each pass,
// fresh memory is full of NaN, and nothing falls back to the reference interpreter.
var Checking atomic.Bool

// Counters count the whole process's work.
var Counters struct{ Generated, Launches, Early, CompileTime atomic.Int64 }
