package cpu

import (
	"iter"

	"github.com/gocompile/gocompile/graph/kernel"
)

// Binding is the CPU's schedule for one kernel.Call: what to pass to the kernel's code, and how its
// work divides into [Tasks]. Unless it has a Driver, the code is one routine that performs those:
//
//	void kernel(i64 *block, i64 phase, i64 begin, i64 end, i8 *workspace, i8 *scratch)
type Binding struct {
	Driver Driver

	// Block is the argument block. Word i is the address of operand i's first element, which the
	// runtime fills in before each run; for an operand with no buffer it is the offset itself.
	// The words after those are the kernel's own: sizes, strides and tiling. The addresses of any operands' parts
	// come last.
	Block []int64

	// Phases has the same length for all calls of one kernel.
	Phases []Phase

	// Workspace is the bytes that all of the call's tasks share, and Scratch those that each thread
	// has to itself during one range of tasks. Both are aligned to 64 and arrive holding anything.
	Workspace, Scratch int
}

// Place is where an operand lies, or one part of it.
type Place struct {
	Operand int
	kernel.Access
}

// Addresses yields, in order, the words of the block that the runtime fills in for c.
func (b Binding) Addresses(c kernel.Call) iter.Seq2[int, Place] {
	return func(yield func(int, Place) bool) {
		var parts []Place
		for i, arg := range c.Args {
			for _, part := range arg.Parts {
				parts = append(parts, Place{i, part})
			}
			if arg.Buffer != kernel.NoBuffer && !yield(i, Place{i, arg}) {
				return
			}
		}
		for i, part := range parts {
			if !yield(len(b.Block)-len(parts)+i, part) {
				return
			}
		}
	}
}

// A Driver has the outer loops of a call in Go, and calls the kernel's routines from those.
type Driver interface{ perform(*Worker, Tasks) }

// Phase is a set of independent tasks. It may have none.
type Phase struct {
	Tasks int
	Cost  float64 // roughly the nanoseconds that one task takes, to decide whether to wake threads
}

// And returns the phase that has p's tasks and then q's.
func (p Phase) And(q Phase) Phase {
	if tasks := p.Tasks + q.Tasks; tasks > 0 {
		return Phase{tasks, (p.Cost*float64(p.Tasks) + q.Cost*float64(q.Tasks)) / float64(tasks)}
	}
	return p
}
