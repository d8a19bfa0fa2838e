package graph

// This file defines values whose number of rows is known only on the device.
//
// counts [G] cuts the N rows of a value into consecutive groups. A ragged value stands for one group.
// Its type gives the bound N, its first counts[Index] rows are the real ones, and the others mean
// nothing. An operation that treats rows apart gives a ragged value when applied to one. Passes group
// such operations where they can, and lower all that is defined here.

func init() {
	// piece(x, counts) is the ragged group Index of x's rows.
	table[Piece] = definition{name: "piece", arity: 2, takes: anIndex, moves: true, infer: func(n *Node) (Type, error) {
		x, counts := n.Args[0], n.Args[1]
		return x.Type, need(x.Rank() > 0 && isCounts(counts) && n.Index >= 0 && n.Index < counts.Len(), "no such group")
	}}

	// trim(x) is the real rows of a ragged value whose group is known to be Index rows from Offset on.
	table[Trim] = definition{name: "trim", arity: 1, takes: anIndex | aLayout, moves: true, infer: func(n *Node) (Type, error) {
		x := n.Args[0]
		if x.Rank() == 0 || n.Offset < 0 || n.Index < 0 || n.Offset+n.Index > x.Shape[0] {
			return Type{}, need(false, "no such rows")
		}
		return Type{x.DType, Resized(x.Shape, 0, n.Index)}, nil
	}}

	// join(counts, pieces...) puts the real rows of ragged values back in their groups' places. The
	// pieces are in the order of their groups. All other rows are zeros.
	table[Join] = definition{name: "join", arity: 2, moves: true, variadic: true, infer: joined}

	// splice(counts, base, pieces...) is a join in which the other rows are those of base.
	table[Splice] = definition{name: "splice", arity: 3, moves: true, variadic: true, infer: joined}

	// nonzero(mask) is a vector with room for all of the mask's row-major positions. It begins with those
	// where the mask holds, in order. A selection is its piece, with their number as the only count.
	table[Nonzero] = definition{
		name: "nonzero", arity: 1,
		infer: func(n *Node) (Type, error) {
			return Type{I64, []int{n.Args[0].Len()}}, need(n.Args[0].DType == Bool, "takes booleans")
		},
		expand: func(b *Builder, n *Node) *Node {
			mask := b.Reshape(n.Args[0], n.Shape...)
			return b.Tally(n.Len(), b.RanksAmong(mask), b.Keep(mask, b.Indices(n.Shape, 0)))
		},
	}
}

func joined(n *Node) (Type, error) {
	if !isCounts(n.Args[0]) {
		return Type{}, need(false, "takes counts first")
	}
	return sameType(Valid, n.Args[1:])
}

// Pieces returns the ragged operands that n makes a plain value of, if it is a join, a splice or a trim.
func (n *Node) Pieces() []*Node {
	switch n.Op {
	case Trim:
		return n.Args
	case Join, Splice:
		return n.Args[table[n.Op].arity-1:]
	}
	return nil
}

// move_rows(x, from, to, lengths) has Index rows, which are zeros but for runs of x's: lengths[i] rows from
// row from[i] on stand at to[i]. No two runs overlap on either side, so the gradient moves back, with no sum.
func init() {
	table[MoveRows] = definition{
		name: "move_rows", arity: 4, takes: anIndex, moves: true,
		infer: func(n *Node) (Type, error) {
			x, from := n.Args[0], n.Args[1]
			if x.Rank() == 0 || n.Index < 0 || !isCounts(from) || !n.Args[2].Is(from.Type) || !n.Args[3].Is(from.Type) {
				return Type{}, need(false, "takes rows, and three vectors of i64")
			}
			return withRows(x.Type, n.Index), nil
		},
		gradient: func(b *Builder, n, g *Node) []*Node {
			back := Node{Op: MoveRows, Args: []*Node{g, n.Args[2], n.Args[1], n.Args[3]}, Attr: Attr{Index: n.Args[0].Shape[0]}}
			return []*Node{b.Emit(back), nil, nil, nil}
		},
		expand: moveRows,
	}
}

func moveRows(b *Builder, n *Node) *Node {
	x := n.Args[0]
	if x.Len() == 0 {
		return b.Const(n.Type, 0)
	}
	grid := []int{n.Index, n.Args[1].Len()}
	from, to, lengths := b.Along(n.Args[1], grid, 1), b.Along(n.Args[2], grid, 1), b.Along(n.Args[3], grid, 1)
	into := b.Sub(b.Indices(grid, 0), to)
	inRun := b.Apply(And, b.Apply(Le, b.ConstInt(into.Type, 0), into), b.Apply(Lt, into, lengths))
	source := b.Reshape(b.Reduce(ReduceMax, b.Apply(Where, inRun, b.Add(from, into), b.ConstInt(into.Type, -1)), Axis(1)), n.Index)
	rows := b.Apply(Gather, b.Reshape(x, x.Shape[0], x.Len()/x.Shape[0]), source)
	return b.Reshape(b.Keep(b.Along(b.Apply(Le, b.ConstInt(source.Type, 0), source), rows.Shape, 0), rows), n.Shape...)
}
