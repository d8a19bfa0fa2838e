package passes

import (
	"github.com/gocompile/gocompile/graph"
	"github.com/gocompile/gocompile/graph/kernel"
)

// lower gives each value that needs memory a buffer, and a group that fills it. Views become strides,
// and the values with no memory become instructions of the groups that use them.
//
//	%1 = view f32[4,8] %w strides=[0,1]          loop over [4 8], reduced=1
//	%2 = mul %x %1                         →       v2 = mul (load x [8,1]) (load w [0,1])
//	%3 = sum %2 axes=[1]                           out [1,0] <- sum v2
func lower(s *schedule) {
	nodes := s.graph.LiveNodes()
	stored := materialized(s.graph, nodes, s.gpu)
	l := &lowering{
		schedule: s,
		homes:    map[*graph.Node]kernel.BufferID{},
		tuples:   map[*graph.Node][]kernel.BufferID{},
		inputs:   map[int]kernel.BufferID{},
		scalars:  s.newBuffer(kernel.Scalars, 0, graph.Type{}),
	}
	for _, n := range nodes {
		if stored[n.ID] {
			l.define(n)
		}
	}
	for _, w := range s.graph.Writes {
		if old := w.Value.Unshaped(); old.Len() > 0 && (old.Op != graph.Input || old.Index != w.Input) {
			input, own := l.input(w.Input, w.Value.Type), l.claim(w.Value)
			s.buffers[own].replaces = input
		}
	}
	for i, n := range s.graph.Outputs {
		if n.Len() > 0 {
			own := l.claim(n)
			s.buffers[own].Place, s.buffers[own].At = kernel.Output, i
		}
	}
}

type lowering struct {
	*schedule
	homes   map[*graph.Node]kernel.BufferID
	tuples  map[*graph.Node][]kernel.BufferID
	inputs  map[int]kernel.BufferID
	scalars kernel.BufferID
}

func (l *lowering) input(index int, t graph.Type) kernel.BufferID {
	if _, ok := l.inputs[index]; !ok {
		l.inputs[index] = l.newBuffer(kernel.Input, index, t)
	}
	return l.inputs[index]
}

// claim returns a buffer that holds n and is not yet an input, an output or a write.
func (l *lowering) claim(n *graph.Node) kernel.BufferID {
	id := l.memory(n)
	if b := l.buffers[id]; b.Place == kernel.Arena && b.replaces == kernel.NoBuffer {
		return id
	}
	id = l.newBuffer(kernel.Arena, 0, n.Type)
	l.add(l.fill(n, id, graph.RowMajor(n.Shape), n))
	return id
}

// memory returns the buffer that holds n in row-major order, and makes one if there is none.
func (l *lowering) memory(n *graph.Node) kernel.BufferID {
	n = n.Unshaped()
	if _, ok := l.homes[n]; !ok {
		l.define(n)
	}
	return l.homes[n]
}

// define adds the groups that compute n.
func (l *lowering) define(n *graph.Node) {
	switch {
	case n.Op == graph.Input:
		l.homes[n] = l.input(n.Index, n.Type)
	case n.Op == graph.Result:
		l.homes[n] = l.tuples[n.Args[0]][n.Index]
	case isAttention(n):
		l.attention(n)
	case n.Op.IsCollective():
		l.collective(n)
	case n.Op == graph.Check:
		g := newGroup(kernel.Loop, nil, n)
		g.role, g.text = check, n.Text
		g.fix(l.read(n.Args[0], graph.Layout{}), l.read(n.Args[1], graph.Layout{}))
		l.add(g)
	default:
		l.compute(n, l.newBuffer(kernel.Arena, 0, n.Type))
	}
}

func (l *lowering) compute(n *graph.Node, out kernel.BufferID) {
	switch {
	case isInlinable(n):
		l.add(l.fill(n, out, graph.RowMajor(n.Shape), n))
	case n.Op.IsReduction():
		l.reduce(n, out)
	case n.Op.IsProduct():
		l.product(n, out)
	case n.Op.IsConvolution():
		l.convolution(n, out)
	case n.Op == graph.Concat:
		start := 0
		for _, part := range n.Args {
			size := part.Shape[n.Index]
			l.add(l.fill(part, out, graph.RowMajor(n.Shape).Narrow(n.Index, start, size), n))
			start += size
		}
	case n.Op == graph.Update:
		l.begin(n, out)
		g := l.fill(n.Args[1], out, n.Layout(), n)
		g.role = patch
		l.add(g)
	case n.Op == graph.Gather || n.Op == graph.ScatterAdd:
		l.indexed(n, out)
	default:
		g, all := newGroup(kernel.KindOf(n.Op), n.Shape, n), graph.RowMajor(n.Shape)
		for _, arg := range n.Args {
			g.fix(l.read(arg, all))
		}
		g.fix(operand{buffer: out, dtype: n.DType, layout: all, written: true})
		l.add(g)
	}
	l.homes[n] = out
}

func newGroup(kind kernel.Kind, space []int, n *graph.Node) *group {
	g := &group{Kernel: kernel.Kernel{Kind: kind}, space: space, region: n.Region, pos: n.Pos}
	g.credit(n.Pos)
	return g
}

