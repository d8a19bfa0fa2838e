package graph

import "slices"

// This file defines the operations that all ranks perform together. Each takes any number of parts,
// of any dtypes, and gives a tuple with a result for each: one collective carries a whole block's
// weights, and none of them is copied into a bucket first. Among is the ranks that it joins,
// and Text names it in errors. Every rank must
// run the same collectives in the same order, so none is merged with another, or dropped for want of
// a use. The exception is one that a backward pass would only repeat: see [Flags].

// Flags are the options of a collective, an unshard, a gradient, a call or a matmul.
type Flags uint8

// The flags. The first three say whether a backward pass repeats a collective that has a recompute tag.
const (
	RegatherIfNeeded Flags = 1 << iota >> 1 // if it reads a result
	RegatherAlways
	RegatherNever  // to read one is an error
	ToHost         // a GPU keeps a reduction's results, or an unshard's gradients, in host memory
	OnRoot         // this rank is the one whose parts are broadcast
	Routing        // it takes rows to their experts or back, so the ranks' graphs break alike around it
	Differentiable // gradients flow through the results of a gradient or a call
	Unrounded      // a matmul of halves gives its sums in f32; only a pass that follows differentiation makes such
)

// flagNames spells each flag, from the lowest bit on.
var flagNames = []string{"regather", "never_regather", "to_host", "on_root", "routing", "differentiable", "unrounded"}

func init() {
	// all_gather joins the parts of Index ranks along their first dimension, in the order of the ranks.
	table[AllGather] = collective("all_gather", Valid,
		func(n *Node, part Type) Type { return withRows(part, part.Shape[0]*n.Index) },
		func(b *Builder, n *Node, gs []*Node) []*Node {
			return b.Collective(ReduceScatter, Attr{Index: n.Index, Among: n.Among, Text: n.Text}, gs...)
		})

	// reduce_scatter sums the parts of Index ranks, and gives each rank its equal share of the rows.
	table[ReduceScatter] = collective("reduce_scatter", numbers,
		func(n *Node, part Type) Type { return withRows(part, part.Shape[0]/n.Index) },
		func(b *Builder, n *Node, gs []*Node) []*Node {
			return b.Collective(AllGather, Attr{Index: n.Index, Among: n.Among, Text: n.Text}, gs...)
		})

	unchanged := func(_ *Node, part Type) Type { return part }

	// all_reduce gives every rank the sum of all ranks' parts, and all_max their maximum, which is NaN
	// if any is. The latter passes no gradient.
	table[AllReduce] = collective("all_reduce", numbers, unchanged,
		func(b *Builder, n *Node, gs []*Node) []*Node {
			return b.Collective(AllReduce, Attr{Among: n.Among, Text: n.Text}, gs...)
		})
	table[AllMax] = collective("all_max", numbers, unchanged, nil)

	// broadcast gives the parts of the rank at Index in the group.
	table[Broadcast] = collective("broadcast", Valid, unchanged, func(b *Builder, n *Node, gs []*Node) []*Node {
		sums := b.Collective(AllReduce, Attr{Among: n.Among, Text: n.Text}, gs...)
		for i, sum := range sums {
			if n.Flags != OnRoot {
				sums[i] = b.Const(sum.Type, 0)
			}
		}
		return sums
	})

	// all_to_all cuts each part's rows into equal shares for Index ranks, and joins those that the ranks have
	// cut for this one. No size depends on a value, so how much of a share is used goes along as another part.
	table[AllToAll] = collective("all_to_all", Valid, unchanged, func(b *Builder, n *Node, gs []*Node) []*Node {
		return b.Collective(AllToAll, Attr{Index: n.Index, Among: n.Among, Text: n.Text, Flags: n.Flags & Routing}, gs...)
	})
	table[AllGather].moves, table[Broadcast].moves, table[AllToAll].moves = true, true, true

	// unshard(wholes..., shards...) is a tuple of the wholes, whose gradients are summed over the ranks
	// and flow to the shards. So a weight may be gathered in any form, and its gradient is still reduced
	// in its own dtype. Each shard is this rank's rows among Index ranks, as [ShardRows] cuts them, or
	// with an Index of 0 a replica.
	table[Unshard] = definition{
		name: "unshard", arity: 2, takes: anIndex | aText | someFlags | someRanks, narrow: true, variadic: true,
		infer: func(n *Node) (Type, error) {
			wholes, shards := n.unsharded()
			return Type{}, need(slices.EqualFunc(wholes, shards, func(whole, shard *Node) bool {
				if n.Index == 0 || whole.Rank() == 0 || shard.Rank() == 0 {
					return n.Index == 0 && whole.Is(shard.Type)
				}
				return shard.Is(withRows(whole.Type, shard.Shape[0])) && shard.Shape[0] <= ChunkRows(whole.Shape[0], n.Index)
			}), "takes whole weights, and then a shard of each")
		},
		results:   func(n *Node) []Type { return typesOf(n.Args[:len(n.Args)/2]) },
		gradients: reduceToShards,
	}

	// vote(rank [] i64) is where the ranks agree that all their checks have held. A pass lowers it.
	table[Vote] = definition{name: "vote", arity: 1, effect: true, infer: func(n *Node) (Type, error) {
		return Type{}, need(n.Args[0].Is(Type{DType: I64}), "takes one i64")
	}}
}

