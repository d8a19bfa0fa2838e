package graph

import (
	"cmp"
	"fmt"
	"slices"
)

// Builder appends nodes to a graph. Gradient rules, decompositions and passes are written against it.
// An ill-typed node is a fault of the compiler, and panics.
type Builder struct {
	Graph    Graph
	Pos      *Pos // given to new nodes
	Region   int  // given to new nodes
	Backward bool // given to new nodes

	spare []Node
}

// Emit infers the type of n and appends a copy of it.
func (b *Builder) Emit(n Node) *Node {
	if len(b.spare) == 0 {
		b.spare = make([]Node, min(max(8, len(b.Graph.Nodes)), 256))
	}
	node := &b.spare[0]
	b.spare = b.spare[1:]
	*node = n
	node.ID, node.Pos, node.Region, node.Backward = len(b.Graph.Nodes), b.Pos, b.Region, b.Backward
	if err := node.Infer(); err != nil {
		panic(fmt.Sprintf("gocompile: internal error: %s: %v", n.Op, err))
	}
	b.Graph.Nodes = append(b.Graph.Nodes, node)
	return node
}

// Apply appends an operation that takes nothing but operands.
func (b *Builder) Apply(op Op, args ...*Node) *Node { return b.Emit(Node{Op: op, Args: args}) }

// Like appends n's operation, applied to other operands.
func (b *Builder) Like(n *Node, args ...*Node) *Node {
	if n.Op == View {
		return b.View(args[0], n.Layout())
	}
	return b.Emit(Node{Op: n.Op, Type: n.Type, Args: args, Attr: n.Attr})
}

// Expand appends the decomposition of the composite n, whose operands are in b's graph.
func (b *Builder) Expand(n *Node) *Node { return table[n.Op].expand(b, n) }

// Unfuse appends n, whose operands are in b's graph, as simpler operations with the same value and gradient.
// It returns the result or a tuple's elements, or nil if there is no such way.
func (b *Builder) Unfuse(n *Node) []*Node {
	switch def := &table[n.Op]; {
	case def.unfused != nil:
		return def.unfused(b, n)
	case def.expand != nil && n.Op != Float8Attach:
		return []*Node{def.expand(b, n)}
	}
	return nil
}

// Refuse makes the graph fail with a message when it runs. It returns zeros of some types, to go on with.
func (b *Builder) Refuse(message string, types []Type) []*Node {
	b.Emit(Node{Op: Check, Args: []*Node{b.Const(Type{DType: Bool}, 0), b.Const(Type{DType: I64}, 0)}, Attr: Attr{Text: message}})
	zeros := make([]*Node, len(types))
	for i, t := range types {
		zeros[i] = b.Const(t, 0)
	}
	return zeros
}

// Input appends the graph's i-th input.
func (b *Builder) Input(i int, t Type) *Node {
	return b.Emit(Node{Op: Input, Type: t, Attr: Attr{Index: i}})
}

// Const returns a value of type t that is v everywhere.
func (b *Builder) Const(t Type, v float64) *Node {
	return b.Emit(Node{Op: Const, Type: t, Attr: Attr{Value: FloatBits(t.DType, v)}})
}

// ConstInt is Const for an integer, which it keeps exact.
func (b *Builder) ConstInt(t Type, v int64) *Node {
	return b.Emit(Node{Op: Const, Type: t, Attr: Attr{Value: IntBits(t.DType, v)}})
}

// Indices returns a value of the given shape that holds each position's index along one axis.
func (b *Builder) Indices(shape []int, axis int) *Node {
	line := b.Emit(Node{Op: Iota, Type: Type{I64, shape[axis : axis+1]}})
	return b.Along(line, shape, axis)
}

// Along repeats the vector x over a shape in which it runs along one axis.
func (b *Builder) Along(x *Node, shape []int, axis int) *Node {
	strides := make([]int, len(shape))
	if shape[axis] != 1 {
		strides[axis] = 1
	}
	return b.View(x, Layout{Shape: shape, Strides: strides})
}

// Cast converts x to a dtype.
func (b *Builder) Cast(x *Node, to DType) *Node {
	if x.DType == to {
		return x
	}
	return b.Emit(Node{Op: Cast, Type: Type{DType: to}, Args: []*Node{x}})
}

// Add returns x + y.
func (b *Builder) Add(x, y *Node) *Node { return b.Apply(Add, x, y) }

// Sub returns x - y.
func (b *Builder) Sub(x, y *Node) *Node { return b.Apply(Sub, x, y) }

// Mul returns x * y.
func (b *Builder) Mul(x, y *Node) *Node { return b.Apply(Mul, x, y) }

