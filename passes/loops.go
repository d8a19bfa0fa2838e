package passes

import (
	"fmt"
	"slices"

	"github.com/gocompile/gocompile/graph"
)

// This file undoes the unrolling of a loop over time. It follows differentiation, so no gradient reaches anything new.

const (
	stepRows   = 96      // a product with more is efficient by itself
	leastSteps = 4       // fewer do not repay the copies
	batchSize  = 1 << 22 // the most elements that are joined
)

// sumSteps makes one product of the gradients that the steps give a weight, and one sum of those for its bias. A
// detach stands between those of two backward passes, so micro-batches stay apart.
//
//	%1 = matmul %x1ᵀ %d1
//	%2 = matmul %x2ᵀ %d2     →     %3 = matmul (concat %x1 %x2)ᵀ (concat %d1 %d2)
//	%3 = add %1 %2
func sumSteps(g *graph.Graph) *graph.Graph {
	uses, inner, isFactor, found := g.Uses(), make([]bool, len(g.Nodes)), make([]bool, len(g.Nodes)), false
	isSum := func(n *graph.Node) bool { return n.Op == graph.Add && n.DType == graph.F32 && n.Backward }
	for _, n := range g.LiveNodes() {
		for _, arg := range n.Args {
			inner[arg.ID] = isSum(n) && isSum(arg) && uses[arg.ID] == 1
			isFactor[viewed(arg).ID] = isFactor[viewed(arg).ID] || n.Op == graph.MatMul
			found = found || inner[arg.ID]
		}
	}
	if !found {
		return g
	}
	// rowsOf returns the size of the rows that a term sums over, or 0 if it is no step's.
	rowsOf := func(term *graph.Node) int {
		switch n := viewed(term); {
		case uses[term.ID] > 1 || uses[n.ID] > 1 || n.Rank() != 2 || n.Region != 0:
		case n.Op == graph.MatMul && !isScaled(n) && n.Args[1].Shape[0] <= stepRows && (n.Args[0].IsTransposed() || isSplat(viewed(n.Args[0])) || n.Args[1].Shape[0] == 1):
			return max(n.Args[0].Len(), n.Args[1].Len())
		case n.Op == graph.Sum && n.Axes == graph.Axis(0) && n.Args[0].Shape[0] <= stepRows && isFactor[viewed(n.Args[0]).ID]:
			return n.Args[0].Len()
		}
		return 0
	}
	return graph.Rewrite(g, func(r *graph.Rewriter, old *graph.Node) (total *graph.Node) {
		if !isSum(old) || inner[old.ID] {
			return r.Copy(old)
		}
		terms := appendTerms(nil, old, inner)
		if len(terms) < leastSteps {
			return r.Copy(old)
		}
		runs := runsOf(terms, rowsOf, viewedAlike)
		if len(runs) == len(terms) {
			return r.Copy(old)
		}
		for _, run := range runs {
			if sum := sumOfRun(r, run); total == nil {
				total = sum
			} else {
				total = r.Add(total, sum)
			}
		}
		return total
	})
}

func appendTerms(terms []*graph.Node, sum *graph.Node, inner []bool) []*graph.Node {
	for _, arg := range sum.Args {
		if inner[arg.ID] {
			terms = appendTerms(terms, arg, inner)
		} else {
			terms = append(terms, arg)
		}
	}
	return terms
}

// runsOf cuts nodes into runs that are alike, and long and small enough to join. One with a size of 0 stays alone.
func runsOf(nodes []*graph.Node, size func(*graph.Node) int, alike func(a, b *graph.Node) bool) (runs [][]*graph.Node) {
	for len(nodes) > 0 {
		count, total := 0, 0
		for ; count < len(nodes) && size(nodes[count]) > 0 && alike(nodes[0], nodes[count]); count++ {
			if total += size(nodes[count]); total > batchSize {
				break
			}
		}
		if count < leastSteps {
			count = 1
		}
		runs, nodes = append(runs, nodes[:count]), nodes[count:]
	}
	return runs
}

// viewedAlike reports whether a and b are the same views of like operations.
func viewedAlike(a, b *graph.Node) bool {
	return a.Op == b.Op && a.Is(b.Type) && (a.Op != graph.View || a.Layout().Equal(b.Layout()) && viewedAlike(a.Args[0], b.Args[0]))
}

func sumOfRun(r *graph.Rewriter, run []*graph.Node) *graph.Node {
	if len(run) == 1 {
		return r.New(run[0])
	}
	operands := func(i int, as func(*graph.Node) *graph.Node) *graph.Node {
		return joinRows(r, run, func(n *graph.Node) *graph.Node { return as(viewed(n).Args[i]) })
	}
	var like func(first *graph.Node) *graph.Node
	like = func(first *graph.Node) *graph.Node {
		switch first.Op {
		case graph.View:
			return r.Like(first, like(first.Args[0]))
		case graph.Sum:
			return r.Like(first, operands(0, r.New))
		}
		return r.Apply(graph.MatMul, r.T(operands(0, func(n *graph.Node) *graph.Node { return r.T(r.New(n)) })), operands(1, r.New))
	}
	return like(run[0])
}

