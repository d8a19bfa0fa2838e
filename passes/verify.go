package passes

import (
	"fmt"
	"maps"
	"slices"

	"github.com/gocompile/gocompile/graph"
	"github.com/gocompile/gocompile/graph/kernel"
)

// verify returns the first invariant that s breaks, or that its graph does if that is not yet lowered.
// It follows which value each piece of memory holds, so that every read finds the one that it is meant to.
func (s *schedule) verify() (err error) {
	if s.buffers == nil {
		return graph.Verify(s.graph)
	}
	writes := map[kernel.BufferID]use{} // by home: the last, while no other buffer has taken its memory
	changedInput := false
	s.accesses(func(at int, g *group, o *operand) {
		home, fault := s.home(o.buffer), ""
		b, last := s.buffers[home], writes[home]
		switch low, high := o.layout.Span(); {
		case g.isKernel() && !slices.Equal(o.layout.Shape, g.space):
			fault = "has an operand that does not walk its space"
		case b.Place == kernel.Scalars:
		case o.dtype != b.dtype || low < 0 || high*o.dtype.Size() >= b.Bytes:
			fault = "has an operand that does not fit its buffer"
		case g.role == check && changedInput:
			fault = "is a check, and follows a write to an input"
		case o.written:
			if s.arena+s.hostArena > 0 {
				maps.DeleteFunc(writes, func(other kernel.BufferID, _ use) bool { return b.overlaps(s.buffers[other]) })
			}
			writes[home], changedInput = use{at, g, o}, changedInput || b.Place == kernel.Input
		case last.g == nil && b.Place != kernel.Input:
			fault = "reads a buffer that has not been written, or whose memory another has taken"
		case last.g != nil && last.g != g && (last.at == at || last.o.buffer != o.buffer):
			fault = "reads a buffer that it, or a newer value, writes"
		}
		if err == nil && fault != "" {
			err = fmt.Errorf("launch %d %s", at, fault)
		}
	})
	return err
}

func (b buffer) overlaps(c buffer) bool {
	return b.Place == c.Place && (b.Place == kernel.Arena || b.Place == kernel.HostArena) && b.At < c.At+c.Bytes && c.At < b.At+b.Bytes
}
