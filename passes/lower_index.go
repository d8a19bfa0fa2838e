package passes

import (
	"github.com/gocompile/gocompile/graph"
	"github.com/gocompile/gocompile/graph/kernel"
)

// This file is the part of lower for gathers and scatters.

func (l *lowering) indexed(n *graph.Node, out kernel.BufferID) {
	table, index, axis := n.Args[0], n.Args[1], n.Index
	space := []int{index.Len(), table.Shape[1-axis], table.Shape[axis]}
	matrix := func(rows int) graph.Layout {
		dims := []int{kernel.WidthDim, kernel.WidthDim}
		dims[axis] = rows
		return spread(space, sizesOf(space, dims), dims...)
	}
	indices, rows, entries := spread(space, space[:1], kernel.IndexDim), matrix(kernel.IndexDim), matrix(kernel.TableDim)
	g := newGroup(kernel.KindOf(n.Op), space, n)
	if n.Op == graph.Gather {
		g.fix(l.read(index, indices), l.read(table, entries), operand{buffer: out, dtype: n.DType, layout: rows, written: true})
	} else {
		g.role = patch
		g.fix(l.read(index, indices), l.read(n.Args[2], rows), operand{buffer: out, dtype: n.DType, layout: entries, written: true})
		l.begin(n, out)
	}
	l.add(g)
}

// gathered has g load the elements of the gather n that walk reaches from the table itself. If g is neither a loop nor a
// grouped product, or the walk's indices are not affine, n gets memory after all.
func (l *lowering) gathered(g *group, n *graph.Node, walk graph.Layout) kernel.Value {
	table, axis := l.read(n.Args[0], graph.RowMajor(n.Args[0].Shape)), n.Index
	indices := spread(n.Shape, n.Shape[axis:axis+1], axis)
	within := graph.Layout{Shape: n.Shape, Strides: make([]int, 2), Offset: table.layout.Offset}
	within.Strides[1-axis] = table.layout.Strides[1-axis]
	indices, affine := walk.Through(indices)
	within, alsoAffine := walk.Through(within)
	if g.Kind != kernel.Loop && g.Kind != kernel.GroupedGEMM || !affine || !alsoAffine {
		return g.load(l.read(n, walk))
	}

	further := g.rowOffset(l.read(n.Args[1], indices), n.Args[0].Shape[axis], table.layout.Strides[axis])
	table.layout, table.unshared = within, true
	g.credit(n.Pos)
	return g.load(table, further)
}

// rowOffset returns how far into a table, of so many rows so far apart, the row begins that an index names.
func (g *group) rowOffset(indices operand, rows, stride int) kernel.Value {
	number := func(v int) kernel.Value {
		return g.load(operand{buffer: kernel.NoBuffer, dtype: graph.I64, layout: graph.Layout{Offset: v}.Expand(g.space), unshared: true})
	}
	index := g.load(indices)
	if indices.dtype != graph.I64 {
		index = g.apply(graph.Cast, graph.I64, index)
	}
	index = g.apply(graph.Max, graph.I64, index, g.instr(kernel.Instr{Op: graph.Const, DType: graph.I64}))
	index = g.apply(graph.Min, graph.I64, index, number(rows-1))
	return g.apply(graph.Mul, graph.I64, index, number(stride))
}
