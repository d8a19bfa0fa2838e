package passes

import (
	"slices"

	"github.com/gocompile/gocompile/graph"
	"github.com/gocompile/gocompile/graph/kernel"
)

// writeInPlace lets a new value take the memory of the one that it replaces, wherever nothing reads
// the old one afterwards. A write to an input that cannot be made so, or that would come before a
// check, goes through the arena and is copied at the very end. Either way a run that fails leaves its
// inputs as they were.
//
//	t <- copy of in0                 in0[2:4] <- x
//	t[2:4] <- x              →
//	write in0 t
func writeInPlace(s *schedule) {
	p := placement{schedule: s, uses: make([][]use, len(s.buffers)), elided: map[*group]bool{}, lastCheck: -1}
	var seeds []*group
	s.accesses(func(at int, g *group, o *operand) {
		p.uses[o.buffer] = append(p.uses[o.buffer], use{at, g, o})
		if g.role == check {
			p.lastCheck = at
		} else if g.role == seed && o.written {
			seeds = append(seeds, g)
		}
	})

	for _, g := range seeds {
		old, changed := s.home(g.operands[0].buffer), g.operands[1].buffer
		if b := s.buffers[old]; b.Place == kernel.Arena && b.replaces == kernel.NoBuffer && p.canOverwrite(old, changed, g) {
			p.elided[g] = true
			p.share(old, changed)
		}
	}
	var late []kernel.BufferID
	for id, b := range s.buffers {
		if id := kernel.BufferID(id); b.replaces != kernel.NoBuffer && !p.commitInPlace(id) {
			late = append(late, id)
		}
	}
	for at, launch := range s.launches {
		s.launches[at] = slices.DeleteFunc(launch, func(g *group) bool { return p.elided[g] })
	}
	s.launches = slices.DeleteFunc(s.launches, func(launch []*group) bool { return len(launch) == 0 })
	s.copyBack(late)
}

type placement struct {
	*schedule
	uses      [][]use // by home buffer
	elided    map[*group]bool
	lastCheck int
}

// use is one operand of the launch at a position.
type use struct {
	at int
	g  *group
	o  *operand
}

// share moves guest into host's memory.
func (p *placement) share(guest, host kernel.BufferID) {
	p.buffers[guest].home = host
	p.uses[host] = append(p.uses[guest], p.uses[host]...)
}

// firstWrite returns the position of the first launch that writes a buffer, leaving one group aside.
func (p *placement) firstWrite(id kernel.BufferID, aside *group) int {
	first := len(p.launches)
	for _, u := range p.uses[id] {
		if u.o.written && u.g != aside && !p.elided[u.g] {
			first = min(first, u.at)
		}
	}
	return first
}

// canOverwrite reports whether changed can live in old's memory, if the copy between them is dropped.
// All reads of old must come before the first write, but for a pointwise loop that reads an element
// just before it writes that same one.
func (p *placement) canOverwrite(old, changed kernel.BufferID, dropped *group) bool {
	first := p.firstWrite(changed, dropped)
	for _, read := range p.uses[old] {
		if read.at < first || read.g == dropped || p.elided[read.g] {
			continue
		}
		if read.at > first || !read.g.isPointwise() {
			return false
		}
		for _, write := range p.uses[changed] {
			if write.o.written && write.at == first && (write.g != read.g || !write.o.layout.Equal(read.o.layout)) {
				return false
			}
		}
	}
	return true
}

func (p *placement) commitInPlace(id kernel.BufferID) bool {
	input := p.buffers[id].replaces
	var copied *group // the input itself, as the start of a partial write
	for _, u := range p.uses[id] {
		if u.o.written && u.g.role == seed && u.g.operands[0].buffer == input {
			copied = u.g
		}
		if u.o.written && u.g.role == start && p.lastCheck >= 0 {
			return false // on a GPU, a failed check stops the kernels and not the collectives
		}
	}
	if p.firstWrite(id, copied) < p.lastCheck || !p.canOverwrite(input, id, copied) {
		return false
	}
	if copied != nil {
		p.elided[copied] = true
	}
	p.buffers[id].home = input
	return true
}

// copyBack writes buffers to the inputs that they replace, in one launch for each kernel.
func (s *schedule) copyBack(late []kernel.BufferID) {
	launches := map[string]int{}
	for _, id := range late {
		b := s.buffers[id]
		whole := graph.RowMajor([]int{b.Bytes / b.dtype.Size()})
		g := &group{space: whole.Shape}
		g.store(b.replaces, whole, g.load(operand{buffer: id, dtype: b.dtype, layout: whole}))
		key := g.call().Kernel.Key()
		if at, ok := launches[key]; ok {
			s.launches[at] = append(s.launches[at], g)
		} else {
			launches[key] = len(s.launches)
			s.add(g)
		}
	}
}
