package passes

import (
	"slices"

	"github.com/gocompile/gocompile/graph"
)

// sparsity is how many times more rows a table must have than are added to it, for sorting those to pay.
const sparsity = 4

// keepSparse never makes the table of an embedding's gradient, if all that happens to it is what plain SGD and clipping
// do: it is scaled, summed, and added to an input in place. Those act on the rows that were used alone, with the same
// bits. A factor that is not finite does differ: it spoils only those rows, where it would spoil the whole table.
//
//	%g = scatter_add 0 %ids %rows             %places, %sums = the rows, summed by id
//	%p1 = sub %p (mul %g %lr)          →      %p1 = scatter_add %p %places (neg (mul %sums %lr))
func keepSparse(g *graph.Graph) *graph.Graph {
	s := findSparse(g)
	if !slices.ContainsFunc(s.rows, func(rows int) bool { return rows > 0 }) {
		return g
	}
	places := make([]*graph.Node, len(g.Nodes)) // a sparse value is replaced by its rows, and these are theirs
	return graph.Rewrite(g, func(r *graph.Rewriter, old *graph.Node) (n *graph.Node) {
		args, from := r.Args(old), slices.IndexFunc(old.Args, s.isSparse)
		switch {
		case s.isSparse(old) && old.Op == graph.ScatterAdd:
			places[old.ID], n = sumsByRow(r, args[1], args[2])
		case from < 0:
			n = r.Copy(old)
		case old.Op == graph.Sum:
			n = r.Like(old, args...)
		case !s.isSparse(old):
			rows := args[from]
			if old.Op == graph.Sub {
				rows = r.Apply(graph.Neg, rows)
			}
			n = r.Apply(graph.ScatterAdd, args[1-from], places[old.Args[from].ID], rows)
		case old.Op == graph.Add:
			places[old.ID], n = sumsByRow(r, r.Concat(0, places[old.Args[0].ID], places[old.Args[1].ID]), r.Concat(0, args...))
		default:
			shape := args[from].Shape
			for i, arg := range old.Args {
				if !s.isSparse(arg) {
					args[i] = r.View(args[i], graph.Layout{}.Expand(shape))
				}
			}
			places[old.ID], n = places[old.Args[from].ID], r.Like(old, args...)
		}
		return n
	})
}

// sparseValues says which values are kept as a few of their rows.
type sparseValues struct {
	rows    []int // by ID: how many, or 0 for a value that is dense
	written map[*graph.Node]int
}

func (s *sparseValues) isSparse(n *graph.Node) bool { return s.rows[n.ID] > 0 }

// findSparse starts from all that could be sparse, and gives up those that something needs whole until none is left.
func findSparse(g *graph.Graph) *sparseValues {
	s := &sparseValues{rows: make([]int, len(g.Nodes)), written: map[*graph.Node]int{}}
	nodes, whole := g.LiveNodes(), make([]bool, len(g.Nodes))
	for _, w := range g.Writes {
		s.written[w.Value] = w.Input
	}
	for _, n := range g.Roots() {
		whole[n.ID] = true
	}
	for changed := true; changed; {
		changed = false
		for _, n := range nodes {
			if s.rows[n.ID] = s.rowsOf(n); whole[n.ID] || s.isSparse(n) && sparsity*s.rows[n.ID] > n.Shape[0] {
				s.rows[n.ID] = 0
			}
		}
		for _, n := range slices.Backward(nodes) {
			for _, arg := range n.Args {
				if s.isSparse(arg) && !s.isSparse(n) && !s.absorbs(n) {
					s.rows[arg.ID], whole[arg.ID], changed = 0, true, true
				}
			}
		}
	}
	return s
}

// rowsOf returns how many rows of n may differ from zero, or 0 if any may.
func (s *sparseValues) rowsOf(n *graph.Node) int {
	rows := func(i int) int { return s.rows[n.Args[i].ID] }
	switch n.Op {
	case graph.ScatterAdd:
		if base := n.Args[0]; base.Op == graph.Const && base.Value == 0 && n.DType.IsFloat() {
			return n.Args[1].Len()
		}
	case graph.Neg, graph.Abs, graph.Cast:
		return rows(0)
	case graph.Add:
		if rows(0) > 0 && rows(1) > 0 {
			return rows(0) + rows(1)
		}
	case graph.Mul, graph.Div:
		if isUniform(n.Args[1]) || n.Op == graph.Mul && n.Args[0] == n.Args[1] {
			return rows(0)
		} else if n.Op == graph.Mul && isUniform(n.Args[0]) {
			return rows(1)
		}
	}
	return 0
}

// absorbs reports whether n, which is dense, can take a sparse operand as it is.
func (s *sparseValues) absorbs(n *graph.Node) bool {
	input, isWritten := s.written[n]
	updates := func(old *graph.Node) bool { return isWritten && old.Op == graph.Input && old.Index == input }
	switch n.Op {
	case graph.Sum:
		return n.Axes == graph.AllAxes(2)
	case graph.Sub:
		return updates(n.Args[0])
	case graph.Add:
		return slices.ContainsFunc(n.Args, updates)
	}
	return false
}

// isUniform reports whether n is one number at every position.
func isUniform(n *graph.Node) bool {
	return isSplat(n) || n.Op == graph.View && !slices.ContainsFunc(n.Strides, func(stride int) bool { return stride != 0 })
}

// sumsByRow adds up, in order, the rows that index sends to each place. It returns as many sums as there are rows, and
// the place of each. Those that are left over are zeros, for the first of the places. Its time does not depend on the
// number of places.
func sumsByRow(r *graph.Rewriter, index, rows *graph.Node) (places, sums *graph.Node) {
	n := index.Len()
	column := graph.Type{DType: graph.I64, Shape: []int{n, 1}}
	send := func(to, values *graph.Node) *graph.Node {
		return r.Reshape(r.Apply(graph.ScatterAdd, r.Const(column, 0), to, r.Reshape(values, n, 1)), n)
	}
	index = r.Cast(index, graph.I64)
	order := r.Reshape(r.Apply(graph.ArgSort, r.Reshape(index, 1, n)), n)
	sorted := takeRows(r, index, order)
	earlier := takeRows(r, sorted, r.Sub(rowIndices(r, sorted), r.Const(sorted.Type, 1))) // and the first is its own
	differs := r.Not(r.Apply(graph.Eq, sorted, earlier))
	rank := r.Reshape(r.Apply(graph.CumSum, r.Reshape(r.Cast(differs, graph.I64), 1, n)), n)
	isFirst := r.Apply(graph.Or, differs, r.Apply(graph.Eq, rowIndices(r, sorted), r.Const(sorted.Type, 0)))
	least := r.Broadcast(r.Narrow(sorted, 0, 0, 1), sorted.Shape)
	return r.Add(least, send(rank, r.Keep(isFirst, r.Sub(sorted, least)))), r.Apply(graph.ScatterAdd, r.Const(rows.Type, 0), send(order, rank), rows)
}
