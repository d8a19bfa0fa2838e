package passes

import (
	"slices"

	"github.com/gocompile/gocompile/graph"
)

// This file decides which elementwise values get memory. The others are computed wherever they are
// used. A value that gets memory it does not need loses it again when its users fuse with it, so the
// rules only have to catch recomputation that would cost more than it saves.

// Limits on an expression's cost, in units of one addition.
const (
	slowOpCost    = 6    // a division, a root or a polynomial
	maxFreeCost   = 3    // to repeat under a broadcast
	maxStagedCost = 8    // to repeat while a convolution stages its images
	maxRepeatCost = 24   // to repeat in several kernels
	maxCost       = 128  // to keep a kernel's body, and its compile time, bounded
	maxScalarCost = 2048 // the same for single numbers, such as a sum over all parameters
)

// maxScalarRepeats is how many kernels may each compute the same single number.
const maxScalarRepeats = 3

// demand is how a value is used, directly or through views.
type demand struct {
	uses      int  // by kernels that would compute it again
	memory    bool // a user can only read it from memory
	broadcast bool // a user reads each element many times
	farthest  int  // the last user's stage
	products  int  // that take it as an operand, and only conversions as prologues
	grouped   int  // of those, the grouped ones
	routed    bool // it reaches a grouped product through elementwise operations alone
	staged    bool // it is an image of a convolution, which takes a brief prologue
	virtual   bool // it is as large as an attention's scores, and part of its mask
}

// isOneLoop reports whether the only user is a loop of the given stage.
func (d demand) isOneLoop(stage int) bool {
	return d == demand{uses: 1, farthest: stage, routed: d.routed}
}

// expression is what computing a value in place of a load would take.
type expression struct {
	cost    int
	loads   bool
	streams []*graph.Node // up to three of the values in memory that it reads once per element
}

// materialized reports, by ID, which values get a buffer.
func materialized(g *graph.Graph, live []*graph.Node, gpu bool) []bool {
	// A stage is a stretch of the graph between two products.
	stages, stage := make([]int, len(g.Nodes)), 0
	for _, n := range live {
		if n.Op.IsProduct() || n.Op.IsConvolution() || isAttention(n) {
			stage++
		}
		stages[n.ID] = stage
	}
	demands := demandsOf(g, live, stages)
	stored := make([]bool, len(g.Nodes))
	expressions := make([]expression, len(g.Nodes))
	for _, n := range live {
		id, e := n.ID, expressionOf(n, expressions)
		stored[id] = !isInlinable(n) || accumulates(n, stored, stages) ||
			n.Op.IsElementwise() && demands[id].products > 0 && (!converts(n, stored, demands[id]) || gpu && sharesCast(n, demands[id])) ||
			n.Op.IsElementwise() && needsMemory(n, e, demands[id], stages[id])
		if n.Op == graph.Dequantize { // to its users it is as good as memory
			stored[id] = demands[id].memory || demands[id].staged || demands[id].virtual
		}
		if stored[id] || n.Op == graph.Dequantize {
			e = expression{loads: true, streams: []*graph.Node{n}}
		}
		if n.Op == graph.Gather && !gpu && (demands[id].isOneLoop(stages[id]) || dispatches(n, demands[id])) {
			stored[id], e.cost = false, slowOpCost // its readers can go to the table
		}
		expressions[id] = e
	}
	return stored
}

// accumulates reports whether n adds one computed tensor to another from a different stage. Ending an
// expression there gives every term of a running sum the same kernel, the last one included.
func accumulates(n *graph.Node, stored []bool, stages []int) bool {
	if n.Op != graph.Add || n.Len() == 1 {
		return false
	}
	x, y := n.Args[0].Unshaped(), n.Args[1].Unshaped()
	return stored[x.ID] && stored[y.ID] && x.Op != graph.Input && y.Op != graph.Input && stages[x.ID] != stages[y.ID]
}

// converts reports whether n is a cast of something in memory, quantized or not, which packing can do for nothing.
func converts(n *graph.Node, stored []bool, d demand) bool {
	x := viewed(n.Args[0])
	return n.Op == graph.Cast && (stored[x.ID] || x.Op == graph.Dequantize || x.Op == graph.Gather && d.products == d.grouped)
}

// dispatches reports whether the gather n sends rows to a grouped product, which can fetch them as it packs. Keeping
// the table in their place must take no more memory.
func dispatches(n *graph.Node, d demand) bool {
	return d.routed && n.Index == 0 && n.Args[0].Len() <= n.Len() && d.products == d.grouped && !d.memory && !d.broadcast && !d.staged
}

// sharesCast reports whether a GPU should store a factor's narrowing cast, which each product would otherwise write to
// its workspace. A computed value's is then written by the kernel that computes it.
func sharesCast(n *graph.Node, d demand) bool {
	x := viewed(n.Args[0])
	return n.DType.Size() < x.DType.Size() && x.Op != graph.Dequantize && (x.Op != graph.Input || d.products > 1)
}

// viewed returns the value that n is a view of, or else n.
func viewed(n *graph.Node) *graph.Node {
	for n.Op == graph.View {
		n = n.Args[0]
	}
	return n
}

