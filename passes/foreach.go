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
// Small products are launched together too, so that threads have something to share. On the CPU, so are larger
// ones that share an input, such as the projections to queries, keys and values, or their weights' gradients. Once
// a result has been read its memory may be free, as between the chunks of a loss, so nothing joins it then.
//
// On a CPU, gathers, scatters, sorts and scans count as loops, so that many tables are looked up at once.
//
// A loop does not move up past any other kind of kernel, nor a product past more than a few launches.
// That could start one layer's or one micro-batch's work, and take its memory, long before it is due.
func foreach(s *schedule) {
	clock := newClock(s)
	type kind struct {
		kernel  string
		region  int  // if it is recomputed, which must wait for its own part of the backward pass
		withAny bool // or only with those that share an input
	}
	open := map[kind][]int{} // the launches that others may join
	barrier := -1            // the last launch that is not a loop
	pending := s.launches
	s.launches = nil
	for _, launch := range pending {
		g, at := launch[0], len(s.launches)
		isLoop := g.isKernel() && (g.Kind == kernel.Loop || !s.gpu && len(g.Body) == 0)
		isSmall := graph.Len(g.space) <= smallProduct
		if isLoop && (g.role != seed || !s.gpu) || g.Kind == kernel.GEMM && (isSmall || !s.gpu) {
			key, last := kind{g.call().Kernel.Key(), min(g.region, 0), isLoop || isSmall}, max(clock.last(g), barrier)
			if !isLoop {
				last = max(clock.last(g), at-reach)
			}
			first, _ := slices.BinarySearch(open[key], last+1)
			welcomes := func(at int) bool {
				return key.withAny || sharesInput(s.launches[at][0], g) && clock.isUnread(s.launches[at][0])
			}
			if i := slices.IndexFunc(open[key][first:], welcomes); i >= 0 {
				at = open[key][first+i]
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

// sharesInput reports whether two calls of one kernel read the same buffer in the same place.
func sharesInput(a, b *group) bool {
	for i, o := range a.operands {
		if !o.written && o.buffer != kernel.NoBuffer && i < len(b.operands) && o.buffer == b.operands[i].buffer {
			return true
		}
	}
	return false
}

// smallProduct is the multiplications up to which a product takes too little time to divide well.
const smallProduct = 1 << 20