func joinRows(r *graph.Rewriter, nodes []*graph.Node, rows func(*graph.Node) *graph.Node) *graph.Node {
	parts := make([]*graph.Node, len(nodes))
	for i, n := range nodes {
		parts[i] = rows(n)
	}
	return r.Concat(0, parts...)
}

// batchSteps makes one product of those that share a weight, if none waits for another. The layers of a recurrent
// network then run one after another.
//
//	%1 = matmul %x1 %w             %0 = matmul (concat %x1 %x2) %w
//	%2 = matmul %x2 %w      →      %1 = view %0;  %2 = view %0 offset=...
func batchSteps(g *graph.Graph) *graph.Graph {
	nodes := g.LiveNodes()
	if slices.ContainsFunc(nodes, func(n *graph.Node) bool { return n.Op.IsCollective() }) { // which must keep their order
		return g
	}
	weights := independentProducts(nodes, len(g.Nodes))
	if weights == nil {
		return g
	}
	// A batch has products with equally many such before them, so no two batches wait for each other.
	depths, batches := make([]int, len(g.Nodes)), map[[2]int][]*graph.Node{}
	for _, n := range nodes {
		for _, arg := range n.Args {
			depths[n.ID] = max(depths[n.ID], depths[arg.ID])
		}
		if weights[n.ID] > 0 {
			depths[n.ID]++
			key := [2]int{weights[n.ID], depths[n.ID]}
			batches[key] = append(batches[key], n)
		}
	}
	runOf, made := map[*graph.Node][]*graph.Node{}, map[*graph.Node]*graph.Node{}
	for _, batch := range batches {
		size := func(n *graph.Node) int { return max(n.Len(), n.Args[0].Len()) }
		for _, run := range runsOf(batch, size, func(_, _ *graph.Node) bool { return true }) {
			for _, n := range run {
				runOf[n] = run
			}
		}
	}
	return graph.Rewrite(g, func(r *graph.Rewriter, old *graph.Node) *graph.Node {
		run := runOf[old]
		if len(run) < 2 {
			return r.Copy(old)
		}
		if made[old] == nil {
			rows := joinRows(r, run, func(n *graph.Node) *graph.Node { return r.New(n.Args[0]) })
			whole, first := r.Apply(graph.MatMul, rows, r.New(old.Args[1])), 0
			for _, n := range run {
				made[n], first = r.Narrow(whole, 0, first, n.Shape[0]), first+n.Shape[0]
			}
		}
		return made[old]
	})
}

// independentProducts numbers the weights from 1, anew in each forward or backward pass. It returns, by ID, that of each
// step's product if the weight has several and none needs another; or nil if there are none.
func independentProducts(nodes []*graph.Node, ids int) (weights []int) {
	var sets [][]*graph.Node
	numbers := map[string]int{}
	for i, n := range nodes {
		if i > 0 && n.Backward != nodes[i-1].Backward {
			clear(numbers)
		}
		if n.Op == graph.MatMul && n.Rank() == 2 && n.Shape[0] <= stepRows && n.Region == 0 && !isScaled(n) {
			name := nameOf(n.Args[1])
			if numbers[name] == 0 {
				sets = append(sets, nil)
				numbers[name] = len(sets)
			}
			sets[numbers[name]-1] = append(sets[numbers[name]-1], n)
		}
	}
	count := 0
	for some := range slices.Chunk(slices.DeleteFunc(sets, func(set []*graph.Node) bool { return len(set) < leastSteps }), 64) {
		needs, recurrent := make([]uint64, ids), uint64(0) // a bit for each set
		for i, set := range some {
			for _, n := range set {
				needs[n.ID] = 1 << i
			}
		}
		for _, n := range nodes {
			own := needs[n.ID]
			for _, arg := range n.Args {
				recurrent, needs[n.ID] = recurrent|own&needs[arg.ID], needs[n.ID]|needs[arg.ID]
			}
		}
		for i, set := range some {
			if count++; recurrent&(1<<i) == 0 {
				if weights == nil {
					weights = make([]int, ids)
				}
				for _, n := range set {
					weights[n.ID] = count
				}
			}
		}
	}
	return weights
}

// nameOf returns the same text for the same views and conversions of one value.
func nameOf(n *graph.Node) string {
	switch {
	case n.Op.IsIdentity():
		return nameOf(n.Args[0])
	case n.Op == graph.View || n.Op == graph.Cast:
		return fmt.Sprint(n.DType, n.Shape, n.Strides, n.Offset, "of", nameOf(n.Args[0]))
	}
	return fmt.Sprint(n.ID)
}
