package runtime

import (
	"encoding/binary"
	"fmt"
	goruntime "runtime"
	"slices"
	"sync/atomic"
	"unsafe"

	"github.com/gocompile/gocompile/codegen/cpu"
	"github.com/gocompile/gocompile/graph"
	"github.com/gocompile/gocompile/graph/kernel"
	"github.com/gocompile/gocompile/internal/ranks"
	"github.com/gocompile/gocompile/internal/threads"
)

// native runs a program's generated kernels on the CPU. A run's scratch memory is laid out as
//
//	the program's two arenas | one launch's workspaces | each worker's own scratch
type native struct {
	launches  []launch
	blocks    []int64 // every call's argument block
	addresses []address
	buffers   []kernel.Buffer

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
	code   *code
	calls  []call
	phases []phase
	check  *kernel.Check
	pos    *graph.Pos

	start, wait *kernel.Collective

	sources []*graph.Pos // for a profiler
}

// call gives the start of one call's block, in words, and of its workspace, in bytes.
type call struct {
	block, workspace int
	driver           *cpu.Driver
}

// phase numbers the tasks of all a launch's calls in one range, so that threads share a foreach by
// work rather than by tensor.
type phase struct {
	ends []int // by call
	cost float64
}

func newNative(j *jit, p *kernel.Program) *native {
	n := &native{buffers: p.Buffers, arena: p.ArenaBytes + p.HostArenaBytes, hostArena: p.ArenaBytes}
	for _, planned := range p.Launches {
		l := launch{check: planned.Check, pos: planned.Pos, sources: planned.Sources, start: planned.Start, wait: planned.Wait}
		if len(planned.Calls) > 0 {
			l.code = j.codeOf(planned.Calls[0].Kernel)
			n.bind(j, &l, planned.Calls)
		}
		n.launches = append(n.launches, l)
	}
	return n
}

func (n *native) bind(j *jit, l *launch, calls []kernel.Call) {
	workspace := 0
	for _, c := range calls {
		b := j.target.Bind(c)
		l.calls = append(l.calls, call{len(n.blocks), workspace, b.Driver})
		for i, arg := range c.Args {
			if arg.Buffer == kernel.NoBuffer {
				b.Block[i] = int64(arg.Offset)
			} else {
				size := c.Kernel.Operands[i].DType.Size()
				_, last := graph.Layout{Shape: c.Dims, Strides: arg.Strides, Offset: arg.Offset}.Span()
				n.addresses = append(n.addresses, address{len(n.blocks) + i, arg.Offset * size, (last + 1) * size, n.buffers[arg.Buffer]})
			}
		}
		n.blocks = append(n.blocks, b.Block...)
		workspace += aligned(b.Workspace)
		n.scratch = max(n.scratch, aligned(b.Scratch))
		if l.phases == nil {
			l.phases = make([]phase, len(b.Phases))
		}
		for i, part := range b.Phases {
			l.phases[i].add(part.Tasks, part.Cost)
		}
	}
	n.workspace = max(n.workspace, workspace)
}

func (p *phase) add(tasks int, cost float64) {
	before := p.tasks()
	p.ends = append(p.ends, before+tasks)
	if tasks > 0 {
		p.cost = (p.cost*float64(before) + cost*float64(tasks)) / float64(before+tasks)
	}
}

func (p *phase) tasks() int {
	if len(p.ends) == 0 {
		return 0
	}
	return p.ends[len(p.ends)-1]
}

func aligned(size int) int { return (size + 63) &^ 63 }

func (n *native) codes() []*code {
	var codes []*code
	for _, l := range n.launches {
		if l.code != nil {
			codes = append(codes, l.code)
		}
	}
	return codes
}

// frame is the state of one run. It is the job of each phase in turn.
type frame struct {
	*native
	blocks  []int64
	scalars []graph.Bits
	workers []worker

	inputs, outputs [][]byte
	memory          []byte
	launch          *launch
	phase           int
	running         []*ranks.Pending // oldest first
}

// worker keeps each thread's state on cache lines of its own.
type worker struct {
	cpu.Worker
	_ [128]byte
}

