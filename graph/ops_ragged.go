package graph

// This file defines values whose number of rows is known only on the device.
//
// counts [G] cuts the N rows of a value into consecutive groups. A ragged value stands for one group.
// Its type gives the bound N, its first counts[Index] rows are the real ones, and the others mean
// nothing. An operation that treats rows apart gives a ragged value when applied to one. The pass that
// groups such operations lowers all three of these.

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
	// pieces are in the order of their groups, and only empty groups may be left out. Rows past the
	// last group are zeros.
	table[Join] = definition{name: "join", arity: 2, moves: true, variadic: true, infer: func(n *Node) (Type, error) {
		if !isCounts(n.Args[0]) {
			return Type{}, need(false, "takes counts first")
		}
		return sameType(Valid, n.Args[1:])
	}}
}
