package passes

import (
	"slices"

	"github.com/gocompile/gocompile/graph"
)

// This file is the part of grouped-gemm that lifts what is not ragged: each piece's own weights, biases,
// numbers and random masks. All these values are in the new graph.

// perRow returns a value with, in each group's rows, the first rows of that group's value.
func (l *lifting) perRow(values []*graph.Node) *graph.Node {
	first := values[0]
	switch {
	case allSame(values) && (isSplat(first) || repeatsOneRow(first) && !first.DType.IsFloat()):
		return first
	case allSame(values) && repeatsOneRow(first):
		return l.masked(first)
	case all(values, repeatsOneRow):
		return l.masked(l.lookUp(values))
	case all(values, func(v *graph.Node) bool { return v.Op == graph.Uniform }):
		keys := takeRows(l.Rewriter, l.stack(operands(values, 0)), l.groupOf)
		skipped := l.Mul(l.starts(), l.Size(keys.Shape, graph.Len(first.Shape[1:])))
		positions := l.Emit(graph.Node{Op: graph.Iota, Type: first.Type})
		return l.UniformAt(l.Along(keys, first.Shape, 0), l.Sub(positions, l.Along(skipped, first.Shape, 0)))
	case first.Op.IsPointwise() && all(values, func(v *graph.Node) bool { return sameOperation(v, first) }):
		args := make([]*graph.Node, len(first.Args))
		for i := range args {
			args[i] = l.perRow(operands(values, i))
		}
		return l.Like(first, args...)
	}
	return l.masked(l.rowsOfOwn(values, l.Sub(rowIndices(l.Rewriter, first), l.starts())))
}

// starts returns, for each row, where its group starts.
func (l *lifting) starts() *graph.Node {
	return takeRows(l.Rewriter, l.Sub(l.GroupEnds(l.counts), l.counts), l.groupOf)
}

// rowsOfOwn returns, for each row, the row at an index of its group's table.
func (l *lifting) rowsOfOwn(tables []*graph.Node, index *graph.Node) *graph.Node {
	first := tables[0]
	stacked := l.Reshape(l.stack(tables), graph.Resized(first.Shape, 0, l.counts.Len()*first.Shape[0])...)
	return takeRows(l.Rewriter, stacked, l.Add(l.Mul(l.groupOf, l.Size(index.Shape, first.Shape[0])), l.Cast(index, graph.I64)))
}

// lookUp is perRow for values that each repeat one row. It gathers no element that they repeat within that.
func (l *lifting) lookUp(values []*graph.Node) *graph.Node {
	shape, repeated := values[0].Shape, graph.AllAxes(values[0].Rank())
	for _, v := range values {
		if !isSplat(v) {
			repeated &= v.Layout().Broadcasts()
		}
	}
	core := graph.RowMajor(shape)
	for d := range shape {
		if d == 0 || repeated.Has(d) {
			core = core.Narrow(d, 0, min(shape[d], 1))
		}
	}
	rows := make([]*graph.Node, len(values))
	for i, v := range values {
		rows[i] = l.View(v, graph.Layout{Shape: core.Shape[1:], Strides: core.Strides[1:]})
	}
	table := l.stack(rows)
	found := takeRows(l.Rewriter, table, l.groupOf)
	if table.DType.IsFloat() && !all(values, isSplat) {
		found = l.Apply(graph.Attach, found, l.byWayOfBlocks(table))
	}
	return l.Broadcast(found, shape)
}

// summedRows is how many rows of a bias's gradient are added up in f32.
const summedRows = 64

