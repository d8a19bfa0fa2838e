package passes

import (
	"cmp"

	"github.com/gocompile/gocompile/graph"
)

// lowerPieces rewrites the ragged values that were not grouped as ordinary ones of their bound's size.
// Rows that are not real are zeroed on the way into and out of each operation, so that nothing
// computed on them reaches a gradient. A product multiplies the real rows alone, as does any operation
// where a group's size is known.
//
//	%2 = piece %x %counts index=1          %2 = where real, gather(%x, row + start), 0
//	%3 = exp %2                      →     %3 = where real, exp %2, 0
//	%4 = join %counts … %3 …               %4 = where row in group 1, gather(%3, row - start), …
func lowerPieces(g *graph.Graph) *graph.Graph {
	l := pieceLowering{owners: pieceOwners(g), trimmed: map[*graph.Node]*graph.Node{}}
	return graph.Rewrite(g, func(r *graph.Rewriter, old *graph.Node) *graph.Node {
		l.Rewriter = r
		switch {
		case old.Op == graph.Join || old.Op == graph.Splice:
			return l.join(old)
		case old.Op == graph.Trim:
			own := func(piece *graph.Node) *graph.Node { return r.Narrow(r.New(piece.Args[0]), 0, old.Offset, old.Index) }
			return resizing{r, old.Index, own, l.trimmed}.of(old.Args[0], l.owners)
		case l.owners[old.ID] != nil:
			return l.padded(old)
		}
		return r.Copy(old)
	})
}

// pieceOwners returns, by ID, the piece that each ragged value was computed from.
func pieceOwners(g *graph.Graph) []*graph.Node {
	owners := make([]*graph.Node, len(g.Nodes))
	for _, n := range g.Nodes {
		if n.Op == graph.Piece {
			owners[n.ID] = n
		} else if n.Pieces() == nil {
			for _, arg := range n.Args {
				owners[n.ID] = cmp.Or(owners[arg.ID], owners[n.ID])
			}
		}
	}
	return owners
}

// hasRows reports whether operand i of n has a row for each of n's. All do but a weight and its amax, a
// table and a random key.
func hasRows(n *graph.Node, i int) bool {
	switch n.Op {
	case graph.MatMul, graph.Float8MatMul:
		return i == 0
	case graph.Gather, graph.Uniform:
		return i == 1
	}
	return true
}

type pieceLowering struct {
	*graph.Rewriter
	owners  []*graph.Node
	trimmed map[*graph.Node]*graph.Node
}

func (l pieceLowering) padded(old *graph.Node) *graph.Node {
	piece := l.owners[old.ID]
	counts, rows := l.New(piece.Args[1]), rowIndices(l.Rewriter, old)
	count := l.Narrow(counts, 0, piece.Index, 1)
	real := l.Apply(graph.Lt, rows, l.Broadcast(count, rows.Shape))
	if old == piece {
		return keepRows(l.Rewriter, real, l.shifted(l.New(old.Args[0]), graph.Add, counts, piece.Index))
	}
	args := l.Args(old)
	if old.Op == graph.MatMul && old.DType != graph.F64 {
		return l.Apply(graph.GroupedMatMul, args[0], l.Reshape(args[1], 1, args[1].Shape[0], args[1].Shape[1]), count)
	}
	for i, arg := range old.Args {
		if l.owners[arg.ID] == nil && hasRows(old, i) {
			args[i] = keepRows(l.Rewriter, real, args[i])
		}
	}
	return keepRows(l.Rewriter, real, l.Like(old, args...))
}

func (l pieceLowering) join(old *graph.Node) *graph.Node {
	counts, rows := l.New(old.Args[0]), rowIndices(l.Rewriter, old)
	joined := l.Const(old.Type, 0)
	if old.Op == graph.Splice {
		joined = l.New(old.Args[1])
	}
	for _, piece := range old.Pieces() {
		group := l.owners[piece.ID].Index
		start, end := l.bounds(counts, group, rows.Shape)
		inside := l.Apply(graph.And, l.Apply(graph.Le, start, rows), l.Apply(graph.Lt, rows, end))
		joined = l.Apply(graph.Where, l.Along(inside, old.Shape, 0), l.shifted(l.New(piece), graph.Sub, counts, group), joined)
	}
	return joined
}

