package graph

import "slices"

// This file holds what the batching rules have in common. A rule turns an operation on one sample into
// the same on all samples, whose values have a first dimension for them.

// batcher is what a batching rule is written against.
type batcher struct {
	*Builder
	size   int
	args   []*Node
	mapped []bool // the operands that differ among the samples; the others have no dimension for them
}

// A batchRule returns the elements of all samples' results, in order and in any shape. For a tuple it
// returns one whose elements are such.
type batchRule func(b batcher, n *Node) *Node

func (op Op) batchRule() batchRule {
	switch def := &table[op]; {
	case def.batch != nil:
		return def.batch
	case def.class == pointwise || def.identity:
		return batchAlike
	}
	return nil
}

// HasBatchRule reports whether [Builder.Batch] takes op.
func (op Op) HasBatchRule() bool { return op.batchRule() != nil }

// Batch appends n for so many samples at once. Of the operands, those that are mapped have a first
// dimension for the samples, and so has the result.
func (b *Builder) Batch(n *Node, size int, args []*Node, mapped []bool) *Node {
	with := batcher{b, size, args, mapped}
	switch {
	case size == 0 && (n.Op == GroupedMatMul || n.Op == GroupedOuter): // which take no empty counts
		return b.Const(Type{n.DType, with.lifted(n.Shape...)}, 0)
	case n.Op.IsProduct() && len(n.Amaxes()) > 0:
		return b.Refuse("VMap: a float8 product cannot be mapped", []Type{{n.DType, with.lifted(n.Shape...)}})[0]
	}
	batched := n.Op.batchRule()(with, n)
	if !Valid(n.DType) {
		return batched
	}
	return b.Reshape(batched, with.lifted(n.Shape...)...)
}

func (b batcher) lifted(shape ...int) []int { return slices.Concat([]int{b.size}, shape) }

// arg returns an operand with a dimension for the samples.
func (b batcher) arg(i int) *Node {
	if b.mapped[i] {
		return b.args[i]
	}
	return b.Broadcast(b.args[i], b.lifted(b.args[i].Shape...))
}

// folded returns an operand with the samples' first dimensions end to end.
func (b batcher) folded(i int) *Node { return b.merged(b.arg(i), 0) }

// merged joins x's dimension d with the next.
func (b *Builder) merged(x *Node, d int) *Node {
	return b.Reshape(x, slices.Concat(x.Shape[:d], []int{x.Shape[d] * x.Shape[d+1]}, x.Shape[d+2:])...)
}

// swapped exchanges x's first two dimensions.
func (b *Builder) swapped(x *Node) *Node { return b.View(x, RowMajor(x.Shape).Transpose(0, 1)) }

func (b batcher) all(operand func(i int) *Node) []*Node {
	args := make([]*Node, len(b.args))
	for i := range args {
		args[i] = operand(i)
	}
	return args
}

// layout returns how l walks each sample, where one has so many elements.
func (b batcher) layout(l Layout, pitch int) Layout {
	if b.size == 1 {
		pitch = 0
	}
	return Layout{b.lifted(l.Shape...), slices.Concat([]int{pitch}, l.Strides), l.Offset}
}

// batchAlike is the rule of an operation that takes any leading dimensions, and whose Axes count from the first.
func batchAlike(b batcher, n *Node) *Node { return b.likeBatched(n, b.all(b.arg)...) }

func (b batcher) likeBatched(n *Node, args ...*Node) *Node {
	attr := n.Attr
	attr.Axes <<= 1
	return b.Emit(Node{Op: n.Op, Type: Type{DType: n.DType}, Args: args, Attr: attr})
}

// batchRows is the rule of an operation that treats the rows of all its operands apart.
func batchRows(b batcher, n *Node) *Node { return b.Like(n, b.all(b.folded)...) }

// rowsAmongAll turns operand i, each sample's indices into its own rows, into indices into all samples' rows.
func (b batcher) rowsAmongAll(i, rows int) *Node {
	index := b.Cast(b.arg(i), I64)
	index = b.Apply(Max, b.Apply(Min, index, b.Size(index.Shape, max(rows-1, 0))), b.Const(index.Type, 0))
	return b.merged(b.Add(index, b.Mul(b.Indices(index.Shape, 0), b.Size(index.Shape, rows))), 0)
}
