package cpu

import (
	"encoding/binary"
	"fmt"
	"slices"
	"time"
	"unsafe"

	"github.com/gocompile/gocompile/codegen/cpu"
	"github.com/gocompile/gocompile/graph"
	"github.com/gocompile/gocompile/graph/kernel"
	"github.com/gocompile/gocompile/runtime/backend"
	"github.com/gocompile/gocompile/runtime/cpu/threads"
	"github.com/gocompile/gocompile/runtime/ranks"
)

const scalarSize = 8

// frame is the state of one run. It is the job of each phase in turn.
type frame struct {
	*executable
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
func (x *executable) newFrame(pool *threads.Pool) (*frame, error) {
	arena, err := backend.Pool.Lease(x.arena + x.workspace + pool.Size()*x.scratch)
	if err != nil {
		return nil, err
	}
	f := x.idle.Swap(nil)
	if f == nil || len(f.workers) < pool.Size() {
		f = &frame{executable: x, blocks: slices.Clone(x.blocks), workers: make([]worker, pool.Size())}
	}
	f.pool, f.memory, f.next, f.launched = pool, arena, 0, 0
	return f, nil
}

func (f *frame) release() {
	backend.Pool.Return(f.memory)
	f.inputs, f.outputs = nil, nil
	f.idle.Store(f)
}

func (x *executable) Run(o *backend.Operands, scalars []graph.Bits) error {
	return o.OnHost(func(inputs, outputs [][]byte) error {
		head, _ := o.Head.(*HeadStart)
		return x.run(head.takeOver(x, o, scalars), inputs, outputs, scalars)
	})
}

// run goes on in a frame, or with nil starts one.
func (x *executable) run(f *frame, inputs, outputs [][]byte, scalars []graph.Bits) (err error) {
	if f == nil {
		if f, err = x.newFrame(threads.Shared()); err != nil {
			return err
		}
	}
	f.inputs, f.outputs, f.scalars = inputs, outputs, append(f.scalars[:0], scalars...)
	for i := f.next; i < len(x.launches); i++ {
		if a := f.point(&x.launches[i]); a != nil {
			panic(fmt.Sprintf("gocompile: internal error: a kernel would reach byte %d of %+v, which has %d", a.end, a.buffer, len(f.bytes(a.buffer))))
		}
	}

	observer := backend.CurrentProfiler()
	for ; f.next < len(x.launches) && err == nil; f.next++ {
		switch f.launch = &x.launches[f.next]; {
		case f.launch.Start != nil:
			f.start(f.launch.Start)
		case f.launch.Wait != nil:
			err = f.wait()
		case f.launch.code == nil:
			err = f.checked()
		case observer == nil:
			f.perform()
		default:
			observer.Launched(f.sample())
		}
	}
	if err != nil {
		f.abandon()
	}
	backend.Counters.Launches.Add(int64(f.launched))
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
		if p := &f.launch.phases[f.phase]; p.Tasks > 0 {
			f.pool.Run(p.Tasks, p.Cost, f)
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
		f.Run(worker, 0, f.launch.phases[f.phase].Tasks)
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
				Code: *f.launch.code.entries.Load(), Driver: c.driver, Block: f.blocks[c.block:],
				Phase: f.phase, Begin: begin - first, End: stop - first, Workspace: shared + uintptr(c.workspace), Scratch: own,
			})
		}
		begin = stop
	}
}

// Yields implements [threads.Yielder]: a driver's outer loops are Go.
func (f *frame) Yields() bool { return f.launch.calls[0].driver != nil }

func (f *frame) checked() error {
	c := f.launch.Check
	if f.bytes(f.buffers[c.OK.Buffer])[c.OK.Offset] != 0 {
		return nil
	}
	culprit := binary.LittleEndian.Uint64(f.bytes(f.buffers[c.Culprit.Buffer])[8*c.Culprit.Offset:])
	return graph.NewFailure(c.Text, int64(culprit), f.launch.Pos)
}

// sample performs the current launch, and describes it before the next can reuse its memory.
func (f *frame) sample() backend.Sample {
	l := f.launch
	s := backend.Sample{Name: l.code.name, Calls: len(l.calls), Pos: l.Pos, Sources: l.Sources, Start: time.Now()}
	f.perform()
	s.Took = time.Since(s.Start)

	calls := make([]kernel.Call, len(l.calls))
	for i, c := range l.calls {
		calls[i] = cpu.CallOf(l.code.kernel, f.blocks[c.block:])
		work := l.code.target.Work(calls[i], cpu.Aftermath{
			Workspace: f.memory[f.arena+c.workspace:],
			GroupSize: func(offset int) int { return f.loadInt(c.block, offset) },
		})
		s.FLOPs, s.Bytes, s.Points = s.FLOPs+work.FLOPs, s.Bytes+work.Bytes, s.Points+graph.Len(calls[i].Dims)
	}
	s.Kind, _ = kernel.Launch{Calls: calls}.Describe()
	s.Dims, s.Multiplier = calls[0].Dims, l.code.target.MultiplierOf(l.code.kernel, l.calls[0].driver)
	return s
}

// loadInt loads the i64 at some elements from the address in a word of the blocks.
func (f *frame) loadInt(word, offset int) int {
	at, _ := slices.BinarySearchFunc(f.launch.addresses, word, func(a address, word int) int { return a.word - word })
	a := f.launch.addresses[at]
	return int(binary.LittleEndian.Uint64(f.bytes(a.buffer)[a.offset+8*offset:]))
}
