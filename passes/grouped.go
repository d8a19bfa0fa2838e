package passes

import (
	"slices"

	"github.com/gocompile/gocompile/graph"
)

// groupPieces turns a loop that does the same to every piece of a split, and joins the results, into
// operations on all the rows at once. A product by a weight of each piece's own becomes a grouped
// product, and any other operand of its own, such as a bias, is looked up by row.
//
//	%p0 = piece %x %counts index=0
//	%y0 = silu(matmul %p0 %w0)                %w = stack %w0 %w1, or the tensor they are slices of
//	%p1 = piece %x %counts index=1      →     %y = silu(grouped_matmul %x %w %counts)
//	%y1 = silu(matmul %p1 %w1)
//	%y = join %counts %y0 %y1
func groupPieces(g *graph.Graph) *graph.Graph {
	owners := pieceOwners(g)
	return rewrite(g, rule{"(join)", func(m *match) *graph.Node {
		l := newLifting(m.Rewriter, owners, m.old)
		joined := l.lift(m.old.Args[1:])
		if joined.Op == graph.GroupedMatMul || joined.Op == graph.Float8MatMul {
			return joined
		}
		return keepRows(m.Rewriter, l.inGroup, joined)
	}})
}

// lifting finds, for one value in each piece of a join, a single value that holds all their rows.
// What it holds past the last group means nothing, and no gradient leaves through those rows.
type lifting struct {
	*graph.Rewriter
	owners []*graph.Node
	groups []int // of the pieces, in order
	counts *graph.Node
	// By row: its group, and whether it has one.
	groupOf, inGroup *graph.Node
	lifted           map[*graph.Node][]lifted // by the first piece's value
}

type lifted struct {
	pieces []*graph.Node
	whole  *graph.Node
}

func newLifting(r *graph.Rewriter, owners []*graph.Node, join *graph.Node) *lifting {
	l := &lifting{Rewriter: r, owners: owners, counts: r.New(join.Args[0]), lifted: map[*graph.Node][]lifted{}}
	for _, piece := range join.Args[1:] {
		l.groups = append(l.groups, owners[piece.ID].Index)
	}
	l.groupOf, l.inGroup = r.GroupsOf(l.counts, join.Shape[0])
	return l
}

func (l *lifting) lift(pieces []*graph.Node) *graph.Node {
	for _, known := range l.lifted[pieces[0]] {
		if slices.Equal(known.pieces, pieces) {
			return known.whole
		}
	}
	whole := l.liftAnew(pieces)
	l.lifted[pieces[0]] = append(l.lifted[pieces[0]], lifted{pieces, whole})
	return whole
}

func (l *lifting) liftAnew(pieces []*graph.Node) *graph.Node {
	first := pieces[0]
	switch {
	case l.owners[first.ID] == nil:
		return l.perRow(pieces)
	case l.source(pieces) != nil:
		return keepRows(l.Rewriter, l.inGroup, l.source(pieces))
	case first.Op == graph.Piece || first.Op == graph.MatMul && first.DType == graph.F64 || !all(pieces, func(n *graph.Node) bool { return l.alike(first, n) }):
		return l.Apply(graph.Join, append([]*graph.Node{l.counts}, l.news(pieces)...)...)
	case first.Op == graph.MatMul:
		return l.product(operands(pieces, 0), l.news(operands(pieces, 1)), first.Pos)
	case first.Op == graph.Float8MatMul:
		return l.float8Product(pieces)
	}
	args := make([]*graph.Node, len(first.Args))
	for i := range args {
		args[i] = l.lift(operands(pieces, i))
	}
	l.Pos = first.Pos
	return l.Like(first, args...)
}

// source returns the value that was split, if pieces are its own pieces.
func (l *lifting) source(pieces []*graph.Node) *graph.Node {
	if !all(pieces, func(n *graph.Node) bool { return n.Op == graph.Piece && n.Args[0] == pieces[0].Args[0] }) {
		return nil
	}
	return l.New(pieces[0].Args[0])
}

// alike reports whether two ragged values apply one operation to operands of the same sorts.
func (l *lifting) alike(a, b *graph.Node) bool {
	return a.Op == b.Op && a.Is(b.Type) && a.Index == b.Index && a.Axes == b.Axes && a.Offset == b.Offset &&
		slices.Equal(a.Strides, b.Strides) && slices.EqualFunc(a.Args, b.Args, func(x, y *graph.Node) bool {
		return x.Is(y.Type) && (l.owners[x.ID] == nil) == (l.owners[y.ID] == nil)
	})
}

// factor lifts the rows of a grouped product, which itself ignores those past the last group.
func (l *lifting) factor(pieces []*graph.Node) *graph.Node {
	if x := l.source(pieces); x != nil {
		return x
	}
	return l.lift(pieces)
}

// float8Product is grouped even if the pieces share their weight, since each has scales of its own.
func (l *lifting) float8Product(products []*graph.Node) *graph.Node {
	first, x := products[0], l.factor(operands(products, 0))
	l.Pos = first.Pos
	args := []*graph.Node{x, l.stack(l.news(operands(products, 1))), l.counts}
	if len(first.Args) > 2 {
		args = append(args, l.stack(l.news(operands(products, 2))))
	}
	return l.Like(first, args...)
}

