package graph

import (
	"fmt"
	"slices"
)

// This file defines the operations that move elements without changing them.

func init() {
	// A view's gradient is in cotangent.go, where those of all the views of one value are put together.
	table[View] = definition{name: "view", arity: 1, takes: aLayout, moves: true, cheap: true, infer: func(n *Node) (Type, error) {
		return Type{n.Args[0].DType, n.Shape}, within(n.Layout(), n.Args[0])
	}}
	table[View].batch = func(b batcher, n *Node) *Node { return b.View(b.args[0], b.layout(n.Layout(), n.Args[0].Len())) }

	table[Update] = definition{
		name: "update", arity: 2, takes: aLayout, moves: true,
		infer: func(n *Node) (Type, error) {
			base := n.Args[0]
			if err := within(n.Layout(), base); err != nil {
				return Type{}, err
			}
			distinct := n.Args[1].Len() == 0 || n.Layout().Broadcasts() == 0
			return base.Type, need(base.DType == n.Args[1].DType && distinct, "writes another dtype, or one element twice")
		},
		gradient: func(b *Builder, n, g *Node) []*Node {
			return []*Node{b.Update(g, b.Const(n.Args[1].Type, 0), n.Layout()), b.View(g, n.Layout())}
		},
		batch: func(b batcher, n *Node) *Node { return b.Update(b.arg(0), b.arg(1), b.layout(n.Layout(), n.Len())) },
	}

	table[Concat] = definition{
		name: "concat", arity: 1, takes: anIndex, moves: true, variadic: true,
		infer: func(n *Node) (Type, error) {
			first, axis, size := n.Args[0], n.Index, 0
			for _, part := range n.Args {
				if axis < 0 || axis >= part.Rank() || part.Rank() != first.Rank() || part.DType != first.DType ||
					!slices.Equal(part.Shape[:axis], first.Shape[:axis]) || !slices.Equal(part.Shape[axis+1:], first.Shape[axis+1:]) {
					return Type{}, fmt.Errorf("%s and %s do not join along axis %d", typeText(first.Type), typeText(part.Type), axis)
				}
				size += part.Shape[axis]
			}
			return Type{first.DType, Resized(first.Shape, axis, size)}, nil
		},
		gradient: func(b *Builder, n, g *Node) []*Node {
			grads, start := make([]*Node, len(n.Args)), 0
			for i, part := range n.Args {
				grads[i] = b.Narrow(g, n.Index, start, part.Shape[n.Index])
				start += part.Shape[n.Index]
			}
			return grads
		},
		batch: func(b batcher, n *Node) *Node { return b.Concat(n.Index+1, b.all(b.arg)...) },
	}

	// With an Index of 1, these two take and give the transposes of their matrices. Only a pass that follows
	// differentiation makes such.
	table[Gather] = definition{
		name: "gather", arity: 2, takes: anIndex, moves: true,
		infer: func(n *Node) (Type, error) { return indexedRows(n.Args[0], n.Args[1], n.Index) },
		gradient: func(b *Builder, n, g *Node) []*Node {
			return []*Node{b.Apply(ScatterAdd, b.Const(n.Args[0].Type, 0), n.Args[1], g), nil}
		},
		batch: func(b batcher, n *Node) *Node {
			if !b.mapped[0] {
				return b.Apply(Gather, b.args[0], b.folded(1))
			}
			return b.Apply(Gather, b.folded(0), b.rowsAmongAll(1, n.Args[0].Shape[0]))
		},
	}

	table[ScatterAdd] = definition{
		name: "scatter_add", arity: 3, takes: anIndex,
		infer: func(n *Node) (Type, error) {
			rows, err := indexedRows(n.Args[0], n.Args[1], n.Index)
			if err != nil {
				return Type{}, err
			}
			return n.Args[0].Type, need(n.Args[2].Is(rows) && numbers(rows.DType), "the rows do not match the base and the index")
		},
		gradient: func(b *Builder, n, g *Node) []*Node { return []*Node{g, nil, b.Apply(Gather, g, n.Args[1])} },
		batch: func(b batcher, n *Node) *Node {
			return b.Apply(ScatterAdd, b.folded(0), b.rowsAmongAll(1, n.Shape[0]), b.folded(2))
		},
	}

	table[ArgSort] = definition{name: "argsort", arity: 1, batch: batchRows, infer: func(n *Node) (Type, error) {
		return Type{I64, n.Args[0].Shape}, need(n.Args[0].Rank() == 2, "takes a matrix")
	}}
}

// within checks that a layout stays inside x.
func within(l Layout, x *Node) error {
	if len(l.Strides) != len(l.Shape) || !Valid(x.DType) {
		return fmt.Errorf("strides %v for shape %v of %s", l.Strides, l.Shape, typeText(x.Type))
	}
	if low, high := l.Span(); l.Len() > 0 && (low < 0 || high >= x.Len()) {
		return fmt.Errorf("reaches elements %d to %d of %s", low, high, typeText(x.Type))
	}
	return nil
}

// indexedRows returns the type of the rows that index picks from table, or with an axis of 1 the columns.
func indexedRows(table, index *Node, axis int) (Type, error) {
	if table.Rank() != 2 || index.Rank() != 1 || !index.DType.IsInt() || axis != 0 && axis != 1 {
		return Type{}, fmt.Errorf("%s cannot index the rows of %s", typeText(index.Type), typeText(table.Type))
	}
	return Type{table.DType, Resized(table.Shape, axis, index.Shape[0])}, nil
}