func (n *native) run(inputs, outputs [][]byte, scalars []graph.Bits) error {
	pool := workers()
	size := n.arena + n.workspace + pool.Size()*n.scratch
	arena, err := memory.lease(size)
	if err != nil {
		return err
	}
	poison(arena.bytes[:size])
	f := n.idle.Swap(nil)
	if f == nil || len(f.workers) < pool.Size() {
		f = &frame{native: n, blocks: slices.Clone(n.blocks), workers: make([]worker, pool.Size())}
	}
	f.inputs, f.outputs, f.memory, f.scalars = inputs, outputs, arena.bytes, append(f.scalars[:0], scalars...)
	for _, a := range n.addresses {
		bytes := f.bytes(a.buffer)
		if a.end > len(bytes) {
			panic(fmt.Sprintf("gocompile: internal error: a kernel would reach byte %d of %+v, which has %d", a.end, a.buffer, len(bytes)))
		}
		f.blocks[a.word] = int64(addressOf(bytes)) + int64(a.offset)
	}

	launched, observer := 0, profiler.Load()
	for i := range n.launches {
		if f.launch = &n.launches[i]; f.launch.code == nil {
			if err = f.direct(); err != nil {
				f.abandon()
				break
			}
			continue
		}
		launched++
		if observer == nil {
			f.perform(pool)
		} else {
			(*observer).Launched(f.sample(pool))
		}
	}

	counters.launches.Add(int64(launched))
	goruntime.KeepAlive(inputs)
	goruntime.KeepAlive(outputs)
	f.inputs, f.outputs = nil, nil
	n.idle.Store(f)
	memory.giveBack(arena)
	return err
}

// perform runs the current launch's phases.
func (f *frame) perform(pool *threads.Pool) {
	for f.phase = range f.launch.phases {
		if p := &f.launch.phases[f.phase]; p.tasks() > 0 {
			pool.Run(p.tasks(), p.cost, f)
		}
	}
}

func (f *frame) bytes(b kernel.Buffer) []byte {
	switch b.Place {
	case kernel.Input:
		return f.inputs[b.At]
	case kernel.Output:
		return f.outputs[b.At]
	case kernel.Scalars:
		return unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(f.scalars))), 8*len(f.scalars))
	case kernel.HostArena:
		return f.memory[f.hostArena+b.At:]
	}
	return f.memory[b.At:]
}

func addressOf(s []byte) uintptr { return uintptr(unsafe.Pointer(unsafe.SliceData(s))) }

// Run performs a range of the current phase's tasks, which may span several calls.
func (f *frame) Run(worker, begin, end int) {
	ends, shared := f.launch.phases[f.phase].ends, addressOf(f.memory)+uintptr(f.arena)
	own := shared + uintptr(f.workspace+worker*f.scratch)
	at, _ := slices.BinarySearch(ends, begin+1)
	for ; begin < end; at++ {
		first, stop := 0, min(end, ends[at])
		if at > 0 {
			first = ends[at-1]
		}
		if c := f.launch.calls[at]; stop > begin {
			f.workers[worker].Perform(cpu.Tasks{
				Code: f.launch.code.entries, Driver: c.driver, Block: f.blocks[c.block:],
				Phase: f.phase, Begin: begin - first, End: stop - first, Workspace: shared + uintptr(c.workspace), Scratch: own,
			})
		}
		begin = stop
	}
}

// direct performs the current launch, which has no kernel.
func (f *frame) direct() error {
	switch {
	case f.launch.start != nil:
		f.start(f.launch.start)
		return nil
	case f.launch.wait != nil:
		return f.wait()
	}
	return f.checked()
}

func (f *frame) checked() error {
	c := f.launch.check
	if f.bytes(f.buffers[c.OK.Buffer])[c.OK.Offset] != 0 {
		return nil
	}
	culprit := binary.LittleEndian.Uint64(f.bytes(f.buffers[c.Culprit.Buffer])[8*c.Culprit.Offset:])
	return graph.NewFailure(c.Text, int64(culprit), f.launch.pos)
}
