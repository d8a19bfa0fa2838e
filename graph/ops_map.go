package graph

import "slices"

// This file defines maps. The function that is mapped is recorded once, for one sample: it is all that
// depends on the map's sample_index. A pass then applies each operation's batching rule.

func init() {
	// sample_index(iota [B]) is the number of the sample. Its Index tells one map from another.
	table[SampleIndex] = definition{
		name: "sample_index", arity: 1, takes: anIndex,
		infer: func(n *Node) (Type, error) {
			return Type{DType: I64}, need(n.Args[0].DType == I64 && n.Args[0].Rank() == 1, "takes the samples' numbers")
		},
		batch: func(b batcher, _ *Node) *Node { return b.args[0] },
	}

	// sample(x [B, ...], sample_index) is the sample's row of x.
	table[Sample] = definition{
		name: "sample", arity: 2, moves: true,
		infer: func(n *Node) (Type, error) {
			x := n.Args[0]
			if x.Rank() == 0 || n.Args[1].Op != SampleIndex {
				return Type{}, need(false, "takes rows and a sample's index")
			}
			return Type{x.DType, x.Shape[1:]}, nil
		},
		gradient: func(b *Builder, n, g *Node) []*Node {
			shape := n.Args[0].Shape
			return []*Node{b.Keep(b.Apply(Eq, b.Indices(shape, 0), b.Broadcast(n.Args[1], shape)), b.Broadcast(g, shape))}
		},
		batch: func(b batcher, _ *Node) *Node {
			if b.mapped[1] {
				return b.args[0]
			}
			return b.Apply(Sample, b.swapped(b.args[0]), b.args[1]) // of an inner map
		},
	}

	// stack(y, sample_index) is [B, ...], the y of each sample. Its Index is the number of maps around its own.
	table[Stack] = definition{
		name: "stack", arity: 2, takes: anIndex, moves: true,
		infer: func(n *Node) (Type, error) {
			y := n.Args[0]
			if n.Args[1].Op != SampleIndex || y.Rank() >= MaxRank {
				return Type{}, need(false, "takes a value with room for a dimension, and a sample's index")
			}
			return Type{y.DType, slices.Concat(n.Args[1].Args[0].Shape, y.Shape)}, nil
		},
	}
}
