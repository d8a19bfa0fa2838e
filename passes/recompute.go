package passes

import (
	"math"
	"slices"

	"github.com/gocompile/gocompile/graph"
)

// Recomputation asks a run of the passes to trade work for memory, and is told what came of it.
type Recomputation struct {
	// Price is the work, in multiplications, that it is worth to free one byte for the whole step.
	Price float64

	Values    int     // that have memory, and are computed again
	ExtraWork float64 // as a share of the graph's
}

// recompute has the backward pass compute those forward values again that cost more to keep.
//
//	%1 = exp %x                       %1 = exp %x
//	%2 = matmul %1 %w                 %2 = matmul %1 %w
//	...                        →      ...
//	%8 = matmul %1ᵀ %dy               %7 = exp %x region=-1
//	                                  %8 = matmul %7ᵀ %dy
//
// Each value is two vertices of a network, "needed" and "computed again", which hold if they are on the source's
// side of its minimum cut. The cut pays the price of a value that is needed and not computed again, and the work of one that is.
//
//	source ─∞→ needed(v) ─price·bytes→ again(v) ─work→ sink
//	                                   again(v) ─∞→ needed(each operand of v)
func (c *Recomputation) recompute(g *graph.Graph, gpu bool) *graph.Graph {
	g = removeDead(g)
	lives := livesOf(g, gpu)
	stretches, pinned := lives.stretches()
	needed, again := func(n *graph.Node) int { return 2 + 2*n.ID }, func(n *graph.Node) int { return 3 + 2*n.ID }
	net := newNetwork(2 + 2*len(g.Nodes))
	for id, n := range g.Nodes {
		switch {
		case lives.backward[id]:
			for _, arg := range n.Args {
				if !lives.backward[arg.ID] {
					net.connect(source, needed(arg), uncuttable)
				}
			}
			fallthrough
		case pinned[id] || !repeatable(n):
			net.connect(needed(n), sink, c.Price*lives.rent(n))
			continue
		case lives.stored[id] && n.Results() == nil:
			net.connect(needed(n), again(n), c.Price*lives.rent(n))
		default: // it has no memory in which to be kept
			net.connect(needed(n), again(n), uncuttable)
		}
		net.connect(again(n), sink, lives.work[id])
		for _, arg := range n.Args {
			net.connect(again(n), needed(arg), uncuttable)
		}
	}
	side := net.minimumCut()
	p := repetition{lastTag: lastTag(g), lives: lives, stretches: stretches, dropped: make([]bool, len(g.Nodes)), copies: make([]*graph.Node, len(g.Nodes))}
	for id, n := range g.Nodes {
		p.dropped[id] = side[again(n)] && (lives.stored[id] || slices.ContainsFunc(n.Args, func(arg *graph.Node) bool { return p.dropped[arg.ID] }))
	}
	g = graph.Rewrite(g, p.rule)
	c.Values, c.ExtraWork = p.values, p.work/max(lives.clock[len(lives.clock)-1], 1)
	return g
}

// repeatable reports whether n can be computed again by one rank alone.
func repeatable(n *graph.Node) bool {
	if n.Op == graph.Result {
		return repeatable(n.Args[0])
	}
	return n.Op != graph.Input && !n.Op.IsEffect() && !n.Op.IsCollective()
}

// repetition gives the backward pass its own copies of values, each just before it is first used.
type repetition struct {
	*lives
	stretches []int
	dropped   []bool // by ID: the value is not kept, or has no memory and is made of one that is not
	copies    []*graph.Node
	lastTag   int

	values int
	work   float64
}

func (p *repetition) rule(r *graph.Rewriter, old *graph.Node) *graph.Node {
	if !p.backward[old.ID] {
		return r.Copy(old)
	}
	args := r.Args(old)
	for i, arg := range old.Args {
		if p.dropped[arg.ID] {
			args[i] = p.copyOf(r, arg)
		}
	}
	return r.Like(old, args...)
}

// copyOf copies the operands that have no memory too, since a late use might give them some.
func (p *repetition) copyOf(r *graph.Rewriter, n *graph.Node) *graph.Node {
	if !p.dropped[n.ID] && (p.stored[n.ID] || p.backward[n.ID] || len(n.Args) == 0) {
		return r.New(n)
	}
	if p.copies[n.ID] == nil {
		args := make([]*graph.Node, len(n.Args))
		for i, arg := range n.Args {
			args[i] = p.copyOf(r, arg)
		}
		pos, region := r.Pos, r.Region
		r.Pos, r.Region = n.Pos, -(p.lastTag + 1 + p.stretches[n.ID])
		p.copies[n.ID] = r.Like(n, args...)
		r.Pos, r.Region = pos, region
		if p.work += p.lives.work[n.ID]; p.bytes(n) > 0 {
			p.values++
		}
	}
	return p.copies[n.ID]
}

// stretches cuts the forward pass where few bytes cross, and returns the stretch of each value and whether it
// crosses. Those that do are kept, so that recomputing never reaches back further than one stretch. The stretches
// are of the size at which the largest and all that crosses take the least memory together.
func (l *lives) stretches() (numbers []int, pinned []bool) {
	count := len(l.nodes)
	// Of each gap before a node: the bytes that the forward pass carries over it, and those saved before it.
	width, saved := make([]int, count+1), make([]int, count+1)
	for id, n := range l.nodes {
		if saved[id+1] = saved[id]; l.rent(n) > 0 && !l.backward[id] {
			width[id+1] += n.Bytes()
			width[l.lastForward[id]+1] -= n.Bytes()
			if l.saved[id] {
				saved[id+1] += n.Bytes()
			}
		}
	}
	for id := range count {
		width[id+1] += width[id]
	}
	least := math.MaxInt
	for size := saved[count]; numbers == nil || size > saved[count]/count; size = size * 3 / 4 {
		own, largest := cutAtNarrows(width, saved, size)
		crossing, bytes := make([]bool, count), largest
		for id, n := range l.nodes {
			if crossing[id] = l.bytes(n) > 0 && own[id] != own[l.lastForward[id]]; crossing[id] && l.rent(n) > 0 {
				bytes += n.Bytes()
			}
		}
		if bytes < least {
			least, numbers, pinned = bytes, own, crossing
		}
	}
	return numbers, pinned
}

// cutAtNarrows ends each stretch at the narrowest gap by which it has saved between half of a size and all of it. It
// returns each node's stretch, and the most that one saves.
func cutAtNarrows(width, saved []int, size int) (numbers []int, largest int) {
	count := len(width) - 1
	numbers = make([]int, count)
	for start, number := 0, 0; start < count; number++ {
		end := count
		if saved[count]-saved[start] > size {
			end, _ = slices.BinarySearch(saved, saved[start]+size/2+1)
			for gap := end; gap < count && saved[gap] <= max(saved[start]+size, saved[end]); gap++ {
				if width[gap] <= width[end] {
					end = gap
				}
			}
		}
		for largest = max(largest, saved[end]-saved[start]); start < end; start++ {
			numbers[start] = number
		}
	}
	return numbers, largest
}

// lastTag returns the highest recompute tag that g uses, with either sign.
func lastTag(g *graph.Graph) (tag int) {
	for _, n := range g.Nodes {
		tag = max(tag, n.Region, -n.Region)
	}
	return tag
}
