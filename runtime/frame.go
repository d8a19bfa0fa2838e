package runtime

import (
	"encoding/binary"
	"fmt"
	"slices"
	"unsafe"

	"github.com/gocompile/gocompile/codegen/cpu"
	"github.com/gocompile/gocompile/graph"
	"github.com/gocompile/gocompile/graph/kernel"
	"github.com/gocompile/gocompile/runtime/cpu/threads"
	"github.com/gocompile/gocompile/runtime/ranks"
)

const scalarSize = 8

// frame is the state of one run. It is the job of each phase in turn.
type frame struct {
	*native
	blocks  []int64
	scalars []graph.Bits
	workers []worker

	pool            *threads.Pool
	next, launched  int // the launch to go on with, and the kernels before it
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

// newFrame returns a frame with its scratch memory, and no operands.
func (n *native) newFrame(pool *threads.Pool) (*frame, error) {
	size := n.arena + n.workspace + pool.Size()*n.scratch
	arena, err := memory.lease(size)
	if err != nil {
		return nil, err
	}
	poison(arena.bytes[:size])
	f := n.idle.Swap(nil)
	if f == nil || len(f.workers) < pool.Size() {
		f = &frame{native: n, blocks: slices.Clone(n.blocks), workers: make([]worker, pool.Size())}
	}
	f.pool, f.memory, f.next, f.launched = pool, arena.bytes, 0, 0
	return f, nil
}

func (f *frame) release() {
	memory.giveBack(mapping{f.memory})
	f.inputs, f.outputs = nil, nil
	f.idle.Store(f)
}

func (n *native) run(o *Operands, scalars []graph.Bits) (err error) {
	f := o.Head.takeOver(n, o, scalars)
	if f == nil {
		if f, err = n.newFrame(workers()); err != nil {
			return err
		}
	}
	f.inputs, f.outputs = o.hostBytes()
	f.scalars = append(f.scalars[:0], scalars...)
	for i := f.next; i < len(n.launches); i++ {
		if a := f.point(&n.launches[i]); a != nil {
			panic(fmt.Sprintf("gocompile: internal error: a kernel would reach byte %d of %+v, which has %d", a.end, a.buffer, len(f.bytes(a.buffer))))
		}
	}

	observer := profiler.Load()
	for ; f.next < len(n.launches) && err == nil; f.next++ {
		switch f.launch = &n.launches[f.next]; {
		case f.launch.code == nil:
			err = f.direct()
		case observer == nil:
			f.perform()
		default:
			(*observer).Launched(f.sample())
		}
	}
	if err != nil {
		f.abandon()
	}
	counters.launches.Add(int64(f.launched))
	f.release()
	return err
}

// point fills in the addresses of a launch. It returns one whose operand would overrun its buffer, or nil.
func (f *frame) point(l *launch) *address {
	for i := range l.addresses {
		a := &l.addresses[i]
		bytes := f.bytes(a.buffer)
		if a.end > len(bytes) {
			return a
		}
		f.blocks[a.word] = int64(addressOf(bytes)) + int64(a.offset)
	}
	return nil
}

// perform runs the current launch's phases.
func (f *frame) perform() {
	f.launched++
	for f.phase = range f.launch.phases {
		if p := &f.launch.phases[f.phase]; p.tasks() > 0 {
			f.pool.Run(p.tasks(), p.cost, f)
		}
	}
}

// performAlone has one worker do the next launch, which is a kernel or a check, and reports whether it succeeded.
func (f *frame) performAlone(worker int) bool {
	if f.launch = &f.launches[f.next]; f.launch.code == nil {
		return f.checked() == nil
	}
	if f.point(f.launch) != nil {
		return false
	}
	f.launched++
	for f.phase = range f.launch.phases {
		f.Run(worker, 0, f.launch.phases[f.phase].tasks())
	}
	return true
}

func (f *frame) bytes(b kernel.Buffer) []byte {
	switch b.Place {
	case kernel.Input:
		return f.inputs[b.At]
	case kernel.Output:
		return f.outputs[b.At]
	case kernel.Scalars:
		return unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(f.scalars))), scalarSize*len(f.scalars))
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
