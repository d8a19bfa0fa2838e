package passes

import "github.com/gocompile/gocompile/graph"

// lowerPieces rewrites the ragged values that were not grouped as ordinary ones of their bound's size.
// Rows that are not real are zeroed on the way into and out of each operation, so that nothing
// computed on them reaches a gradient. Where a group's size is known, only its own rows are computed.
//
//	%2 = piece %x %counts index=1          %2 = where real, gather(%x, row + start), 0
//	%3 = exp %2                      →     %3 = where real, exp %2, 0
//	%4 = join %counts … %3 …               %4 = where row in group 1, gather(%3, row - start), …
func lowerPieces(g *graph.Graph) *graph.Graph {
	l := pieceLowering{owners: pieceOwners(g), trimmed: map[*graph.Node]*graph.Node{}}
	return graph.Rewrite(g, func(r *graph.Rewriter, old *graph.Node) *graph.Node {
		l.Rewriter = r
		switch {
		case old.Op == graph.Join:
			return l.join(old)
		case old.Op == graph.Trim:
			return l.trim(old.Args[0], old.Offset, old.Index)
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
		switch n.Op {
		case graph.Piece:
			owners[n.ID] = n
		case graph.Join, graph.Trim:
		default:
			for _, arg := range n.Args {
				if owners[arg.ID] != nil {
					owners[n.ID] = owners[arg.ID]
				}
			}
		}
	}
	return owners
}

// hasRows reports whether operand i of the ragged n has a row for each of n's. All do but a weight
// and its amax.
func hasRows(n *graph.Node, i int) bool {
	return n.Op != graph.MatMul && n.Op != graph.Float8MatMul || i == 0
}

type pieceLowering struct {
	*graph.Rewriter
	owners  []*graph.Node
	trimmed map[*graph.Node]*graph.Node
}

func (l pieceLowering) padded(old *graph.Node) *graph.Node {
	piece := l.owners[old.ID]
	counts, rows := l.New(piece.Args[1]), rowIndices(l.Rewriter, old)
	real := l.Apply(graph.Lt, rows, l.Broadcast(l.Narrow(counts, 0, piece.Index, 1), rows.Shape))
	if old == piece {
		start, _ := l.bounds(counts, piece.Index, rows.Shape)
		return keepRows(l.Rewriter, real, takeRows(l.Rewriter, l.New(old.Args[0]), l.Add(rows, start)))
	}
	args := l.Args(old)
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
	for _, piece := range old.Args[1:] {
		start, end := l.bounds(counts, l.owners[piece.ID].Index, rows.Shape)
		inside := l.Apply(graph.And, l.Apply(graph.Le, start, rows), l.Apply(graph.Lt, rows, end))
		joined = l.Apply(graph.Where, l.Along(inside, old.Shape, 0), takeRows(l.Rewriter, l.New(piece), l.Sub(rows, start)), joined)
	}
	return joined
}

// bounds returns where a group starts and ends, repeated over a shape.
func (l pieceLowering) bounds(counts *graph.Node, group int, shape []int) (start, end *graph.Node) {
	ends := l.GroupEnds(counts)
	return l.Broadcast(l.Narrow(l.Sub(ends, counts), 0, group, 1), shape), l.Broadcast(l.Narrow(ends, 0, group, 1), shape)
}

// trim computes the ragged value old on just the rows of its group.
func (l pieceLowering) trim(old *graph.Node, start, count int) *graph.Node {
	switch {
	case l.owners[old.ID] == nil:
		return l.Narrow(l.New(old), 0, 0, count)
	case old.Op == graph.Piece:
		return l.Narrow(l.New(old.Args[0]), 0, start, count)
	case l.trimmed[old] != nil:
		return l.trimmed[old]
	}
	args := l.Args(old)
	for i, arg := range old.Args {
		if hasRows(old, i) {
			args[i] = l.trim(arg, start, count)
		}
	}
	if old.Op == graph.View {
		l.trimmed[old] = l.View(args[0], old.Layout().Narrow(0, 0, count))
	} else {
		l.trimmed[old] = l.Like(old, args...)
	}
	return l.trimmed[old]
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
