package graph

import "slices"

// This file defines products in float8 with dynamic scales. Each factor is stretched so that its amax,
// the largest size among the elements that share a scale, becomes its format's largest value. Inputs
// and weights are E4M3, and gradients E5M2.

// The scalings of float8_matmul, which are its Index. In a grouped product no scale spans two groups.
const (
	Tensorwise = iota // one scale for each factor
	Rowwise           // one for each vector along the summed dimension, in each of the three products
)

// LeastAmax is the floor of every amax, which keeps the scale of zeros finite.
const LeastAmax = 1e-12

func init() {
	// float8_matmul(x, w) is matmul(x, w) of two matrices, and float8_matmul(x, w, counts) is
	// grouped_matmul. The result has x's dtype. If it is Tensorwise, a last operand may give the amax
	// of each matrix of w, as f32 of w's rank.
	table[Float8MatMul] = definition{
		name: "float8_matmul", arity: 2, takes: anIndex, narrow: true, variadic: true, infer: inferFloat8MatMul,
		expand: func(b *Builder, n *Node) *Node {
			p := newFloat8Product(b, n.Index, n.Args)
			x, saved := p.castActivations(p.x, E4M3)
			w := p.castWeight(p.w, p.amax, -2)
			args := []*Node{b.Cast(p.multiply(x, w), n.DType), saved.values, saved.amax, p.x, p.w}
			if p.counts != nil {
				args = append(args, p.counts)
			}
			if n.Index == Tensorwise {
				args = append(args, w.amax)
			}
			return b.Emit(Node{Op: Float8Attach, Args: args, Attr: n.Attr})
		},
	}

	// float8_attach(y, saved, its amax, the operands of a float8_matmul...) is y, the result of that
	// product. Its gradient reads x only as it was saved, in float8, and casts w anew.
	table[Float8Attach] = definition{
		name: "float8_attach", arity: 5, takes: anIndex, narrow: true, variadic: true,
		infer:  func(n *Node) (Type, error) { return n.Args[0].Type, need(IsFloat8(n.Args[1].DType), "saves no float8") },
		expand: func(_ *Builder, n *Node) *Node { return n.Args[0] },
		gradient: func(b *Builder, n, g *Node) []*Node {
			p, x := newFloat8Product(b, n.Index, n.Args[3:]), factor{n.Args[1], n.Args[2]}
			byRow, byColumn := p.castActivations(g, E5M2)
			dx := b.Cast(p.multiply(byRow, p.castWeight(p.w, p.amax, -1).t(b)), p.x.DType)
			if p.w.IsTransposed() { // give the gradient the weight's own layout
				return []*Node{3: dx, 4: b.T(b.Cast(p.outer(byColumn, x), p.w.DType))}
			}
			return []*Node{3: dx, 4: b.Cast(p.outer(x, byColumn), p.w.DType)}
		},
	}
}

func inferFloat8MatMul(n *Node) (Type, error) {
	p := newFloat8Product(nil, n.Index, n.Args)
	x, w, last := p.x, p.w, p.w.Rank()-1
	if x.Rank() != 2 || last != 1 && (p.counts == nil || !isCounts(p.counts) || p.counts.Len() != w.Shape[0]) ||
		x.Shape[1] != w.Shape[last-1] || Wide(x.DType) != F32 || Wide(w.DType) != F32 {
		return Type{}, noProduct(n)
	}
	fits := p.amax == nil || n.Index == Tensorwise && p.amax.Is(Type{F32, append(slices.Clone(w.Shape[:last-1]), 1, 1)})
	return Type{x.DType, []int{x.Shape[0], w.Shape[last]}}, need(fits, "the amax does not fit the weight")
}

// float8Product builds the parts of one float8_matmul, or of its gradient.
type float8Product struct {
	*Builder
	rowwise      bool
	x, w         *Node
	counts, amax *Node // either may be nil
}

