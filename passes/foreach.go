package passes

import "github.com/gocompile/gocompile/graph/kernel"

// foreach launches independent loops together when they have the same kernel. Kernels hold no sizes,
// so any loop that applies one chain of operations to many tensors ends up as a single launch for
// each stage of the chain.
//
//	loop over [4096]:  a <- a·s                 foreach:  x <- x·s
//	loop over [64]:    b <- b·s          →        over [4096]: a
//	                                              over [64]:   b
//
// A loop does not move up past any other kind of kernel. That could start one layer's or one
// micro-batch's work, and take its memory, long before it is due.
func foreach(s *schedule) {
	clock := newClock(s)
	open := map[string][]int{} // by kernel, the launches that a loop may still join
	pending := s.launches
	s.launches = nil
	for _, launch := range pending {
		g, at := launch[0], len(s.launches)
		if g.Kind != kernel.Loop || g.role == check {
			clear(open)
		} else if g.role != seed {
			key, last := g.call().Kernel.Key(), clock.last(g)
			for _, earlier := range open[key] {
				if earlier > last {
					at = min(at, earlier)
				}
			}
			if at == len(s.launches) {
				open[key] = append(open[key], at)
			}
		}
		if at == len(s.launches) {
			s.launches = append(s.launches, nil)
		}
		s.launches[at] = append(s.launches[at], g)
		clock.place(g, at)
	}
}
