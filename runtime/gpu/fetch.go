package gpu

import (
	"slices"

	"github.com/gocompile/gocompile/graph/kernel"
)

// A kernel that reads an offloaded weight where it lies holds the multiprocessors for as long as the bus takes. So the copy
// engines fetch such weights into a ring in the arena, on a stream of their own, as early as the ring has room. A weight that
// is still there when it is read again does not cross the bus again. The optimizer reads and writes the host's memory itself.

// fetchRingBytes is about a block's shards of the largest models.
const fetchRingBytes = 2 << 30

// fetch is a weight's stay in the ring. It starts before one launch, and is read by those from first to last.
type fetch struct {
	weight, copy       kernel.BufferID
	start, first, last int
}

// planFetches returns the program with its weights read from a ring of at most some bytes, and their fetches in order.
func planFetches(original *kernel.Program, ringBytes int) (*kernel.Program, []fetch) {
	if original.HostArenaBytes == 0 { // so a run with fetches has collectives, and copies back what it stages
		return original, nil
	}
	p := *original
	p.Buffers, p.Launches = slices.Clone(p.Buffers), slices.Clone(p.Launches)
	ring := fetchRing{Program: &p, begin: roundUp(p.ArenaBytes, granule), bytes: ringBytes}
	updates := offloadedUpdates(original)
	for i := range p.Launches {
		calls := slices.Clone(p.Launches[i].Calls)
		for c, call := range calls {
			calls[c].Args = slices.Clone(call.Args)
			for operand, arg := range call.Args {
				if arg.Buffer != kernel.NoBuffer && p.Buffers[arg.Buffer].Place == kernel.Input && i < updates[p.Buffers[arg.Buffer].At] && readsMost(&p, call, operand) {
					calls[c].Args[operand].Buffer = ring.serve(arg.Buffer, i)
				}
			}
		}
		p.Launches[i].Calls = calls
	}
	return &p, ring.fetches
}

// offloadedUpdates returns the first launch that writes each input which is updated from gradients in the host's arena.
func offloadedUpdates(p *kernel.Program) map[int]int {
	first, offloaded := map[int]int{}, map[int]int{}
	write := func(id kernel.BufferID, launch int, fromHost bool) {
		if id == kernel.NoBuffer || p.Buffers[id].Place != kernel.Input {
			return
		}
		input := p.Buffers[id].At
		if _, written := first[input]; !written {
			first[input] = launch
		}
		if fromHost {
			offloaded[input] = first[input]
		}
	}
	isOnHost := func(a kernel.Access) bool {
		return a.Buffer != kernel.NoBuffer && p.Buffers[a.Buffer].Place == kernel.HostArena
	}
	for i, launch := range p.Launches {
		if launch.Start != nil {
			for _, out := range launch.Start.Out {
				write(out, i, false)
			}
		}
		for _, c := range launch.Calls {
			for operand, arg := range c.Args {
				if c.Kernel.Writes(operand) {
					write(arg.Buffer, i, slices.ContainsFunc(c.Args, isOnHost))
				}
			}
		}
	}
	return offloaded
}

// readsMost reports whether a call reads more than half of an operand's buffer. A gather picks a few rows.
func readsMost(p *kernel.Program, c kernel.Call, operand int) bool {
	bytes := c.Kernel.Operands[operand].DType.Size()
	for d, stride := range c.Args[operand].Strides {
		if stride != 0 {
			bytes *= c.Dims[d]
		}
	}
	return c.Kernel.Kind != kernel.Gather && 2*bytes > p.Buffers[c.Args[operand].Buffer].Bytes
}

// fetchRing hands out a part of a program's arena, round and round.
type fetchRing struct {
	*kernel.Program
	begin, bytes, next int
	fetches            []fetch
	present            []int // those of the fetches that no later one has overwritten
}

// serve returns the buffer from which a launch reads a weight. That is its own if the launch's others fill the ring.
func (r *fetchRing) serve(weight kernel.BufferID, launch int) kernel.BufferID {
	for _, i := range r.present {
		if f := &r.fetches[i]; r.Buffers[f.weight] == r.Buffers[weight] {
			f.last = launch
			return f.copy
		}
	}
	own := kernel.Buffer{Place: kernel.Arena, At: r.begin + r.next, Bytes: r.Buffers[weight].Bytes}
	if r.next+own.Bytes > r.bytes {
		own.At = r.begin
	}
	overwrites := func(i int) bool {
		other := r.Buffers[r.fetches[i].copy]
		return own.At < other.At+other.Bytes && other.At < own.At+own.Bytes
	}
	f := fetch{weight: weight, copy: kernel.BufferID(len(r.Buffers)), first: launch, last: launch}
	if n := len(r.fetches); n > 0 {
		f.start = r.fetches[n-1].start
	}
	for _, i := range r.present {
		if overwrites(i) {
			f.start = max(f.start, r.fetches[i].last+1)
		}
	}
	if own.Bytes > r.bytes || f.start > launch {
		return weight
	}
	r.present = append(slices.DeleteFunc(r.present, overwrites), len(r.fetches))
	r.fetches, r.Buffers = append(r.fetches, f), append(r.Buffers, own)
	r.next, r.ArenaBytes = roundUp(own.At+own.Bytes, granule)-r.begin, max(r.ArenaBytes, own.At+own.Bytes)
	return f.copy
}

// fetchStep is the start of a fetch, or with no bytes the wait for the oldest.
type fetchStep struct {
	before   int // the grid that it precedes
	from, to extent
}

// addFetches adds the steps that precede a launch.
func (s *Schedule) addFetches(fetches []fetch, launch int) {
	for _, f := range fetches {
		if f.start == launch {
			ends := s.extents([]kernel.BufferID{f.weight, f.copy})
			s.fetches = append(s.fetches, fetchStep{len(s.Grids), ends[0], ends[1]})
		}
	}
	for _, f := range fetches {
		if f.first == launch {
			s.fetches = append(s.fetches, fetchStep{before: len(s.Grids)})
		}
	}
}

func (e *Executable) perform(step fetchStep) error {
	d := e.device
	if step.from.bytes == 0 {
		return d.wait(&d.bus)
	}
	ends := e.addresses([]extent{step.from, step.to})
	return d.fork(&d.bus, func() error { return d.bus.stream.Copy(ends[1], ends[0], step.from.bytes) })
}
