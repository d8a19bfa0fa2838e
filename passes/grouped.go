package passes

import (
	"fmt"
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
	group := func(m *match) *graph.Node {
		if len(m.old.Pieces()) == 1 {
			return m.Copy(m.old)
		}
		l := newLifting(m.Rewriter, owners, m.old)
		joined := l.lift(m.old.Pieces())
		switch {
		case m.old.Op == graph.Splice:
			return l.Apply(graph.Where, l.Along(l.inGroup, joined.Shape, 0), joined, m.New(m.old.Args[1]))
		case (joined.Op == graph.GroupedMatMul || joined.Op == graph.Float8MatMul) && l.hasAllGroups():
			return joined
		}
		return l.masked(joined)
	}
	return rewrite(g, rule{"(join)", group}, rule{"(splice)", group})
}

// lifting finds, for one value in each piece of a join, a single value that holds all their rows.
// What it holds in other rows means nothing, and no gradient leaves through those.
type lifting struct {
	*graph.Rewriter
	owners []*graph.Node
	groups []int // of the pieces, in order
	counts *graph.Node
	// By row: its group, and whether that is one of the pieces'.
	groupOf, inGroup *graph.Node
	lifted           map[*graph.Node][]lifted // by the first piece's value
}

type lifted struct {
	pieces []*graph.Node
	whole  *graph.Node
}

func newLifting(r *graph.Rewriter, owners []*graph.Node, join *graph.Node) *lifting {
	l := &lifting{Rewriter: r, owners: owners, counts: r.New(join.Args[0]), lifted: map[*graph.Node][]lifted{}}
	for _, piece := range join.Pieces() {
		l.groups = append(l.groups, owners[piece.ID].Index)
	}
	l.groupOf, l.inGroup = r.GroupsOf(l.counts, join.Shape[0])
	if countsAll(l.counts, join.Shape[0]) {
		l.inGroup = r.Const(l.inGroup.Type, 1)
	}
	if !l.hasAllGroups() {
		present := l.concatenate(slices.Repeat([]*graph.Node{r.Const(graph.Type{DType: graph.Bool}, 1)}, len(l.groups)))
		l.inGroup = r.Apply(graph.And, l.inGroup, takeRows(r, present, l.groupOf))
	}
	return l
}

// countsAll reports whether counts is a histogram of as many values as there are rows, so that each has a group.
func countsAll(counts *graph.Node, rows int) bool {
	n, walk := counts.Behind(graph.RowMajor(counts.Shape))
	_, isHistogram := new(match).fits("(scatter_add 0 _ 1)", n)
	return isHistogram && walk.Covers(n.Len()) && n.Args[2].Len() == rows
}

func (l *lifting) hasAllGroups() bool { return len(l.groups) == l.counts.Len() }

// masked zeroes the rows that are in none of the pieces.
func (l *lifting) masked(x *graph.Node) *graph.Node {
	if l.inGroup.Op == graph.Const {
		return x
	}
	return keepRows(l.Rewriter, l.inGroup, x)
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
		return l.perRow(l.news(pieces))
	case l.source(pieces) != nil:
		return l.masked(l.source(pieces))
	case obstacle(pieces, l.owners) != "":
		return l.Apply(graph.Join, append([]*graph.Node{l.counts}, l.news(pieces)...)...)
	case first.Op == graph.Gather:
		return l.masked(l.gather(pieces))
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

// obstacle says why the last step of some ragged values cannot be taken for all at once, or returns "".
func obstacle(pieces, owners []*graph.Node) string {
	first := pieces[0]
	sameSort := func(x, y *graph.Node) bool { return (owners[x.ID] == nil) == (owners[y.ID] == nil) }
	for _, n := range pieces {
		switch {
		case n.Op != first.Op:
			return fmt.Sprintf("one piece goes through %s at %v, and another through %s at %v", first.Op, first.Pos, n.Op, n.Pos)
		case n.Op == graph.Piece && n.Args[0] != first.Args[0]:
			return fmt.Sprintf("the pieces that are used at %v come from different tensors", n.Pos)
		case n.Op != graph.Piece && (!sameOperation(n, first) || !slices.EqualFunc(n.Args, first.Args, sameSort)):
			return fmt.Sprintf("the operands of %s at %v differ in shape or dtype from one piece to another", n.Op, n.Pos)
		case n.Op == graph.MatMul && n.DType == graph.F64:
			return fmt.Sprintf("the product at %v is in f64, which has no grouped kernel", n.Pos)
		}
	}
	return ""
}

// sameOperation reports whether a and b do the same to operands of the same types.
func sameOperation(a, b *graph.Node) bool {
	return a.Op == b.Op && a.Is(b.Type) && a.Index == b.Index && a.Axes == b.Axes && a.Offset == b.Offset && a.Flags == b.Flags &&
		slices.Equal(a.Strides, b.Strides) && slices.EqualFunc(a.Args, b.Args, func(x, y *graph.Node) bool { return x.Is(y.Type) })
}

// gather lifts rows that are picked by ragged indices. Rows that are in no piece are not masked.
func (l *lifting) gather(pieces []*graph.Node) *graph.Node {
	tables, index := l.news(operands(pieces, 0)), l.lift(operands(pieces, 1))
	if l.Pos = pieces[0].Pos; allSame(tables) {
		return l.Apply(graph.Gather, tables[0], index)
	}
	return l.rowsOfOwn(tables, index)
}

// factor lifts the rows of a grouped product, which itself ignores those past the last group.
func (l *lifting) factor(pieces []*graph.Node) *graph.Node {
	switch x := l.source(pieces); {
	case !l.hasAllGroups():
		return l.masked(l.lift(pieces))
	case x != nil:
		return x
	case pieces[0].Op == graph.Gather && obstacle(pieces, l.owners) == "":
		return l.gather(pieces)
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
	if allSame(weights) {
		// The weight's gradient sums over all rows, so both of its factors must be zero past the last group.
		return l.masked(l.Apply(graph.MatMul, l.masked(x), weights[0]))
	}
	return l.Apply(graph.GroupedMatMul, x, l.stack(weights), l.counts)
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
