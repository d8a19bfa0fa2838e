package graph

import (
	"cmp"
	"slices"
)

// This file defines reductions, and the normalisations that are built on them.

func init() {
	table[Sum] = reduction("sum", numbers, func(b *Builder, n, g *Node) []*Node { return []*Node{b.Broadcast(g, n.Args[0].Shape)} })
	table[ReduceMax] = reduction("reduce_max", Valid, amongExtremes)
	table[ReduceMin] = reduction("reduce_min", Valid, amongExtremes)

	table[CumSum] = definition{
		name: "cumsum", arity: 1, batch: batchRows,
		infer: func(n *Node) (Type, error) {
			return n.Args[0].Type, need(n.Args[0].Rank() == 2 && numbers(n.Args[0].DType), "takes a matrix of numbers")
		},
		gradient: func(b *Builder, n, g *Node) []*Node {
			reversed := RowMajor(n.Shape).Flip(Axis(1))
			return []*Node{b.View(b.Apply(CumSum, b.View(g, reversed)), reversed)}
		},
	}

	// softmax(x) and log_softmax(x) normalise over Axes.
	table[Softmax] = definition{
		name: "softmax", arity: 1, takes: someAxes, infer: normalisation, batch: batchAlike,
		gradient: func(b *Builder, y, g *Node) []*Node {
			return []*Node{b.Mul(y, b.Sub(g, b.across(Sum, b.Mul(g, y), y.Axes)))}
		},
		expand: func(b *Builder, n *Node) *Node {
			e := b.Apply(Exp, b.belowMax(n.Args[0], n.Axes))
			return b.Div(e, b.across(Sum, e, n.Axes))
		},
	}
	table[LogSoftmax] = definition{
		name: "log_softmax", arity: 1, takes: someAxes, infer: normalisation, batch: batchAlike,
		gradient: func(b *Builder, y, g *Node) []*Node {
			return []*Node{b.Sub(g, b.Mul(b.Apply(Exp, y), b.across(Sum, g, y.Axes)))}
		},
		expand: func(b *Builder, n *Node) *Node {
			x := b.belowMax(n.Args[0], n.Axes)
			total := b.Reduce(Sum, b.Apply(Exp, x), n.Axes)
			return b.Sub(x, b.Broadcast(b.Apply(Log, total), n.Shape))
		},
	}

	// rms_norm(x, eps []) is x / sqrt(mean(x²) + eps), over Axes.
	table[RMSNorm] = definition{
		name: "rms_norm", arity: 2, takes: someAxes, cheap: true,
		infer: func(n *Node) (Type, error) {
			if !n.Args[1].Is(Type{DType: n.Args[0].DType}) {
				return Type{}, need(false, "takes one epsilon, of its operand's dtype")
			}
			return normalisation(n)
		},
		gradient: func(b *Builder, n, g *Node) []*Node {
			scale := inverseRMS(b, n)
			y := b.Mul(n.Args[0], scale)
			along := b.Broadcast(b.mean(b.Mul(g, y), n.Axes), n.Shape)
			return []*Node{b.Mul(b.Sub(g, b.Mul(y, along)), scale), nil}
		},
		expand: func(b *Builder, n *Node) *Node { return b.Mul(n.Args[0], inverseRMS(b, n)) },
		batch:  func(b batcher, n *Node) *Node { return b.likeBatched(n, b.args...) },
	}
}

// reduction defines a fold over Axes. Over no elements it gives the fold's identity.
func reduction(name string, accepts domain, gradient func(b *Builder, n, g *Node) []*Node) definition {
	return definition{name: name, arity: 1, class: reducing, takes: someAxes, gradient: gradient, batch: batchAlike, infer: func(n *Node) (Type, error) {
		t, err := overAxes(accepts, n)
		t.Shape = slices.Clone(t.Shape)
		for d := range t.Shape {
			if n.Axes.Has(d) {
				t.Shape[d] = 1
			}
		}
		return t, err
	}}
}

// normalisation is the shape rule of an operation that rescales its first operand over Axes.
func normalisation(n *Node) (Type, error) { return overAxes(floats, n) }

func overAxes(accepts domain, n *Node) (Type, error) {
	t, err := sameType(accepts, n.Args[:1])
	return t, cmp.Or(err, need(n.Axes&^AllAxes(t.Rank()) == 0, "an axis is out of range"))
}

// amongExtremes shares the gradient equally among the elements that attain a maximum or minimum.
func amongExtremes(b *Builder, n, g *Node) []*Node {
	x := n.Args[0]
	attains := b.Cast(b.Apply(Eq, x, b.Broadcast(n, x.Shape)), x.DType)
	return []*Node{b.Mul(attains, b.Broadcast(b.Div(g, b.Reduce(Sum, attains, n.Axes)), x.Shape))}
}

func inverseRMS(b *Builder, n *Node) *Node {
	x := n.Args[0]
	mean := b.mean(b.Mul(x, x), n.Axes)
	root := b.Apply(Sqrt, b.Add(mean, b.Broadcast(n.Args[1], mean.Shape)))
	return b.Broadcast(b.Div(b.Const(root.Type, 1), root), x.Shape)
}

// across folds x over axes, and repeats the result over x's shape.
func (b *Builder) across(op Op, x *Node, axes Axes) *Node {
	return b.Broadcast(b.Reduce(op, x, axes), x.Shape)
}

// belowMax shifts x so that its maximum over axes is 0.
func (b *Builder) belowMax(x *Node, axes Axes) *Node { return b.Sub(x, b.across(ReduceMax, x, axes)) }

// mean averages x over axes.
func (b *Builder) mean(x *Node, axes Axes) *Node {
	sum := b.Reduce(Sum, x, axes)
	return b.Div(sum, b.Cast(b.Size(sum.Shape, x.Len()/max(sum.Len(), 1)), x.DType))
}

// Size returns an i64 that is n everywhere. Unlike a constant it reaches a kernel as an argument, so
// it is the way to use a size as a value.
func (b *Builder) Size(shape []int, n int) *Node {
	line := b.Emit(Node{Op: Iota, Type: Type{I64, []int{n + 1}}})
	return b.View(line, Layout{Shape: shape, Strides: make([]int, len(shape)), Offset: n})
}
