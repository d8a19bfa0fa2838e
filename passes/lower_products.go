package passes

import (
	"slices"

	"github.com/gocompile/gocompile/graph"
	"github.com/gocompile/gocompile/graph/kernel"
)

// This file is the part of lower that maps products and attention onto their iteration spaces.

func (l *lowering) product(n *graph.Node, out kernel.BufferID) {
	x, y := n.Args[0], n.Args[1]
	var g *group
	var left, right, result graph.Layout
	switch n.Op {
	case graph.MatMul:
		rank := n.Rank()
		g = newGroup(kernel.GEMM, append(slices.Clone(n.Shape), x.Shape[rank-1]), n)
		along := func(shape []int, rows, columns int) graph.Layout {
			dims := make([]int, rank)
			for d := range dims {
				dims[d] = d
			}
			dims[rank-2], dims[rank-1] = rows, columns
			return spread(g.space, shape, dims...)
		}
		left, right, result = along(x.Shape, rank-2, rank), along(y.Shape, rank, rank-1), along(n.Shape, rank-2, rank-1)
	case graph.GroupedMatMul:
		g = newGroup(kernel.GroupedGEMM, []int{y.Shape[0], n.Shape[0], n.Shape[1], x.Shape[1]}, n)
		g.Ragged = kernel.RaggedM
		left, right, result = spread(g.space, x.Shape, 1, 3), spread(g.space, y.Shape, 0, 3, 2), spread(g.space, n.Shape, 1, 2)
	default:
		g = newGroup(kernel.GroupedGEMM, append(slices.Clone(n.Shape), x.Shape[0]), n)
		g.Ragged = kernel.RaggedK
		left, right, result = spread(g.space, x.Shape, 3, 1), spread(g.space, y.Shape, 3, 2), spread(g.space, n.Shape, 0, 1, 2)
	}
	if g.Kind == kernel.GroupedGEMM {
		g.fix(l.read(n.Args[2], spread(g.space, g.space[:1], 0)))
	}
	a, b := l.value(g, x, left), l.value(g, y, right)
	if isScaled(n) || x.DType == graph.F16 { // widened here, where a target can see that they need not be
		a, b = g.apply(graph.Cast, graph.F32, a), g.apply(graph.Cast, graph.F32, b)
	}
	sum := g.apply(graph.MatMul, graph.F32, a, b)
	if isScaled(n) {
		sum = g.apply(graph.Mul, graph.F32, sum, g.apply(graph.Mul, graph.F32, l.unit(g, n, 0), l.unit(g, n, 1)))
	}
	if n.DType != graph.F32 {
		sum = g.apply(graph.Cast, n.DType, sum)
	}
	g.store(out, result, sum)
	l.add(g)
}

// unit returns what 1 stands for in factor i of a scaled product.
func (l *lowering) unit(g *group, n *graph.Node, i int) kernel.Value {
	amax := n.Amaxes()[i]
	walk := graph.RowMajor(slices.Concat(amax.Shape, []int{1})).Expand(g.space)
	share := graph.FloatBits(graph.F32, 1/graph.FormatOf(n.Args[i].DType).Max)
	return g.apply(graph.Mul, graph.F32, l.value(g, amax, walk), g.instr(kernel.Instr{Op: graph.Const, DType: graph.F32, Bits: share}))
}

func (l *lowering) attention(n *graph.Node) {
	q, k := n.Args[graph.AttentionQ], n.Args[graph.AttentionK]
	batch, queries, keys, heads, width := q.Shape[0], q.Shape[1], k.Shape[1], k.Shape[2], q.Shape[3]
	share := q.Shape[2] / heads
	g := newGroup(kernel.Attention, []int{batch, heads, share, queries, keys, width}, n)
	g.HeadDim = width
	byQuery := spread(g.space, []int{batch, queries, heads, share, width}, 0, 3, 1, 2, 5)
	byKey := spread(g.space, k.Shape, 0, 4, 1, 5)
	byRow := spread(g.space, g.space[:4], 0, 1, 2, 3)

	var outs []kernel.BufferID
	for _, t := range n.Results() {
		outs = append(outs, l.newBuffer(kernel.Arena, 0, t))
	}
	l.tuples[n] = outs
	write := func(i int, walk graph.Layout) operand {
		return operand{buffer: outs[i], dtype: l.buffers[outs[i]].dtype, layout: walk, written: true}
	}

	g.fix(l.heads(q, byQuery), l.heads(k, byKey), l.heads(n.Args[graph.AttentionV], byKey),
		l.read(n.Args[graph.AttentionScale], spread(g.space, nil)))
	forward := attentionOperands(n)
	if n.Op == graph.Attention {
		g.fix(write(0, byQuery), write(1, byRow))
	} else {
		g.Kind = kernel.AttentionGrad
		g.fix(l.heads(n.Args[forward], byQuery), l.read(n.Args[forward+1], byRow), l.heads(n.Args[forward+2], byQuery),
			write(0, byQuery), write(1, byKey), write(2, byKey))
	}

	byScore := spread(g.space, g.space[:5], 0, 1, 2, 3, 4)
	g.Mask = l.value(g, n.Args[graph.AttentionMask], byScore)
	inputs := []kernel.Value{g.apply(graph.Score, graph.F32)}
	for _, extra := range n.Args[graph.AttentionExtras:forward] {
		inputs = append(inputs, l.value(g, extra, byScore))
	}
	if n.Sub == nil {
		g.Score, g.Slope = inputs[0], g.instr(kernel.Instr{Op: graph.Const, DType: graph.F32, Bits: graph.FloatBits(graph.F32, 1)})
	} else {
		outputs := g.inlineElementwise(n.Sub, inputs)
		g.Score, g.Slope = outputs[0], outputs[1]
		if n.HasFactor() {
			g.Factors = outputs[graph.AttentionFactor:]
		}
	}
	l.add(g)
}

// heads reads x with its head dimension contiguous, through a copy if need be.
func (l *lowering) heads(x *graph.Node, walk graph.Layout) operand {
	last := len(walk.Shape) - 1
	if o := l.read(x, walk); o.layout.Strides[last] == walk.Strides[last] {
		return o
	}
	return operand{buffer: l.memory(x), dtype: x.DType, layout: walk}
}

// inlineElementwise adds a graph of constants and elementwise operations, and returns its outputs.
func (g *group) inlineElementwise(sub *graph.Graph, inputs []kernel.Value) []kernel.Value {
	values := make([]kernel.Value, len(sub.Nodes))
	pick := func(nodes []*graph.Node) (picked []kernel.Value) {
		for _, n := range nodes {
			picked = append(picked, values[n.ID])
		}
		return picked
	}
	for id, n := range sub.Nodes {
		if n.Op == graph.Input {
			values[id] = inputs[n.Index]
		} else {
			values[id] = g.instr(kernel.Instr{Op: n.Op, DType: n.DType, Args: pick(n.Args), Bits: n.Value})
		}
	}
	return pick(sub.Outputs)
}
