package passes

import (
	"cmp"
	"fmt"

	"github.com/gocompile/gocompile/graph"
)

// This file tells the user what keeps a loop over experts from being fast.

// ungrouped explains the pieces that are left when all loops that can be grouped are.
func ungrouped(g *graph.Graph) (remarks []string) {
	owners := pieceOwners(g)
	said := map[graph.Pos]bool{}
	say := func(n *graph.Node, why string) {
		if !said[lineOf(n)] {
			remarks = append(remarks, fmt.Sprintf("%v: the loop over pieces is not grouped: %s", n.Pos, why))
		}
		said[lineOf(n)] = true
	}
	for _, chain := range selectionChains(g, owners) {
		if why := selectionObstacle(chain, owners); why != "" {
			say(chain[0], why)
		}
	}
	firsts := map[graph.Pos]*graph.Node{} // by line: the first piece that it used alone
	for _, n := range g.LiveNodes() {
		pieces := n.Pieces()
		if n.Op == graph.ScatterAdd && lonePiece(n, 2) != nil {
			pieces = lonePiece(n, 2).Pieces()
		}
		if len(pieces) > 1 && obstacle(pieces, owners) != "" {
			say(n, obstacle(pieces, owners))
		} else if len(pieces) == 1 && whyAlone[n.Op] != "" {
			own := owners[pieces[0].ID]
			first := cmp.Or(firsts[lineOf(n)], own)
			if firsts[lineOf(n)] = first; first.Index != own.Index || first.Args[1] != own.Args[1] {
				say(n, whyAlone[n.Op])
			}
		}
	}
	return remarks
}

// whyAlone says why an operation on one piece was not merged with those on the others.
var whyAlone = map[graph.Op]string{
	graph.Trim:       "this operation needs each piece's number of rows",
	graph.Splice:     "the rounds write to a view of their tensor, or something uses it between them",
	graph.ScatterAdd: "the rounds do not add to one total in order, or something uses it between them",
}

// looseBounds explains the loops over selections that need room for every row in every round.
func looseBounds(g *graph.Graph) (remarks []string) {
	for _, f := range families(g, pieceOwners(g)) {
		if len(f.choices) == len(f.selections) {
			remarks = append(remarks, fmt.Sprintf("%v: the loop's %d masks might overlap, so it takes memory for all rows in each; "+
				"make them by comparing the chosen indices with each number in turn, or with OneHot", f.scatters[0].Pos, len(f.selections)))
		}
	}
	return remarks
}
