package passes

import (
	"cmp"

	"github.com/gocompile/gocompile/graph"
)

// deferChecks keeps a check that fails on one rank from leaving the others waiting, or ahead of it.
// Kernels are safe on any index, so a rank can go on with the collectives, and fail later. If the
// graph has a vote, all ranks fail there together, before any writes to its inputs. Otherwise the
// checks follow the last collective.
//
//	check %ok                    %1 = all_reduce %x
//	%1 = all_reduce %x     →     %2 = all_max (where %ok, -1, %rank)
//	vote %rank                   check %ok
//	                             check (%2 < 0) "rank {} failed a check"
//
// The first vote comes as early as the checks and the collectives before it allow. What is written
// ahead of it would have to wait in the arena.
func deferChecks(g *graph.Graph) *graph.Graph {
	var checks []*graph.Node
	var vote, last *graph.Node
	for _, n := range g.LiveNodes() {
		switch {
		case n.Op == graph.Check:
			checks, last = append(checks, n), n
		case vote != nil:
		case n.Op.IsCollective():
			last = n
		case n.Op == graph.Vote:
			vote = n
		}
	}
	return graph.Rewrite(g, func(r *graph.Rewriter, old *graph.Node) (kept *graph.Node) {
		switch {
		case old.Op == graph.Vote && old != vote:
			castVote(r, old, nil)
		case old.Op != graph.Vote && old.Op != graph.Check:
			kept = r.Copy(old)
		}
		switch {
		case old != cmp.Or(last, vote):
		case vote != nil:
			castVote(r, vote, checks)
		default:
			copyChecks(r, checks)
		}
		return kept
	})
}

func castVote(r *graph.Rewriter, vote *graph.Node, checks []*graph.Node) {
	r.Pos, r.Region = vote.Pos, 0
	rank := r.New(vote.Args[0])
	failed := r.Const(rank.Type, -1)
	for _, c := range checks {
		failed = r.Apply(graph.Where, r.New(c.Args[0]), failed, rank)
	}
	failed = r.Collective(graph.AllMax, graph.Attr{Text: "the ranks' checks"}, failed)[0]
	copyChecks(r, checks)
	r.Pos, r.Region = vote.Pos, 0
	r.Emit(graph.Node{
		Op: graph.Check, Args: []*graph.Node{r.Apply(graph.Lt, failed, r.Const(failed.Type, 0)), failed},
		Attr: graph.Attr{Text: "a check failed on rank " + graph.Culprit + ", so no rank takes this step"},
	})
}

func copyChecks(r *graph.Rewriter, checks []*graph.Node) {
	for _, c := range checks {
		r.Pos, r.Region = c.Pos, c.Region
		r.Copy(c)
	}
}