// collective defines an operation from the type that it gives one part, and from its gradient rule for
// the parts that are floats.
func collective(name string, accepts domain, result func(n *Node, part Type) Type, gradients tupleRule) definition {
	def := definition{
		name: name, arity: 1, class: communicating, takes: anIndex | aText | someFlags | someRanks, variadic: true, effect: true, narrow: true,
		infer: func(n *Node) (Type, error) {
			for _, part := range n.Args {
				switch {
				case !accepts(part.DType):
					return Type{}, need(false, "not defined on "+part.DType.String())
				case n.Op != AllGather && n.Op != ReduceScatter && n.Op != AllToAll:
				case part.Rank() == 0 || n.Index < 1:
					return Type{}, need(false, "takes tensors that have rows")
				case n.Op != AllGather && part.Shape[0]%n.Index != 0:
					return Type{}, need(false, "the ranks cannot have equal shares of the rows of "+typeText(part.Type))
				}
			}
			return Type{}, nil
		},
		results: func(n *Node) []Type {
			types := typesOf(n.Args)
			for i, part := range types {
				types[i] = result(n, part)
			}
			return types
		},
	}
	if gradients != nil {
		def.gradients = func(b *Builder, n *Node, gs []*Node) []*Node {
			found := gradients(b, n, slices.DeleteFunc(slices.Clone(gs), func(g *Node) bool { return g == nil }))
			grads := make([]*Node, len(gs))
			for i, g := range gs {
				if g != nil {
					grads[i], found = found[0], found[1:]
				}
			}
			return grads
		}
	}
	return def
}

func (n *Node) unsharded() (wholes, shards []*Node) {
	return n.Args[:len(n.Args)/2], n.Args[len(n.Args)/2:]
}

func reduceToShards(b *Builder, n *Node, gs []*Node) []*Node {
	wholes, shards := n.unsharded()
	none := make([]*Node, len(wholes))
	if n.Index == 0 {
		return append(none, b.Collective(AllReduce, n.Attr, gs...)...)
	}
	for i, g := range gs {
		if missing := ChunkRows(g.Shape[0], n.Index)*n.Index - g.Shape[0]; missing > 0 {
			gs[i] = b.Concat(0, g, b.Const(withRows(g.Type, missing), 0))
		}
	}
	sums := gs
	if n.Among.Size != 1 || n.Flags == ToHost {
		sums = b.Collective(ReduceScatter, n.Attr, gs...)
	}
	for i, shard := range shards {
		sums[i] = b.Narrow(sums[i], 0, 0, shard.Shape[0])
	}
	return append(none, sums...)
}

// Collective appends a collective, and returns its results.
func (b *Builder) Collective(op Op, attr Attr, parts ...*Node) []*Node {
	tuple := b.Emit(Node{Op: op, Args: slices.Clone(parts), Attr: attr})
	results := make([]*Node, len(parts))
	for i := range results {
		results[i] = b.Result(tuple, i)
	}
	return results
}

func withRows(t Type, rows int) Type { return Type{t.DType, Resized(t.Shape, 0, rows)} }
