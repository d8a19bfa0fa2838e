package passes

import (
	"slices"

	"github.com/gocompile/gocompile/graph"
	"github.com/gocompile/gocompile/graph/kernel"
)

// foreach launches independent loops together when they have the same kernel. Kernels hold no sizes,
// so any loop that applies one chain of operations to many tensors ends up as a single launch for
// each stage of the chain.
//
//	loop over [4096]:  a <- a·s                 foreach:  x <- x·s
//	loop over [64]:    b <- b·s          →        over [4096]: a
//	                                              over [64]:   b
//
// Small products, such as the projections of a few tokens to queries, keys and values, are launched
// together too, so that threads have something to share.
//
// On a CPU, gathers, scatters, sorts and scans count as loops, so that many tables are looked up at once.
//
// A loop does not move up past any other kind of kernel, nor a product past more than a few launches.
// That could start one layer's or one micro-batch's work, and take its memory, long before it is due.
func foreach(s *schedule) {
	clock := newClock(s)
	type kind struct {
		kernel string
		region int // if it is recomputed, which must wait for its own part of the backward pass
	}
	open := map[kind][]int{} // the launches that others may join
	barrier := -1            // the last launch that is not a loop
	pending := s.launches
	s.launches = nil
	for _, launch := range pending {
		g, at := launch[0], len(s.launches)
		isLoop := g.isKernel() && (g.Kind == kernel.Loop || !s.gpu && len(g.Body) == 0)
		if isLoop && (g.role != seed || !s.gpu) || g.Kind == kernel.GEMM && graph.Len(g.space) <= smallProduct {
			key, last := kind{g.call().Kernel.Key(), min(g.region, 0)}, max(clock.last(g), barrier)
			if !isLoop {
				last = max(clock.last(g), at-reach)
			}
			if i, _ := slices.BinarySearch(open[key], last+1); i < len(open[key]) {
				at = open[key][i]
			} else {
				open[key] = append(open[key], at)
			}
		}
		if at == len(s.launches) {
			s.launches = append(s.launches, nil)
		}
		if !isLoop {
			barrier = max(barrier, at)
		}
		s.launches[at] = append(s.launches[at], g)
		clock.place(g, at)
	}
}

// smallProduct is the multiplications up to which a product takes too little time to divide well.
const smallProduct = 1 << 20
