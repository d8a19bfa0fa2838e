package passes

import (
	"slices"

	"github.com/gocompile/gocompile/graph/kernel"
)

// offload keeps the gradients of offloaded weights in the host's arena: what their collective leaves,
// and whatever is computed from that element by element, such as a sum over micro-batches.
//
//	start g <- reduce_scatter(dw), to the host          g and t in the host's arena
//	t <- g + earlier                              →     n in the device's
//	n <- sum(t·t)
func offload(s *schedule) {
	onHost := func(o operand) bool {
		return !o.written && o.buffer != kernel.NoBuffer && o.layout.Broadcasts() == 0 && s.buffers[s.home(o.buffer)].Place == kernel.HostArena
	}
	s.accesses(func(_ int, g *group, o *operand) {
		if !o.written || s.buffers[s.home(o.buffer)].Place != kernel.Arena {
			return
		}
		if g.toHost || g.isKernel() && g.Kind == kernel.Loop && o.layout.Len() > 1 && o.layout.Broadcasts() == 0 && slices.ContainsFunc(g.operands, onHost) {
			s.buffers[s.home(o.buffer)].Place = kernel.HostArena
		}
	})
}