// fill returns a loop that writes x through a layout of its shape, as part of computing n.
func (l *lowering) fill(x *graph.Node, out kernel.BufferID, to graph.Layout, n *graph.Node) *group {
	// Loop over the shape in which x was computed, where its operands are affine.
	if reshaped, ok := to.Reshape(x.Unshaped().Shape); ok {
		x, to = x.Unshaped(), reshaped
	}
	if refined, ok := to.Reshape(l.affineShape(x)); ok {
		to = refined
	}
	g := newGroup(kernel.Loop, to.Shape, n)
	g.store(out, to, l.value(g, x, graph.RowMajor(to.Shape)))
	return g
}

// affineShape returns x's shape, with its dimensions split where a view that it is computed from would otherwise need
// a copy.
func (l *lowering) affineShape(x *graph.Node) []int {
	shape, seen := x.Shape, map[*graph.Node]bool{}
	var visit func(n *graph.Node)
	visit = func(n *graph.Node) {
		n = n.Unshaped()
		if _, stored := l.homes[n]; seen[n] || stored && n.Op != graph.View {
			return
		}
		seen[n] = true
		if n.Op != graph.View {
			for _, arg := range n.Args {
				visit(arg)
			}
		} else if _, affine := graph.RowMajor(shape).Through(n.Layout()); !affine {
			if finer, ok := refine(shape, n.Shape); ok {
				shape = finer
			}
		}
	}
	visit(x)
	return shape
}

// begin gives out the value of n's first operand, which n then changes in part.
func (l *lowering) begin(n *graph.Node, out kernel.BufferID) {
	base := n.Args[0].Unshaped()
	g := l.fill(base, out, graph.RowMajor(base.Shape), n)
	// A view or a constant is computed afresh even if it has memory, and then this is no copy.
	if home, ok := l.homes[base]; ok && g.operands[0].buffer == home {
		g.role = seed
	}
	l.add(g)
}

func (l *lowering) reduce(n *graph.Node, out kernel.BufferID) {
	x := n.Args[0]
	var kept, folded []int
	for d := range x.Shape {
		if n.Axes.Has(d) {
			folded = append(folded, d)
		} else {
			kept = append(kept, d)
		}
	}
	order := append(kept, folded...)
	walk := graph.RowMajor(x.Shape).Permute(order)
	g := newGroup(kernel.Loop, walk.Shape, n)
	if g.Reduced = len(folded); !walk.IsContiguous() {
		g.order = &walk
	}
	g.store(out, graph.RowMajor(n.Shape).Expand(x.Shape).Permute(order), g.apply(n.Op, n.DType, l.value(g, x, walk)))
	l.add(g)
}

// read returns an operand that walks n's elements in memory.
func (l *lowering) read(n *graph.Node, walk graph.Layout) operand {
	for n.Op == graph.View {
		through, ok := walk.Through(n.Layout())
		if !ok {
			break
		}
		n, walk = n.Args[0], through
	}
	if n.Op == graph.Scalar {
		return l.scalar(n, walk.Shape)
	}
	return operand{buffer: l.memory(n), dtype: n.DType, layout: walk}
}

func (l *lowering) scalar(n *graph.Node, space []int) operand {
	const slot = 8
	at := graph.Layout{Shape: space, Strides: make([]int, len(space)), Offset: n.Index * slot / n.DType.Size()}
	return operand{buffer: l.scalars, dtype: n.DType, layout: at}
}

// dequantize is value for a graph.Dequantize.
func (l *lowering) dequantize(g *group, n *graph.Node, walk graph.Layout) kernel.Value {
	args := []kernel.Value{g.load(operand{buffer: kernel.NoBuffer, dtype: graph.I64, layout: walk})}
	for _, part := range n.Args {
		args = append(args, g.load(operand{buffer: l.memory(part), dtype: part.DType, layout: spread(walk.Shape, nil)}))
	}
	v := g.instr(kernel.Instr{Op: graph.Dequantize, DType: graph.F32, Args: args, Bits: graph.Bits(n.Index)})
	if n.DType != graph.F32 {
		v = g.apply(graph.Cast, n.DType, v)
	}
	return v
}

// value adds to g the instructions for the elements of n that walk reaches.
func (l *lowering) value(g *group, n *graph.Node, walk graph.Layout) kernel.Value {
	known := map[*graph.Node]kernel.Value{}
	var visit func(n *graph.Node) kernel.Value
	visit = func(n *graph.Node) (v kernel.Value) {
		if v, ok := known[n]; ok {
			return v
		}
		_, stored := l.homes[n]
		switch {
		case n.Op == graph.Const:
			v = g.instr(kernel.Instr{Op: graph.Const, DType: n.DType, Bits: n.Value})
		case n.Op == graph.Scalar:
			v = g.load(l.scalar(n, g.space))
		case n.Op == graph.Iota:
			v = g.load(operand{buffer: kernel.NoBuffer, dtype: n.DType, layout: walk})
		case n.Op == graph.View:
			if through, ok := walk.Through(n.Layout()); ok {
				v = l.value(g, n.Args[0], through)
			} else {
				v = g.load(l.read(n, walk))
			}
		case stored:
			v = g.load(l.read(n, walk))
		case n.Op == graph.Gather:
			v = l.gathered(g, n, walk)
		case n.Op == graph.Dequantize:
			v = l.dequantize(g, n, walk)
		default:
			args := make([]kernel.Value, len(n.Args))
			for i, arg := range n.Args {
				args[i] = visit(arg)
			}
			v = g.apply(n.Op, n.DType, args...)
			g.credit(n.Pos)
		}
		known[n] = v
		return v
	}
	return visit(n)
}
