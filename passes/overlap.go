package passes

import (
	"slices"

	"github.com/gocompile/gocompile/graph"
	"github.com/gocompile/gocompile/graph/kernel"
)

// overlap gives each collective its wait, as late as may be, so that kernels run meanwhile. That is
// before the first launch that touches its results, or before the next of its kind starts: a collective
// holds a block's worth of memory. Only gathers run two at a time, since one is being prefetched.
//
//	start a <- all_gather(in0)          start a <- all_gather(in0)
//	start b <- all_gather(in1)          start b <- all_gather(in1)
//	x <- f(a)                     →     wait a;  x <- f(a)
//	y <- g(x, b)                        wait b;  y <- g(x, b)
func overlap(s *schedule) {
	var running []*group // oldest first
	waitThrough := func(last int) {
		for _, started := range running[:last+1] {
			ended := *started
			ended.role = wait
			s.add(&ended)
		}
		running = running[last+1:]
	}
	pending := s.launches
	s.launches = nil
	for _, launch := range pending {
		next, alike := launch[0], 0
		for i, started := range slices.Backward(running) {
			if next.role == start && next.collective.Op == started.collective.Op {
				alike++
			}
			full := alike > 1 || alike == 1 && next.collective.Op != graph.AllGather
			// A run that fails here leaves no rank waiting for it.
			if full || next.role == check || slices.ContainsFunc(launch, started.feeds) {
				waitThrough(i)
				break
			}
		}
		if s.launches = append(s.launches, launch); next.role == start {
			running = append(running, next)
		}
	}
	waitThrough(len(running) - 1)
}

// feeds reports whether user touches a buffer that g writes.
func (g *group) feeds(user *group) bool {
	return slices.ContainsFunc(user.operands, func(o operand) bool { return g.writes(o.buffer) })
}

// collective adds the group that starts n.
func (l *lowering) collective(n *graph.Node) {
	g := newGroup(kernel.Loop, nil, n)
	g.role, g.collective = start, &kernel.Collective{Exchange: kernel.ExchangeOf(n)}
	g.toHost = n.Flags == graph.ToHost
	for i, result := range n.Results() {
		in, out := kernel.NoBuffer, kernel.NoBuffer
		if result.Len() > 0 {
			in, out = l.memory(n.Args[i]), l.newBuffer(kernel.Arena, 0, result)
			g.fix(operand{buffer: in, dtype: result.DType}, operand{buffer: out, dtype: result.DType, written: true})
		}
		g.collective.In, g.collective.Out = append(g.collective.In, in), append(g.collective.Out, out)
	}
	l.tuples[n] = g.collective.Out
	l.add(g)
}
