package passes

import (
	"cmp"
	"slices"

	"github.com/gocompile/gocompile/graph"
)

// This file brings together what a loop does with one piece in each round, so that its pieces meet in joins.

// mergeSplices makes one write of those to the pieces of a tensor. A piece is read from what was written
// to it, or else from the tensor as it was before any of them.
//
//	%a = splice %counts %x f(piece %x 0)
//	%b = splice %counts %a f(piece %a 1)    →    %b = splice %counts %x f(piece %x 0) f(piece %x 1)
func mergeSplices(g *graph.Graph) *graph.Graph {
	owners := pieceOwners(g)
	groups := map[*graph.Node][]int{} // of each new splice's pieces
	return rewrite(g, rule{"(piece x y)", func(m *match) *graph.Node {
		if m.x.Op != graph.Splice || m.x.Args[0] != m.y {
			return m.Copy(m.old)
		}
		if at, written := slices.BinarySearch(groups[m.x], m.old.Index); written {
			return m.x.Pieces()[at]
		}
		return m.Like(m.old, m.x.Args[1], m.y)
	}}, rule{"(splice x y z)", func(m *match) *graph.Node {
		base, group := m.y, owners[m.old.Args[2].ID].Index
		var pieces []*graph.Node
		var written []int
		if base.Op == graph.Splice && base.Args[0] == m.x {
			base, pieces, written = base.Args[1], slices.Clone(base.Pieces()), slices.Clone(groups[base])
		}
		if at, again := slices.BinarySearch(written, group); again {
			pieces[at] = m.z
		} else {
			pieces, written = slices.Insert(pieces, at, m.z), slices.Insert(written, at, group)
		}
		merged := m.Apply(graph.Splice, append([]*graph.Node{m.x, base}, pieces...)...)
		groups[merged] = written
		return merged
	}})
}

// mergeScatters makes one scatter of those that add piece after piece to a total, in the same order, and one
// check of those on the pieces' indices.
//
//	%a = scatter_add %zeros (join %i0) (join %y0)
//	%b = scatter_add %a (join %i1) (join %y1)       →    %b = scatter_add %zeros (join %i0 %i1) (join %y0 %y1)
func mergeScatters(g *graph.Graph) *graph.Graph {
	owners := pieceOwners(g)
	follows := func(last, n *graph.Node) bool {
		a, b := lonePiece(last, 1), lonePiece(n, 1)
		return a.Args[0] == b.Args[0] && a.Is(b.Type) && owners[a.Args[1].ID].Index < owners[b.Args[1].ID].Index
	}
	runs := scatterChains(g, func(last, n *graph.Node) bool { return follows(last, n) && lonePiece(last, 2).Is(lonePiece(n, 2).Type) })
	var checks [][]*graph.Node
	for _, n := range g.LiveNodes() {
		if n.Op != graph.CheckIndex || lonePiece(n, 0) == nil {
			continue
		}
		at := slices.IndexFunc(checks, func(run []*graph.Node) bool {
			last := run[len(run)-1]
			return last.Index == n.Index && last.Text == n.Text && lineOf(last) == lineOf(n) && follows(last, n)
		})
		if at < 0 {
			at, checks = len(checks), append(checks, nil)
		}
		checks[at] = append(checks[at], n)
	}
	runOf := map[*graph.Node][]*graph.Node{}
	for _, run := range slices.Concat(runs, checks) {
		for _, n := range run {
			runOf[n] = run
		}
	}

	return graph.Rewrite(g, func(r *graph.Rewriter, old *graph.Node) *graph.Node {
		run := runOf[old]
		joined := func(operand int) *graph.Node {
			args := []*graph.Node{r.New(lonePiece(old, operand).Args[0])}
			for _, n := range run {
				args = append(args, r.New(lonePiece(n, operand).Args[1]))
			}
			return r.Reshape(r.Apply(graph.Join, args...), old.Args[operand].Shape...)
		}
		switch {
		case len(run) < 2 || old.Op == graph.ScatterAdd && old != run[len(run)-1]:
			return r.Copy(old)
		case old.Op == graph.ScatterAdd:
			return r.Like(old, r.New(run[0].Args[0]), joined(1), joined(2))
		case old == run[len(run)-1]:
			return r.Like(old, joined(0))
		}
		return nil
	})
}

func lineOf(n *graph.Node) graph.Pos { return *cmp.Or(n.Pos, &graph.Pos{}) }

// lonePiece returns an operand of n, or else its last, as a join of a single piece. It returns nil if it is none.
func lonePiece(n *graph.Node, operand int) *graph.Node {
	if join := n.Args[min(operand, len(n.Args)-1)].Unshaped(); join.Op == graph.Join && len(join.Pieces()) == 1 {
		return join
	}
	return nil
}

// scatterChains returns the scatters of single pieces, in runs in which each alone uses the result of the one before.
func scatterChains(g *graph.Graph, follows func(last, n *graph.Node) bool) (chains [][]*graph.Node) {
	uses := g.Uses()
	ends := map[*graph.Node]int{} // the chain that a scatter is the last of
	for _, n := range g.LiveNodes() {
		if n.Op != graph.ScatterAdd || lonePiece(n, 1) == nil || lonePiece(n, 2) == nil || lonePiece(n, 1).Args[0] != lonePiece(n, 2).Args[0] {
			continue
		}
		last := n.Args[0]
		for last.Op == graph.Cast && isIdentity(last) && uses[last.ID] == 1 {
			last = last.Args[0]
		}
		at, ok := ends[last]
		if !ok || uses[last.ID] > 1 || !follows(last, n) {
			at, chains = len(chains), append(chains, nil)
		}
		ends[n], chains[at] = at, append(chains[at], n)
	}
	return chains
}
