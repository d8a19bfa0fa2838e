package passes

import (
	"slices"

	"github.com/gocompile/gocompile/graph"
	"github.com/gocompile/gocompile/graph/kernel"
)

// schedule is a graph on its way to being a program.
type schedule struct {
	graph    *graph.Graph
	gpu      bool
	budgeted bool // whether the program is to fit a memory budget
	buffers  []buffer
	launches [][]*group // in order; only foreach puts several groups in one

	arena, hostArena int
}

// buffer is the memory of one value. Only an update, a scatter or a concatenation has several writers.
type buffer struct {
	kernel.Buffer
	dtype graph.DType
	// replaces is the input that this buffer's value is written to, or NoBuffer.
	replaces kernel.BufferID
	// home is the buffer whose memory this one uses: itself, until in-place says otherwise.
	home kernel.BufferID
}

func (s *schedule) newBuffer(place kernel.Place, at int, t graph.Type) kernel.BufferID {
	id := kernel.BufferID(len(s.buffers))
	s.buffers = append(s.buffers, buffer{kernel.Buffer{Place: place, At: at, Bytes: t.Bytes()}, t.DType, kernel.NoBuffer, id})
	return id
}

func (s *schedule) add(g *group) { s.launches = append(s.launches, []*group{g}) }

// accesses calls visit for each operand in memory, with the position of its launch.
func (s *schedule) accesses(visit func(at int, g *group, o *operand)) {
	for at, launch := range s.launches {
		for _, g := range launch {
			for i := range g.operands {
				if o := &g.operands[i]; o.buffer != kernel.NoBuffer {
					visit(at, g, o)
				}
			}
		}
	}
}

// uses lists, by buffer, the operands that read it and those that write it.
func (s *schedule) uses() (reads, writes [][]use) {
	reads, writes = make([][]use, len(s.buffers)), make([][]use, len(s.buffers))
	s.accesses(func(at int, g *group, o *operand) {
		if o.written {
			writes[o.buffer] = append(writes[o.buffer], use{at, g, o})
		} else {
			reads[o.buffer] = append(reads[o.buffer], use{at, g, o})
		}
	})
	return reads, writes
}

// commits reports whether g computes a value that is written to an input.
func (s *schedule) commits(g *group) bool {
	return slices.ContainsFunc(g.operands, func(o operand) bool { return o.written && s.buffers[o.buffer].replaces != kernel.NoBuffer })
}

func (s *schedule) program() *kernel.Program {
	p := &kernel.Program{ArenaBytes: s.arena, HostArenaBytes: s.hostArena}
	for id := range s.buffers {
		p.Buffers = append(p.Buffers, s.buffers[s.home(kernel.BufferID(id))].Buffer)
	}
	for _, n := range s.graph.Outputs {
		p.Outputs = append(p.Outputs, n.Type)
	}
	for _, groups := range s.launches {
		launch := kernel.Launch{Pos: groups[0].pos}
		for _, g := range groups {
			for _, pos := range g.sources {
				if !slices.ContainsFunc(launch.Sources, func(known *graph.Pos) bool { return *known == *pos }) {
					launch.Sources = append(launch.Sources, pos)
				}
			}
			switch g.role {
			case check:
				launch.Check = &kernel.Check{OK: g.operands[0].access(), Culprit: g.operands[1].access(), Text: g.text}
			case start:
				launch.Start = g.collective
			case wait:
				launch.Wait = g.collective
			default:
				launch.Calls = append(launch.Calls, g.call())
			}
		}
		p.Launches = append(p.Launches, launch)
	}
	return p
}

func (s *schedule) home(id kernel.BufferID) kernel.BufferID {
	for s.buffers[id].home != id {
		id = s.buffers[id].home
	}
	return id
}

// clock follows a list of launches as it is built, and says how early a further group could run.
type clock struct {
	s             *schedule
	written, read []int // by buffer: the last launch that did so, or -1
	checked       int
}

func newClock(s *schedule) *clock {
	never := slices.Repeat([]int{-1}, len(s.buffers))
	return &clock{s: s, written: never, read: slices.Clone(never), checked: -1}
}

// last returns the last launch that g must not run before. A write to an input waits for the checks
// and for the readers of the old value, so that it can be made in place.
func (c *clock) last(g *group) int {
	last := -1
	for _, o := range g.operands {
		if o.buffer == kernel.NoBuffer {
			continue
		}
		if !o.written || g.role == patch {
			last = max(last, c.written[o.buffer])
		}
		if input := c.s.buffers[o.buffer].replaces; o.written && input != kernel.NoBuffer {
			last = max(last, c.read[input], c.checked)
		}
	}
	return last
}

// place notes that g runs in the launch at the given position.
func (c *clock) place(g *group, at int) {
	if g.role == check {
		c.checked = at
	}
	for _, o := range g.operands {
		if o.written {
			c.written[o.buffer] = max(c.written[o.buffer], at)
		} else if o.buffer != kernel.NoBuffer {
			c.read[o.buffer] = max(c.read[o.buffer], at)
		}
	}
}

// isUnread reports whether no launch so far reads what g writes.
func (c *clock) isUnread(g *group) bool {
	return !slices.ContainsFunc(g.operands, func(o operand) bool { return o.written && c.read[o.buffer] >= 0 })
}