// bounds returns where a group starts and ends, repeated over a shape.
func (l pieceLowering) bounds(counts *graph.Node, group int, shape []int) (start, end *graph.Node) {
	ends := l.GroupEnds(counts)
	return l.Broadcast(l.Narrow(l.Sub(ends, counts), 0, group, 1), shape), l.Broadcast(l.Narrow(ends, 0, group, 1), shape)
}

// shifted returns x's rows at each row's index plus or minus the start of a group.
func (l pieceLowering) shifted(x *graph.Node, by graph.Op, counts *graph.Node, group int) *graph.Node {
	if group == 0 {
		return x
	}
	start, _ := l.bounds(counts, group, x.Shape[:1])
	return takeRows(l.Rewriter, x, l.Apply(by, rowIndices(l.Rewriter, x), start))
}

// resizing computes ragged values anew with another number of rows.
type resizing struct {
	*graph.Rewriter
	rows  int
	piece func(old *graph.Node) *graph.Node // what takes a piece's place
	done  map[*graph.Node]*graph.Node
}

func (z resizing) of(old *graph.Node, owners []*graph.Node) *graph.Node {
	if owners[old.ID] == nil {
		return z.plain(z.New(old))
	}
	if z.done[old] == nil && old.Op == graph.Piece {
		z.done[old] = z.piece(old)
	} else if z.done[old] == nil {
		z.done[old] = z.like(old, func(arg *graph.Node) *graph.Node { return z.of(arg, owners) }, z.New)
	}
	return z.done[old]
}

// plain resizes an operand that is not ragged, and is in the new graph. What it has in new rows means nothing.
func (z resizing) plain(n *graph.Node) *graph.Node {
	switch {
	case z.rows <= n.Shape[0]:
		return z.Narrow(n, 0, 0, z.rows)
	case repeatsOneRow(n):
		return z.Broadcast(z.Narrow(n, 0, 0, 1), graph.Resized(n.Shape, 0, z.rows))
	case n.Op.IsPointwise() || n.Op == graph.Uniform:
		return z.like(n, z.plain, func(key *graph.Node) *graph.Node { return key })
	}
	return takeRows(z.Rewriter, n, z.Indices([]int{z.rows}, 0))
}

// like repeats n on what becomes of its operands with rows, and of the others.
func (z resizing) like(n *graph.Node, withRows, other func(*graph.Node) *graph.Node) *graph.Node {
	like, args := *n, make([]*graph.Node, len(n.Args))
	for i, arg := range n.Args {
		if hasRows(n, i) {
			args[i] = withRows(arg)
		} else {
			args[i] = other(arg)
		}
	}
	if like.Shape = graph.Resized(n.Shape, 0, z.rows); n.Op == graph.View || n.Op == graph.Update {
		like.Strides = n.Layout().Narrow(0, 0, z.rows).Strides
	}
	outer := z.Pos
	defer func() { z.Pos = outer }()
	z.Pos = n.Pos
	return z.Like(&like, args...)
}

func rowIndices(r *graph.Rewriter, x *graph.Node) *graph.Node { return r.Indices(x.Shape[:1], 0) }

// keepRows zeroes the rows of x where the vector real is false.
func keepRows(r *graph.Rewriter, real, x *graph.Node) *graph.Node {
	return r.Keep(r.Along(real, x.Shape, 0), x)
}

// takeRows returns the rows of x at the given indices, clamped.
func takeRows(r *graph.Rewriter, x, index *graph.Node) *graph.Node {
	table := r.Reshape(x, x.Shape[0], graph.Len(x.Shape[1:]))
	return r.Reshape(r.Apply(graph.Gather, table, index), graph.Resized(x.Shape, 0, index.Len())...)
}