// Div returns x / y.
func (b *Builder) Div(x, y *Node) *Node { return b.Apply(Div, x, y) }

// Scale returns x * v.
func (b *Builder) Scale(x *Node, v float64) *Node { return b.Mul(x, b.Const(x.Type, v)) }

// OneMinus returns 1 - x.
func (b *Builder) OneMinus(x *Node) *Node { return b.Sub(b.Const(x.Type, 1), x) }

// Not negates a boolean.
func (b *Builder) Not(x *Node) *Node { return b.Apply(Xor, x, b.Const(x.Type, 1)) }

// Keep returns x where cond holds, and zero elsewhere whatever x is there.
func (b *Builder) Keep(cond, x *Node) *Node { return b.Apply(Where, cond, x, b.Const(x.Type, 0)) }

// Drop returns zero where cond holds, and x elsewhere.
func (b *Builder) Drop(cond, x *Node) *Node { return b.Apply(Where, cond, b.Const(x.Type, 0), x) }

// Reduce folds x over axes, which stay with size 1.
func (b *Builder) Reduce(op Op, x *Node, axes Axes) *Node {
	if axes == 0 {
		return x
	}
	return b.Emit(Node{Op: op, Args: []*Node{x}, Attr: Attr{Axes: axes}})
}

// View reads x through a layout. It composes views where it can, and omits one that does nothing.
func (b *Builder) View(x *Node, l Layout) *Node {
	for x.Op == View {
		through, ok := l.Through(x.Layout())
		if !ok || through.MayOverlap() {
			break
		}
		x, l = x.Args[0], through
	}
	switch {
	case slices.Equal(l.Shape, x.Shape) && l.Covers(x.Len()):
		return x
	case x.Op == Const || x.Op == Scalar:
		return b.Emit(Node{Op: x.Op, Type: Type{x.DType, l.Shape}, Attr: x.Attr})
	}
	return b.Emit(Node{Op: View, Type: Type{Shape: l.Shape}, Args: []*Node{x}, Attr: Attr{Strides: l.Strides, Offset: l.Offset}})
}

// Reshape gives x's elements another shape.
func (b *Builder) Reshape(x *Node, shape ...int) *Node { return b.View(x, RowMajor(shape)) }

// Broadcast repeats x over a shape.
func (b *Builder) Broadcast(x *Node, shape []int) *Node {
	return b.View(x, RowMajor(x.Shape).Expand(shape))
}

// Narrow returns the part of x whose index along axis is in [start, start+length).
func (b *Builder) Narrow(x *Node, axis, start, length int) *Node {
	return b.View(x, RowMajor(x.Shape).Narrow(axis, start, length))
}

// Permute reorders x's dimensions.
func (b *Builder) Permute(x *Node, order ...int) *Node {
	return b.View(x, RowMajor(x.Shape).Permute(order))
}

// T exchanges x's last two dimensions.
func (b *Builder) T(x *Node) *Node {
	return b.View(x, RowMajor(x.Shape).Transpose(x.Rank()-2, x.Rank()-1))
}

// Update returns base with x written through a layout of x's shape.
func (b *Builder) Update(base, x *Node, l Layout) *Node {
	return b.Emit(Node{Op: Update, Args: []*Node{base, x}, Attr: Attr{Strides: l.Strides, Offset: l.Offset}})
}

// Concat joins parts along an axis.
func (b *Builder) Concat(axis int, parts ...*Node) *Node {
	if len(parts) == 1 {
		return parts[0]
	}
	return b.Emit(Node{Op: Concat, Args: parts, Attr: Attr{Index: axis}})
}

// Result returns element i of a tuple.
func (b *Builder) Result(tuple *Node, i int) *Node {
	return b.Emit(Node{Op: Result, Args: []*Node{tuple}, Attr: Attr{Index: i}})
}

// Inline appends the live nodes of g, with args for its inputs, and returns its outputs.
func (b *Builder) Inline(g *Graph, args []*Node) []*Node {
	pos, region := b.Pos, b.Region
	copies := make([]*Node, len(g.Nodes))
	for _, n := range g.LiveNodes() {
		b.Pos, b.Region = cmp.Or(n.Pos, pos), cmp.Or(n.Region, region)
		if n.Op == Input {
			copies[n.ID] = b.Reshape(args[n.Index], n.Shape...)
		} else {
			copies[n.ID] = b.Like(n, pick(copies, n.Args)...)
		}
	}
	b.Pos, b.Region = pos, region
	return pick(copies, g.Outputs)
}

// pick looks each node up by its ID.
func pick(byID, nodes []*Node) []*Node {
	picked := make([]*Node, len(nodes))
	for i, n := range nodes {
		picked[i] = byID[n.ID]
	}
	return picked
}
