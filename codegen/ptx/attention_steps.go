package ptx

import (
	"github.com/gocompile/gocompile/codegen"
	"github.com/gocompile/gocompile/graph/kernel"
)

// stepCursor runs in order through the steps in which a tile has any position, in each head of queries that it
// meets: its own, or all that share its keys. The lanes look up a batch of steps at once, one each.
type stepCursor struct {
	attender
	sweep       *sweep
	tile, share stretch // the share is the part of the tile that the warp works on
	rows        int     // of a step

	member, start *codegen.Var // the batch's head in the group, and its first row
	pending       *codegen.Var // a bit for each of its steps that is left; the lowest is the present one
	classes       *codegen.Var // of the lane's step, against the share
}

// steps returns a cursor at the first step.
func (a attender) steps(s *sweep, tile, share stretch, rows int) *stepCursor {
	c := &stepCursor{attender: a, sweep: s, tile: tile, share: share, rows: rows}
	c.member, c.start, c.pending, c.classes = a.Var(a.i32(0)), a.Var(a.i32(-warpSize*rows)), a.Var(a.i32(0)), a.Var(a.i32(0))
	c.advance()
	return c
}

// holds reports whether there is a present step.
func (c *stepCursor) holds() codegen.Value { return c.pending.Get().Ne(c.i32(0)) }

func (c *stepCursor) inHead() attender {
	a := c.attender
	if c.sweep.own == kernel.SourceDim {
		a.head[kernel.GroupDim] = c.member.Get()
	}
	return a
}

// step returns the present one's head, first row and class.
func (c *stepCursor) step() (a attender, first, class codegen.Value) {
	pending := c.pending.Get()
	lane := compute(codegen.I32, "popc.b32 $0, $1;", pending.And(pending.Neg()).Plus(-1))
	return c.inHead(), c.start.Get().Add(lane.Times(c.rows)), shuffle(c.classes.Get(), "shfl.sync.idx.b32 $0, $1, $2, 31, -1;", lane)
}

func (c *stepCursor) advance() {
	c.pending.Set(c.pending.Get().And(c.pending.Get().Plus(-1)))
	c.If(c.holds().Not(), func() {
		size, members := c.size(c.sweep.other), c.i32(1)
		if c.sweep.own == kernel.SourceDim {
			members = c.size(kernel.GroupDim)
		}
		c.Do(func() codegen.Value {
			next := c.start.Get().Plus(warpSize * c.rows)
			wraps := next.Ge(size)
			c.start.Set(wraps.Select(c.i32(0), next))
			c.member.Set(c.member.Get().Add(wraps.Convert(codegen.I32)))
			more := c.member.Get().Lt(members)
			c.If(more, func() {
				a, step := c.inHead(), stretch{c.start.Get().Add(c.lane().Times(c.rows)), c.rows}
				c.classes.Set(a.class(c.sweep, c.share, step))
				c.pending.Set(a.ballot(a.has(a.class(c.sweep, c.tile, step), includesSome).And(step.first.Lt(size))))
			})
			return more.And(c.holds().Not())
		})
	})
}

// forSteps visits each of a cursor's steps.
func (a attender) forSteps(s *sweep, tile, share stretch, rows int, visit func(a attender, first, class codegen.Value)) {
	steps := a.steps(s, tile, share, rows)
	a.While(steps.holds, func() {
		visit(steps.step())
		steps.advance()
	})
}
