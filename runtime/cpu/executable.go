package cpu

import (
	"sync/atomic"

	"github.com/gocompile/gocompile/codegen/cpu"
	"github.com/gocompile/gocompile/graph"
	"github.com/gocompile/gocompile/graph/kernel"
	"github.com/gocompile/gocompile/runtime/backend"
	"github.com/gocompile/gocompile/runtime/cpu/threads"
)

// executable runs a program's generated kernels on the CPU. A run's scratch memory is laid out as
//
//	the program's two arenas | one launch's workspaces | each worker's own scratch
type executable struct {
	backend.Host
	launches []launch
	blocks   []int64 // every call's argument block
	buffers  []kernel.Buffer

	arena, workspace, scratch int
	hostArena                 int // its start

	idle atomic.Pointer[frame]
}

// address is a word of the blocks that points into a buffer. The operand reaches up to the byte end.
type address struct {
	word, offset, end int
	buffer            kernel.Buffer
}

type launch struct {
	kernel.Launch // without its calls, which the blocks stand for
	code          *code
	calls         []call
	phases        []phase
	addresses     []address
	changesInput  bool
}

// call gives the start of one call's block, in words, and of its workspace, in bytes.
type call struct {
	block, workspace int
	driver           cpu.Driver
}

// phase numbers the tasks of all a launch's calls in one range, so that threads share a foreach by
// work rather than by tensor.
type phase struct {
	cpu.Phase
	ends []int // by call
}

func newExecutable(j *jit, p *kernel.Program) *executable {
	x := &executable{buffers: p.Buffers, arena: p.ArenaBytes + p.HostArenaBytes, hostArena: p.ArenaBytes}
	for _, planned := range p.Launches {
		l := launch{Launch: planned}
		if l.Calls = nil; len(planned.Calls) > 0 {
			l.code = j.codeOf(planned.Calls[0].Kernel)
			x.bind(&l, planned.Calls)
		}
		x.launches = append(x.launches, l)
	}
	return x
}

func (x *executable) bind(l *launch, calls []kernel.Call) {
	workspace, target := 0, l.code.target
	target.Threads = threads.Shared().Size()
	for _, c := range calls {
		b := target.Bind(c)
		l.calls = append(l.calls, call{len(x.blocks), workspace, b.Driver})
		for word, at := range b.Addresses(c) {
			size := c.Kernel.Operands[at.Operand].DType.Size()
			_, last := graph.Layout{Shape: c.Dims, Strides: at.Strides, Offset: at.Offset}.Span()
			l.changesInput = l.changesInput || x.buffers[at.Buffer].Place == kernel.Input && c.Kernel.Writes(at.Operand)
			l.addresses = append(l.addresses, address{len(x.blocks) + word, at.Offset * size, (last + 1) * size, x.buffers[at.Buffer]})
		}
		x.blocks = append(x.blocks, b.Block...)
		workspace += aligned(b.Workspace)
		x.scratch = max(x.scratch, aligned(b.Scratch))
		if l.phases == nil {
			l.phases = make([]phase, len(b.Phases))
		}
		for i, part := range b.Phases {
			p := &l.phases[i]
			p.Phase = p.And(part)
			p.ends = append(p.ends, p.Tasks)
		}
	}
	x.workspace = max(x.workspace, workspace)
}

// cost estimates the nanoseconds that one thread takes.
func (l *launch) cost() (cost float64) {
	for _, p := range l.phases {
		cost += p.Cost * float64(p.Tasks)
	}
	return cost
}

func aligned(size int) int { return (size + 63) &^ 63 }