// byWayOfBlocks returns each row's entry of a table with one for each group. Its gradient is as exact as a
// sum over each group: it adds the rows of a block in f32, and the blocks in f64.
func (l *lifting) byWayOfBlocks(table *graph.Node) *graph.Node {
	// Row i of group g is in block g + i/summedRows, which no other group has.
	whole := func(rows *graph.Node) *graph.Node { return l.Div(rows, l.Const(rows.Type, summedRows)) }
	ends := l.GroupEnds(l.counts)
	blocksOf := l.Add(l.Sub(whole(ends), whole(l.Sub(ends, l.counts))), l.Const(ends.Type, 1))
	groupOfBlock, _ := l.GroupsOf(blocksOf, l.counts.Len()+l.groupOf.Len()/summedRows)
	blocks := l.Cast(takeRows(l.Rewriter, l.Cast(table, graph.F64), groupOfBlock), graph.Wide(table.DType))
	return l.Cast(takeRows(l.Rewriter, blocks, l.Add(l.groupOf, whole(rowIndices(l.Rewriter, l.groupOf)))), table.DType)
}

func isSplat(n *graph.Node) bool { return n.Op == graph.Const || n.Op == graph.Scalar }

func repeatsOneRow(n *graph.Node) bool { return isSplat(n) || n.Op == graph.View && n.Strides[0] == 0 }

func sameView(a, b *graph.Node) bool {
	return a.Layout().Equal(b.Layout()) && a.Args[0].Is(b.Args[0].Type)
}

// stack puts one value for each piece along a new first dimension, with a place for every group.
func (l *lifting) stack(values []*graph.Node) *graph.Node {
	if whole := l.slicesOfOne(values); whole != nil {
		return whole
	}
	if first := values[0]; all(values, func(v *graph.Node) bool { return v.Op == graph.Cast && v.Args[0].Is(first.Args[0].Type) }) {
		if whole := l.slicesOfOne(operands(values, 0)); whole != nil && whole.Op == graph.View && whole.Len() == whole.Args[0].Len() {
			return l.View(l.Cast(whole.Args[0], first.DType), whole.Layout()) // its gradient is then not transposed
		}
		return l.Cast(l.stack(operands(values, 0)), first.DType)
	}
	if first := values[0]; all(values, func(v *graph.Node) bool {
		return v.Op == graph.View && v.Args[0].Op == graph.Cast && sameView(v, first)
	}) &&
		first.Len() == first.Args[0].Len() && !allSame(operands(values, 0)) {
		own := first.Layout() // of a weight that was converted in memory order
		stacked := l.stack(operands(values, 0))
		step := graph.RowMajor(stacked.Shape).Strides[0]
		return l.View(stacked, graph.Layout{Shape: append([]int{l.counts.Len()}, own.Shape...), Strides: append([]int{step}, own.Strides...), Offset: own.Offset})
	}
	if values = slices.Clone(values); values[0].Rank() == 2 && all(values, (*graph.Node).IsTransposed) {
		for i, v := range values {
			values[i] = l.T(v) // copy in memory order
		}
		return l.T(l.concatenate(values))
	}
	return l.concatenate(values)
}

func (l *lifting) concatenate(values []*graph.Node) *graph.Node {
	t := graph.Type{DType: values[0].DType, Shape: append([]int{1}, values[0].Shape...)}
	parts := slices.Repeat([]*graph.Node{l.Const(t, 0)}, l.counts.Len())
	for i, v := range values {
		parts[l.groups[i]] = l.Reshape(v, t.Shape...)
	}
	return l.Concat(0, parts...)
}

// slicesOfOne returns the stack as a view, if the values are evenly spaced slices of one tensor.
func (l *lifting) slicesOfOne(values []*graph.Node) *graph.Node {
	first := values[0]
	if first.Op != graph.View || len(values) < 2 || first.Len() == 0 {
		return nil
	}
	step := (values[1].Offset - first.Offset) / (l.groups[1] - l.groups[0])
	stacked := graph.Layout{
		Shape:   append([]int{l.counts.Len()}, first.Shape...),
		Strides: append([]int{step}, first.Strides...),
		Offset:  first.Offset - l.groups[0]*step,
	}
	for i, v := range values {
		if v.Op != graph.View || v.Args[0] != first.Args[0] || !slices.Equal(v.Strides, first.Strides) ||
			v.Offset != stacked.Offset+l.groups[i]*step {
			return nil
		}
	}
	if low, high := stacked.Span(); low < 0 || high >= first.Args[0].Len() || stacked.MayOverlap() {
		return nil
	}
	return l.View(first.Args[0], stacked)
}
