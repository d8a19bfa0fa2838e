package kernel

import (
	"fmt"
	"strings"

	"github.com/gocompile/gocompile/graph"
)

// Exchange is what all ranks must agree on about a collective.
type Exchange struct {
	Op    graph.Op
	Label string
	Among graph.RankGroup
	Root  int // of a broadcast, within the group
	Parts []Part
}

// Part is one tensor of a collective. Len counts the elements of one rank's share: what it gives to an
// all-gather, what it gets from a reduce-scatter, and what an all-to-all has for it.
type Part struct {
	DType graph.DType
	Len   int
}

// Bytes returns the size of one rank's share.
func (p Part) Bytes() int { return p.Len * p.DType.Size() }

// ExchangeOf describes the collective n.
func ExchangeOf(n *graph.Node) Exchange {
	e := Exchange{Op: n.Op, Label: n.Text, Among: n.Among}
	if n.Op == graph.Broadcast {
		e.Root = n.Index
	}
	for i, result := range n.Results() {
		share := min(result.Len(), n.Args[i].Len())
		if n.Op == graph.AllToAll {
			share /= n.Index
		}
		e.Parts = append(e.Parts, Part{result.DType, share})
	}
	return e
}

// Bytes returns the size of one rank's shares.
func (e *Exchange) Bytes() (bytes int) {
	for _, part := range e.Parts {
		bytes += part.Bytes()
	}
	return bytes
}

// Shares returns how many shares of each part a rank gives and gets, in a world of some size.
func (e *Exchange) Shares(world int) (gives, gets int) {
	switch ranks := e.Among.Len(world); e.Op {
	case graph.AllGather:
		return 1, ranks
	case graph.ReduceScatter:
		return ranks, 1
	case graph.AllToAll:
		return ranks, ranks
	}
	return 1, 1
}

// Sent returns the bytes that each rank sends, and receives, if each group forms a ring.
func (e *Exchange) Sent(world int) int {
	ranks := e.Among.Len(world)
	switch e.Op {
	case graph.AllGather, graph.ReduceScatter, graph.AllToAll:
		return e.Bytes() * (ranks - 1)
	case graph.Broadcast:
		return e.Bytes() * min(ranks-1, 1)
	}
	return 2 * e.Bytes() * (ranks - 1) / ranks
}

// String names the operation, and what it is for.
func (e *Exchange) String() string {
	if e.Label == "" {
		return e.Op.String()
	}
	return fmt.Sprintf("%s of %s", e.Op, e.Label)
}

// Collective is an exchange between whole buffers. One launch starts it and a later one waits for it,
// and no launch between them writes its inputs or touches its outputs. Collectives end in the order in
// which they start.
type Collective struct {
	Exchange
	In, Out []BufferID // by part, and NoBuffer for an empty one
}

func (p *Program) collectiveText(c *Collective) string {
	var s strings.Builder
	s.WriteString(c.String() + ":")
	for i := range c.Parts {
		if c.In[i] != NoBuffer {
			fmt.Fprintf(&s, " %s->%s", p.accessText(Access{Buffer: c.In[i]}), p.accessText(Access{Buffer: c.Out[i]}))
		}
	}
	return s.String()
}
