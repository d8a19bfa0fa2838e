package passes

import (
	"math"
	"slices"

	"github.com/gocompile/gocompile/graph"
)

// lives says, by ID, what the values of a graph with no dead nodes cost to compute and to keep. A use of a value
// that has no memory counts as a use of those that it is made of.
type lives struct {
	nodes            []*graph.Node
	stored, backward []bool
	work             []float64 // in multiplications of a product
	clock            []float64 // the work of all the nodes before; it has one more entry

	lastForward   []int  // the last node outside the backward pass that uses the value, or itself
	saved         []bool // the backward pass uses it
	firstBackward []int  // its first node that does, or else the first for any of the value's users
}

// Work in a loop, as multiplications of a product that take as long.
const (
	byteWork        = 6
	instructionWork = 1
)

func livesOf(g *graph.Graph, gpu bool) *lives {
	count := len(g.Nodes)
	l := &lives{
		nodes: g.Nodes, stored: materialized(g, g.Nodes, gpu), backward: make([]bool, count), work: make([]float64, count), clock: make([]float64, count+1),
		lastForward: make([]int, count), saved: make([]bool, count), firstBackward: slices.Repeat([]int{count}, count),
	}
	for id, n := range g.Nodes {
		l.backward[id], l.lastForward[id], l.work[id] = n.Backward, id, l.workOf(n)
		if n.Op == graph.Result {
			l.backward[id] = l.backward[n.Args[0].ID]
		}
		l.clock[id+1] = l.clock[id] + l.work[id]
	}
	for _, n := range g.Outputs {
		l.lastForward[n.ID] = count - 1
	}
	for _, w := range g.Writes {
		l.lastForward[w.Value.ID] = count - 1
	}
	inherited := slices.Clone(l.firstBackward)
	for id, n := range slices.Backward(g.Nodes) {
		if !l.saved[id] {
			l.firstBackward[id] = inherited[id]
		}
		for _, arg := range n.Args {
			switch a := arg.ID; {
			case l.backward[id]:
				l.saved[a], l.firstBackward[a] = true, min(l.firstBackward[a], id)
			case l.stored[id]:
				l.lastForward[a], inherited[a] = max(l.lastForward[a], id), min(inherited[a], l.firstBackward[id])
			default:
				l.lastForward[a], inherited[a] = max(l.lastForward[a], l.lastForward[id]), min(inherited[a], l.firstBackward[id])
				if l.saved[id] {
					l.saved[a], l.firstBackward[a] = true, min(l.firstBackward[a], l.firstBackward[id])
				}
			}
		}
	}
	return l
}

func (l *lives) workOf(n *graph.Node) float64 {
	work := 0
	switch {
	case n.Op == graph.View || n.Op == graph.Result || len(n.Args) == 0:
		return 0
	case isAttention(n): // two products or five, over the half that a causal mask leaves
		work = n.Args[graph.AttentionMask].Len() * n.Args[graph.AttentionQ].Shape[3]
		if n.Op == graph.AttentionGrad {
			work = work * 5 / 2
		}
	case n.Op.IsConvolution():
		factors, _ := n.ConvFactors()
		work = factors[graph.ConvY].Len() * graph.Len(factors[graph.ConvW].Shape[2:])
	case n.Op == graph.GroupedOuter:
		work = n.Args[0].Len() * n.Shape[2]
	case n.Op.IsProduct():
		work = n.Len() * n.Args[0].Shape[n.Args[0].Rank()-1]
	case n.Op.IsReduction():
		work = byteWork * n.Args[0].Bytes()
	case n.Op.Cost() != graph.Simple:
		work = slowOpCost * instructionWork * n.Len()
	default:
		work = instructionWork * n.Len()
	}
	return float64(work + 2*byteWork*l.bytes(n))
}

// bytes returns the scratch memory that n takes.
func (l *lives) bytes(n *graph.Node) int {
	if !l.stored[n.ID] || n.Op == graph.Input {
		return 0
	}
	return n.Bytes()
}

// rent returns n's bytes, discounted by how short a part of the step they lie idle for. So of layers that are alike
// the first gives up its values first, and the last, which would gain nothing, last.
func (l *lives) rent(n *graph.Node) float64 {
	idle := l.clock[l.firstBackward[n.ID]] - l.clock[l.lastForward[n.ID]+1]
	if idle <= 0 {
		return 0
	}
	return float64(l.bytes(n)) * math.Sqrt(idle/l.clock[len(l.nodes)])
}