func newFloat8Product(b *Builder, scaling int, args []*Node) float8Product {
	p, rest := float8Product{Builder: b, rowwise: scaling == Rowwise, x: args[0], w: args[1]}, args[2:]
	if p.w.Rank() == 3 && len(rest) > 0 {
		p.counts, rest = rest[0], rest[1:]
	}
	if len(rest) > 0 {
		p.amax = rest[0]
	}
	return p
}

// factor is an operand in float8.
type factor struct{ values, amax *Node }

func (f factor) t(b *Builder) factor { return factor{b.T(f.values), b.T(f.amax)} }

func (b *Builder) castBy(x, amax *Node, to DType) factor {
	return factor{ToFloat8(b, x, b.Broadcast(amax, x.Shape), to), amax}
}

func (b *Builder) sizes(x *Node) *Node { return b.Apply(Abs, b.Cast(x, F32)) }

func (b *Builder) largest(x *Node, axis int) *Node { return b.Reduce(ReduceMax, x, Axis(axis)) }

func (b *Builder) floored(amax *Node) *Node { return b.Apply(Max, amax, b.Const(amax.Type, LeastAmax)) }

// castWeight casts w for a product that sums over its dimension summed, -1 or -2. It keeps the order of
// w's elements in memory.
//
// The amax of a whole matrix is that of its rows' amax. The cast then cannot fuse with it, and so has
// the same kernel when the amax is given.
func (p float8Product) castWeight(w, amax *Node, summed int) factor {
	if f, ok := p.alreadyCast(w); ok && !p.rowwise {
		return f
	}
	switch rank := w.Rank(); {
	case w.IsTransposed():
		return p.castWeight(p.T(w), amax, -3-summed).t(p.Builder)
	case p.rowwise:
		amax = p.floored(p.largest(p.sizes(w), rank+summed))
	case amax == nil:
		amax = p.floored(p.largest(p.largest(p.sizes(w), rank-1), rank-2))
	}
	return p.castBy(w, amax, E4M3)
}

// castActivations casts x [M, W] twice: for [float8Product.multiply], which sums along its rows, and for
// [float8Product.outer], which sums along its columns. Tensorwise, the two share their values.
func (p float8Product) castActivations(x *Node, to DType) (byRow, byColumn factor) {
	sizes := p.sizes(x)
	rows := p.largest(sizes, 1) // this much can fuse with what computes x
	cast := func(amax *Node) factor { return p.castBy(x, amax, to) }
	switch {
	case p.counts == nil && p.rowwise:
		return cast(p.floored(rows)), cast(p.floored(p.largest(sizes, 0)))
	case p.counts == nil:
		whole := cast(p.floored(p.largest(rows, 0)))
		return whole, whole
	}

	// Rows past the last group may hold anything, so they must not scale their products, which are zero.
	groups := newRowGroups(p.Builder, p.counts, x.Shape[0])
	if p.rowwise {
		columns := p.floored(groups.columnAmax(x))
		return cast(p.floored(groups.keepGrouped(rows))), factor{cast(groups.byRow(columns)).values, columns}
	}
	each := p.floored(groups.largestWithin(rows, 1))
	byRow = cast(p.floored(groups.keepGrouped(groups.byRow(each))))
	return byRow, factor{byRow.values, each}
}

// multiply returns x·w in f32.
func (p float8Product) multiply(x, w factor) *Node {
	shape := Resized(w.values.Shape, w.values.Rank()-2, x.values.Shape[0])
	if p.counts == nil {
		return p.Apply(MatMul, x.values, w.values, p.Broadcast(x.amax, shape), p.Broadcast(w.amax, shape))
	}
	return p.Apply(GroupedMatMul, x.values, w.values, p.counts, p.Broadcast(x.amax, shape), p.Broadcast(w.amax, shape))
}

// outer returns xᵀ·y in f32, for each group if there are any.
func (p float8Product) outer(x, y factor) *Node {
	if p.counts == nil {
		return p.multiply(x.t(p.Builder), y)
	}
	shape := []int{p.counts.Len(), x.values.Shape[1], y.values.Shape[1]}
	return p.Apply(GroupedOuter, x.values, y.values, p.counts,
		p.Broadcast(p.T(x.amax), shape), p.Broadcast(y.amax, shape))
}
