package graph

// This file computes with the consecutive groups into which counts [G] cuts rows, in core operations.

// GroupEnds returns the running total of counts.
func (b *Builder) GroupEnds(counts *Node) *Node {
	return b.Reshape(b.Apply(CumSum, b.Reshape(counts, 1, counts.Len())), counts.Shape...)
}

// GroupsOf returns the group of each of the given number of rows, and whether it has one.
func (b *Builder) GroupsOf(counts *Node, rows int) (group, inGroup *Node) {
	// A row's group is how many have ended before it.
	ends, shape := b.GroupEnds(counts), []int{rows}
	ended := b.Apply(CumSum, b.Reshape(b.Tally(rows+1, ends, b.Const(ends.Type, 1)), 1, rows+1))
	total := b.Broadcast(b.Reduce(Sum, counts, Axis(0)), shape)
	return b.Reshape(b.Narrow(ended, 1, 0, rows), rows), b.Apply(Lt, b.Indices(shape, 0), total)
}

// Tally returns a vector of the given size, with the sum of the values that index sends to each place.
func (b *Builder) Tally(size int, index, values *Node) *Node {
	zeros := b.Const(Type{values.DType, []int{size, 1}}, 0)
	return b.Reshape(b.Apply(ScatterAdd, zeros, index, b.Reshape(values, values.Len(), 1)), size)
}

// RanksAmong numbers the true elements of a vector from 0.
func (b *Builder) RanksAmong(mask *Node) *Node {
	sums := b.Reshape(b.Apply(CumSum, b.Cast(b.Reshape(mask, 1, mask.Len()), I64)), mask.Len())
	return b.Sub(sums, b.Const(sums.Type, 1))
}

// rowGroups finds the largest sizes within groups. What it finds is [G, 1, W], and zero for an empty group.
type rowGroups struct {
	*Builder
	starts, ends   *Node // [G]
	group, inGroup *Node // [M]
}

func newRowGroups(b *Builder, counts *Node, rows int) rowGroups {
	g := rowGroups{Builder: b, ends: b.GroupEnds(counts)}
	g.starts = b.Sub(g.ends, counts)
	g.group, g.inGroup = b.GroupsOf(counts, rows)
	return g
}

// byRow returns [M, W]: for each row, what was found for its group.
func (g rowGroups) byRow(found *Node) *Node {
	return g.Apply(Gather, g.Reshape(found, found.Shape[0], found.Shape[2]), g.group)
}

// keepGrouped zeroes the rows of x that are past the last group.
func (g rowGroups) keepGrouped(x *Node) *Node { return g.Keep(g.Along(g.inGroup, x.Shape, 0), x) }

// holds reports, for first [G, ...], whether each group has all the height rows from there on.
func (g rowGroups) holds(first *Node, height int64) *Node {
	end := g.Add(first, g.ConstInt(first.Type, height))
	return g.Apply(And, g.Apply(Le, g.Along(g.starts, first.Shape, 0), first), g.Apply(Le, end, g.Along(g.ends, first.Shape, 0)))
}

// largestWithin takes the largest sizes [B, W] in consecutive blocks of rows, and returns the largest
// in the blocks that lie wholly within each group.
func (g rowGroups) largestWithin(blocks *Node, height int64) *Node {
	shape := []int{g.ends.Len(), blocks.Shape[0], blocks.Shape[1]}
	block := g.Indices(shape, 1)
	within := g.holds(g.Mul(block, g.ConstInt(block.Type, height)), height)
	return g.largest(g.Keep(within, g.Broadcast(blocks, shape)), 1)
}

// amaxBlock is the rows whose amax is found together, whatever their groups.
const amaxBlock = 64

// columnAmax returns the largest size in each column of x [M, W], within each group. Masking x for each
// group would read it G times. But a group is whole blocks, and less than a block at either end.
func (g rowGroups) columnAmax(x *Node) *Node {
	groups, blocks, width := g.ends.Len(), x.Shape[0]/amaxBlock, x.Shape[1]
	whole := g.Reshape(g.Narrow(g.sizes(x), 0, 0, blocks*amaxBlock), blocks, amaxBlock, width)
	inner := g.largestWithin(g.Reshape(g.largest(whole, 1), blocks, width), amaxBlock)

	grid, shape := []int{groups, 2 * amaxBlock}, []int{groups, 2 * amaxBlock, width}
	step := g.Indices(grid, 1)
	fromEnd := g.Sub(g.Along(g.ends, grid, 0), g.ConstInt(step.Type, 2*amaxBlock))
	rows := g.Add(step, g.Apply(Where, g.Apply(Lt, step, g.ConstInt(step.Type, amaxBlock)), g.Along(g.starts, grid, 0), fromEnd))
	edges := g.sizes(g.Reshape(g.Apply(Gather, x, g.Reshape(rows, rows.Len())), shape...))
	within := g.Broadcast(g.Reshape(g.holds(rows, 1), groups, 2*amaxBlock, 1), shape)
	return g.Apply(Max, inner, g.largest(g.Keep(within, edges), 1))
}
