package graph

import (
	"fmt"
	"slices"
)

// This file defines matrix products.

func init() {
	table[MatMul] = definition{
		name: "matmul", arity: 2,
		infer: func(n *Node) (Type, error) {
			x, y, r := n.Args[0], n.Args[1], n.Args[0].Rank()
			if r < 2 || y.Rank() != r || !slices.Equal(x.Shape[:r-2], y.Shape[:r-2]) || x.Shape[r-1] != y.Shape[r-2] ||
				!x.DType.IsFloat() || x.DType != y.DType {
				return Type{}, noProduct(n)
			}
			return Type{x.DType, Resized(x.Shape, r-1, y.Shape[r-1])}, nil
		},
		gradient: func(b *Builder, n, g *Node) []*Node {
			return []*Node{b.Apply(MatMul, g, b.T(n.Args[1])), b.Apply(MatMul, b.T(n.Args[0]), g)}
		},
	}

	// In both grouped products a negative count is 0, and groups end with the rows. Rows past the
	// last group give zeros in grouped_matmul, and take no part in grouped_outer.
	table[GroupedMatMul] = definition{
		name: "grouped_matmul", arity: 3,
		infer: func(n *Node) (Type, error) {
			x, w := n.Args[0], n.Args[1]
			if !groupable(n) || w.Rank() != 3 || w.Shape[0] != n.Args[2].Len() || w.Shape[1] != x.Shape[1] {
				return Type{}, noProduct(n)
			}
			return Type{x.DType, []int{x.Shape[0], w.Shape[2]}}, nil
		},
		gradient: func(b *Builder, n, g *Node) []*Node {
			x, w, counts := n.Args[0], n.Args[1], n.Args[2]
			return []*Node{b.Apply(GroupedMatMul, g, b.T(w), counts), b.Apply(GroupedOuter, x, g, counts), nil}
		},
	}

	table[GroupedOuter] = definition{name: "grouped_outer", arity: 3, infer: func(n *Node) (Type, error) {
		x, y := n.Args[0], n.Args[1]
		if !groupable(n) || y.Rank() != 2 || y.Shape[0] != x.Shape[0] {
			return Type{}, noProduct(n)
		}
		return Type{x.DType, []int{n.Args[2].Len(), x.Shape[1], y.Shape[1]}}, nil
	}}
}

// groupable checks what the two grouped products have in common.
func groupable(n *Node) bool {
	x := n.Args[0]
	return x.Rank() == 2 && x.DType.IsFloat() && x.DType == n.Args[1].DType && isCounts(n.Args[2])
}

func isCounts(n *Node) bool { return n.DType == I64 && n.Rank() == 1 && n.Len() > 0 }

func noProduct(n *Node) error {
	return fmt.Errorf("no product of %s and %s", typeText(n.Args[0].Type), typeText(n.Args[1].Type))
}