func needsMemory(n *graph.Node, e expression, d demand, stage int) bool {
	switch {
	case d.memory, d.staged && (len(e.streams) > 1 || e.cost > maxStagedCost):
		return true
	case d.virtual:
		return false
	case n.Len() == 1:
		return e.cost > maxScalarCost || (d.uses > 1 || d.broadcast) && (d.uses > maxScalarRepeats || e.cost > maxRepeatCost)
	case d.broadcast:
		return e.loads || e.cost > maxFreeCost
	case d.uses == 0:
		return e.cost > maxRepeatCost || len(e.streams) > 2 // only prologues use it
	}
	// Computing it later would keep two values alive in place of one, or a wider one.
	wider := len(e.streams) == 1 && e.streams[0].Op != graph.Input && n.DType.IsFloat() && e.streams[0].Bytes() > n.Bytes()
	postpones := (len(e.streams) > 1 || wider && n.Op == graph.Cast) && d.farthest > stage
	return postpones || e.cost > maxCost || d.uses > 1 && (len(e.streams) > 1 || e.cost > maxRepeatCost)
}

func demandsOf(g *graph.Graph, live []*graph.Node, stages []int) []demand {
	demands := make([]demand, len(g.Nodes))
	for _, n := range g.Roots() {
		demands[n.Unshaped().ID].memory = true
	}
	for _, n := range slices.Backward(live) {
		for i, arg := range n.Args {
			id, d, own := n.ID, &demands[arg.ID], demands[n.ID]
			isFactor := slices.Contains(groupedProducts, n.Op) && i < 2
			d.routed = d.routed || isFactor || own.routed && isInlinable(n)
			switch {
			case n.Op == graph.View:
				d.uses += own.uses
				d.memory, d.staged = d.memory || own.memory, d.staged || own.staged
				d.broadcast = d.broadcast || own.broadcast || n.Layout().Broadcasts() != 0
				d.farthest = max(d.farthest, own.farthest)
				d.products, d.grouped = d.products+own.products, d.grouped+own.grouped
			case isAttention(n) && i >= graph.AttentionMask && i < attentionOperands(n):
				scores := n.Args[graph.AttentionMask].Shape
				markVirtual(arg, scores[2]*scores[3], demands)
			case n.Op == graph.Cast && graph.IsNarrow(arg.DType) && !own.memory:
				// If either is worth storing, it is the narrow one.
				d.uses += max(own.uses, 1)
				d.farthest = max(d.farthest, own.farthest, stages[id])
			case isScaled(n):
				d.memory = true // tensor cores read float8 as it lies
			case isFactor && i == 0:
				// A prologue computes it while packing.
			case isFactor:
				d.products, d.grouped = d.products+1, d.grouped+1
			case n.Op.IsConvolution() && (i == 0 || n.Op == graph.ConvFilters):
				d.staged = true
			case n.Op.IsProduct() && i < 2:
				d.products++
			case n.Op.IsElementwise() || n.Op.IsReduction() || n.Op == graph.Concat || n.Op == graph.Update || n.Op == graph.ScatterAdd && i == 0:
				if !slices.Contains(n.Args[:min(i, 2)], arg) {
					d.uses++
				}
				d.farthest = max(d.farthest, stages[id])
			default:
				d.memory = true
			}
		}
	}
	return demands
}

// markVirtual marks the part of a mask's expression that has at least the given size.
func markVirtual(n *graph.Node, size int, demands []demand) {
	if n.Len() < size || !isInlinable(n) || demands[n.ID].virtual {
		return
	}
	demands[n.ID].virtual = true
	for _, arg := range n.Args {
		markVirtual(arg, size, demands)
	}
}

func expressionOf(n *graph.Node, known []expression) expression {
	var e expression
	if !isInlinable(n) {
		return e
	}
	for i, arg := range n.Args {
		if slices.Contains(n.Args[:i], arg) {
			continue
		}
		part := known[arg.ID]
		e.cost, e.loads = min(e.cost+part.cost, 2*maxScalarCost), e.loads || part.loads
		for _, stream := range part.streams {
			if len(e.streams) < 3 && !slices.Contains(e.streams, stream) {
				e.streams = append(e.streams, stream)
			}
		}
	}
	switch {
	case n.Op == graph.View && n.Layout().Broadcasts() != 0:
		e.streams = nil
	case n.Op.Cost() != graph.Simple:
		e.cost += slowOpCost
	case n.Op.IsElementwise():
		e.cost++
	}
	return e
}

// isInlinable reports whether a kernel can compute any one element of n by itself.
func isInlinable(n *graph.Node) bool {
	return n.Op.IsElementwise() || n.Op == graph.View || isSplat(n) || n.Op == graph.Iota || n.Op == graph.Dequantize
}

// isScaled reports whether n is a product of float8.
func isScaled(n *graph.Node) bool { return n.Op.IsProduct() && len(n.Amaxes()) > 0 }

func isAttention(n *graph.Node) bool { return n.Op == graph.Attention || n.Op == graph.AttentionGrad }

// attentionOperands returns how many of n's operands are those of the forward operation.
func attentionOperands(n *graph.Node) int {
	if n.Op == graph.AttentionGrad {
		return len(n.Args) - 3
	}
	return len(n.Args)
}
