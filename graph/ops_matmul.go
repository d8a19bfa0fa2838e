package graph

import (
	"fmt"
	"slices"
)

// This file defines matrix products.

func init() {
	table[MatMul] = definition{
		name: "matmul", arity: 2, takes: someFlags, class: multiplying, variadic: true,
		infer: func(n *Node) (Type, error) {
			x, y, r := n.Args[0], n.Args[1], n.Args[0].Rank()
			if r < 2 || y.Rank() != r || !slices.Equal(x.Shape[:r-2], y.Shape[:r-2]) || x.Shape[r-1] != y.Shape[r-2] {
				return Type{}, noProduct(n)
			}
			return productType(n, Resized(x.Shape, r-1, y.Shape[r-1]))
		},
		gradient: func(b *Builder, n, g *Node) []*Node {
			return []*Node{b.Apply(MatMul, g, b.T(n.Args[1])), b.Apply(MatMul, b.T(n.Args[0]), g)}
		},
		batch: batchMatMul,
	}

	// In both grouped products a negative count is 0, and groups end with the rows. Rows past the
	// last group give zeros in grouped_matmul, and take no part in grouped_outer.
	table[GroupedMatMul] = definition{
		name: "grouped_matmul", arity: 3, class: multiplying, variadic: true,
		infer: func(n *Node) (Type, error) {
			x, w := n.Args[0], n.Args[1]
			if !groupable(n) || w.Rank() != 3 || w.Shape[0] != n.Args[2].Len() || w.Shape[1] != x.Shape[1] {
				return Type{}, noProduct(n)
			}
			return productType(n, []int{x.Shape[0], w.Shape[2]})
		},
		gradient: func(b *Builder, n, g *Node) []*Node {
			x, w, counts := n.Args[0], n.Args[1], n.Args[2]
			return []*Node{b.Apply(GroupedMatMul, g, b.T(w), counts), b.Apply(GroupedOuter, x, g, counts), nil}
		},
		batch: func(b batcher, n *Node) *Node {
			counts, w := b.groupsWithRest(n), b.arg(1)
			w = b.Concat(1, w, b.Const(Type{w.DType, Resized(w.Shape, 1, 1)}, 0))
			y := b.Reshape(b.Apply(GroupedMatMul, b.folded(0), b.merged(w, 0), b.merged(counts, 0)), b.lifted(n.Shape...)...)
			rest := b.Broadcast(b.Reshape(b.Narrow(counts, 1, counts.Shape[1]-1, 1), b.size, 1, 1), y.Shape)
			return b.Keep(b.Apply(Lt, b.Add(b.Indices(y.Shape, 1), rest), b.Size(y.Shape, n.Shape[0])), y)
		},
	}

	table[GroupedOuter] = definition{name: "grouped_outer", arity: 3, class: multiplying, variadic: true, infer: func(n *Node) (Type, error) {
		x, y := n.Args[0], n.Args[1]
		if !groupable(n) || y.Rank() != 2 || y.Shape[0] != x.Shape[0] {
			return Type{}, noProduct(n)
		}
		return productType(n, []int{n.Args[2].Len(), x.Shape[1], y.Shape[1]})
	}}
	table[GroupedOuter].gradient = func(b *Builder, n, g *Node) []*Node {
		x, y, counts := n.Args[0], n.Args[1], n.Args[2]
		return []*Node{b.Apply(GroupedMatMul, y, b.T(g), counts), b.Apply(GroupedMatMul, x, g, counts), nil}
	}
	table[GroupedOuter].batch = func(b batcher, n *Node) *Node {
		all := b.Apply(GroupedOuter, b.folded(0), b.folded(1), b.merged(b.groupsWithRest(n), 0))
		return b.Narrow(b.Reshape(all, b.lifted(Resized(n.Shape, 0, n.Shape[0]+1)...)...), 1, 0, n.Shape[0])
	}
}

// batchMatMul makes one product of all samples' rows, or of their columns, if they share the other matrix.
func batchMatMul(b batcher, n *Node) *Node {
	switch {
	case n.Rank() > 2:
	case !b.mapped[1]:
		return b.Apply(MatMul, b.folded(0), b.args[1])
	case !b.mapped[0]:
		columns := b.Apply(MatMul, b.merged(b.T(b.args[1]), 0), b.T(b.args[0]))
		return b.T(b.Reshape(columns, b.size, n.Shape[1], n.Shape[0]))
	}
	return batchAlike(b, n)
}

// groupsWithRest returns the counts [B, G+1] of a grouped product for all samples. The last group of each
// has the rows that it leaves over, so that the next one's start at its own rows.
func (b batcher) groupsWithRest(n *Node) *Node {
	counts, rows := b.arg(2), n.Args[0].Shape[0]
	ends := b.Apply(CumSum, b.Apply(Max, counts, b.Const(counts.Type, 0)))
	ends = b.Apply(Min, ends, b.Size(ends.Shape, rows))
	one := []int{b.size, 1}
	return b.Sub(b.Concat(1, ends, b.Size(one, rows)), b.Concat(1, b.Const(Type{I64, one}, 0), ends))
}

// groupable checks what the two grouped products have in common.
func groupable(n *Node) bool { return n.Args[0].Rank() == 2 && isCounts(n.Args[2]) }

// Amaxes returns the further operands of a scaled product, and none for a plain one.
//
// A scaled product has factors of float8, in any two formats, an f32 result and no gradient. Each sum is
// multiplied by amax/Max of either factor. The two amaxes are f32 with the result's shape, before which
// those of a grouped_matmul have a dimension for the groups.
func (n *Node) Amaxes() []*Node { return n.Args[table[n.Op].arity:] }

// productType checks the dtypes and the amaxes of a product whose result has the given shape.
func productType(n *Node, shape []int) (Type, error) {
	x, y, amaxes := n.Args[0].DType, n.Args[1].DType, n.Amaxes()
	if len(amaxes) == 0 && x.IsFloat() && x == y {
		if n.Flags == Unrounded {
			x = Wide(x)
		}
		return Type{x, shape}, nil
	}
	if len(amaxes) != 2 || !IsFloat8(x) || !IsFloat8(y) {
		return Type{}, noProduct(n)
	}
	want := Type{F32, shape}
	if n.Op == GroupedMatMul {
		want.Shape = append([]int{n.Args[2].Len()}, shape...)
	}
	return Type{F32, shape}, need(amaxes[0].Is(want) && amaxes[1].Is(want), "an amax does not fit the result")
}

func isCounts(n *Node) bool { return n.DType == I64 && n.Rank() == 1 && n.Len() > 0 }

func noProduct(n *Node) error {
	return fmt.Errorf("no product of %s and %s", typeText(n.Args[0].Type), typeText(n.Args[1].Type))
}

// SumOfProducts spells matmul as a sum, which a loop kernel computes with no product stored.
func (b *Builder) SumOfProducts(x, y *Node) *Node {
	rank := x.Rank()
	batch, m, k, n := Len(x.Shape[:rank-2]), x.Shape[rank-2], x.Shape[rank-1], y.Shape[rank-1]
	terms := []int{batch, m, k, n}
	left := b.Broadcast(b.Reshape(x, batch, m, k, 1), terms)
	right := b.Broadcast(b.Reshape(y, batch, 1, k, n), terms)
	return b.Reshape(b.Reduce(Sum, b.Mul(left, right), Axis(2)), Resized(x.Shape, rank-1, n)...)
}