func (l *lifting) product(pieces, weights []*graph.Node, pos *graph.Pos) *graph.Node {
	x := l.factor(pieces)
	l.Pos = pos
	if len(weights) > 1 && allSame(weights) {
		// The weight's gradient sums over all rows, so both of its factors must be zero past the last group.
		return keepRows(l.Rewriter, l.inGroup, l.Apply(graph.MatMul, keepRows(l.Rewriter, l.inGroup, x), weights[0]))
	}
	return l.Apply(graph.GroupedMatMul, x, l.stack(weights), l.counts)
}

// perRow lifts operands that are not ragged.
func (l *lifting) perRow(values []*graph.Node) *graph.Node {
	values = l.news(values)
	first := values[0]
	switch {
	case allSame(values) && isSplat(first):
		return first
	case !all(values, repeatsOneRow):
		// Such as dropout's masks: row i of each belongs to the i-th row of its group.
		rows := rowIndices(l.Rewriter, first)
		starts := takeRows(l.Rewriter, l.Sub(l.GroupEnds(l.counts), l.counts), l.groupOf)
		at := l.Add(l.Mul(l.groupOf, l.Size(rows.Shape, rows.Len())), l.Sub(rows, starts))
		table := l.Reshape(l.stack(values), graph.Resized(first.Shape, 0, l.counts.Len()*rows.Len())...)
		return keepRows(l.Rewriter, l.inGroup, takeRows(l.Rewriter, table, at))
	case allSame(values):
		return keepRows(l.Rewriter, l.inGroup, first)
	}
	for i, v := range values {
		values[i] = l.Reshape(l.Narrow(v, 0, 0, 1), v.Shape[1:]...)
	}
	return keepRows(l.Rewriter, l.inGroup, takeRows(l.Rewriter, l.stack(values), l.groupOf))
}

func isSplat(n *graph.Node) bool { return n.Op == graph.Const || n.Op == graph.Scalar }

func repeatsOneRow(n *graph.Node) bool { return isSplat(n) || n.Op == graph.View && n.Strides[0] == 0 }

// stack puts one value for each piece along a new first dimension, with a place for every group.
func (l *lifting) stack(values []*graph.Node) *graph.Node {
	if whole := l.slicesOfOne(values); whole != nil {
		return whole
	}
	if first := values[0]; all(values, func(v *graph.Node) bool { return v.Op == graph.Cast && v.Args[0].Is(first.Args[0].Type) }) {
		if whole := l.slicesOfOne(operands(values, 0)); whole != nil && whole.Op == graph.View && whole.Len() == whole.Args[0].Len() {
			return l.View(l.Cast(whole.Args[0], first.DType), whole.Layout()) // its gradient is then not transposed
		} else if whole != nil {
			return l.Cast(whole, first.DType)
		}
	}
	if values[0].Rank() == 2 && all(values, (*graph.Node).IsTransposed) {
		for i, v := range values {
			values[i] = l.T(v) // copy in memory order
		}
		return l.T(l.concatenate(values))
	}
	return l.concatenate(values)
}

func (l *lifting) concatenate(values []*graph.Node) *graph.Node {
	t := graph.Type{DType: values[0].DType, Shape: append([]int{1}, values[0].Shape...)}
	parts := slices.Repeat([]*graph.Node{l.Const(t, 0)}, l.counts.Len())
	for i, v := range values {
		parts[l.groups[i]] = l.Reshape(v, t.Shape...)
	}
	return l.Concat(0, parts...)
}

// slicesOfOne returns the stack as a view, if the values are evenly spaced slices of one tensor.
func (l *lifting) slicesOfOne(values []*graph.Node) *graph.Node {
	first := values[0]
	if first.Op != graph.View || len(values) < 2 || first.Len() == 0 {
		return nil
	}
	step := (values[1].Offset - first.Offset) / (l.groups[1] - l.groups[0])
	stacked := graph.Layout{
		Shape:   append([]int{l.counts.Len()}, first.Shape...),
		Strides: append([]int{step}, first.Strides...),
		Offset:  first.Offset - l.groups[0]*step,
	}
	for i, v := range values {
		if v.Op != graph.View || v.Args[0] != first.Args[0] || !slices.Equal(v.Strides, first.Strides) ||
			v.Offset != stacked.Offset+l.groups[i]*step {
			return nil
		}
	}
	if low, high := stacked.Span(); low < 0 || high >= first.Args[0].Len() || stacked.MayOverlap() {
		return nil
	}
	return l.View(first.Args[0], stacked)
}

func (l *lifting) news(olds []*graph.Node) []*graph.Node { return l.Args(&graph.Node{Args: olds}) }

// operands returns operand i of each node.
func operands(nodes []*graph.Node, i int) []*graph.Node {
	picked := make([]*graph.Node, len(nodes))
	for j, n := range nodes {
		picked[j] = n.Args[i]
	}
	return picked
}

func all(nodes []*graph.Node, holds func(*graph.Node) bool) bool {
	return !slices.ContainsFunc(nodes, func(n *graph.Node) bool { return !holds(n) })
}

func allSame(nodes []*graph.Node) bool {
	return all(nodes, func(n *graph.Node) bool { return n == nodes[0] })
}
