package passes

import (
	"slices"

	"github.com/gocompile/gocompile/graph"
	"github.com/gocompile/gocompile/graph/kernel"
)

// group is one call of a kernel, in a form that can still grow.
type group struct {
	kernel.Kernel // but for its Rank and Operands
	space         []int
	operands      []operand
	fixed         int // leading operands whose position gives their meaning
	// apart lists the operands of a grouped product that have no buffer, but a matrix for each group. Those matrices end
	// the operands.
	apart []int

	sweeps []graph.Sweep // of a convolution
	order  *graph.Layout // of a reduction over outer dimensions: how it walks the value that it folds

	role       role
	text       string             // of a check
	collective *kernel.Collective // that it starts or waits for
	toHost     bool               // its results belong in the host's arena
	region     int
	pos        *graph.Pos
	sources    []*graph.Pos // of all its operations
}

// credit notes that g computes something from the user's source at these places.
func (g *group) credit(places ...*graph.Pos) {
	for _, pos := range places {
		if pos != nil && (len(g.sources) == 0 || *g.sources[len(g.sources)-1] != *pos) {
			g.sources = append(g.sources, pos)
		}
	}
}

// role marks the groups that are not plain definitions of a buffer's elements.
type role uint8

const (
	compute role = iota
	seed         // copies a whole buffer for a patch to change, unless that can be done in place
	patch        // changes elements that an earlier group wrote
	check        // reads two operands on the host
	start        // of a collective, whose operands are whole buffers
	wait         // for a collective, with the same operands
)

// isKernel reports whether g is neither a check nor a part of a collective.
func (g *group) isKernel() bool { return g.role < check }

// operand is a walk over a buffer. Its layout's shape is the group's space.
type operand struct {
	buffer  kernel.BufferID
	dtype   graph.DType
	layout  graph.Layout
	written bool
	// unshared keeps it apart from operands that look the same. A gather's table is read beyond its layout, and a
	// kernel should not change because two of its sizes happen to be equal.
	unshared bool
}

func (o operand) access() kernel.Access {
	return kernel.Access{Buffer: o.buffer, Offset: o.layout.Offset, Strides: o.layout.Strides}
}

func (o operand) sameElements(p operand) bool {
	return o.buffer == p.buffer && !o.unshared && !p.unshared && o.layout.Equal(p.layout)
}

// isPointwise reports whether g is a loop with no reduction.
func (g *group) isPointwise() bool { return g.Kind == kernel.Loop && g.Reduced == 0 && g.isKernel() }

// isScalar reports whether g computes single numbers from single numbers.
func (g *group) isScalar() bool { return g.isPointwise() && graph.Len(g.space) == 1 }

// isProduct reports whether g is a matrix product, grouped or not, or a convolution.
func (g *group) isProduct() bool { return g.IsProduct() || g.Kind == kernel.Convolution }

// rows and row split a loop's space into the dimensions that it keeps and those that it reduces.
func (g *group) rows() []int { return g.space[:len(g.space)-g.Reduced] }
func (g *group) row() []int  { return g.space[len(g.space)-g.Reduced:] }

// fix appends operands whose position gives their meaning.
func (g *group) fix(operands ...operand) {
	g.operands = append(g.operands, operands...)
	g.fixed = len(g.operands)
}

// instr returns the value of an instruction, which it appends unless the body has it.
func (g *group) instr(in kernel.Instr) kernel.Value {
	from := 0
	if len(in.Args) > 0 {
		from = int(slices.Max(in.Args)) + 1
	}
	for i := from; i < len(g.Body); i++ {
		if old := &g.Body[i]; old.Op == in.Op && old.DType == in.DType && old.Operand == in.Operand && old.Bits == in.Bits &&
			slices.Equal(old.Args, in.Args) {
			return kernel.Value(i)
		}
	}
	g.Body = append(g.Body, in)
	return kernel.Value(len(g.Body) - 1)
}

func (g *group) apply(op graph.Op, dtype graph.DType, args ...kernel.Value) kernel.Value {
	return g.instr(kernel.Instr{Op: op, DType: dtype, Args: args})
}

// load returns the elements that o walks, or those some way further on. If g itself stores them, memory is not involved.
func (g *group) load(o operand, further ...kernel.Value) kernel.Value {
	for _, store := range g.Stores {
		if g.operands[store.Operand].sameElements(o) {
			return store.Value
		}
	}
	at := slices.IndexFunc(g.operands[g.fixed:], func(p operand) bool { return p.sameElements(o) && p.dtype == o.dtype })
	if at < 0 {
		at, g.operands = len(g.operands)-g.fixed, append(g.operands, o)
	}
	op := graph.Input
	if o.buffer == kernel.NoBuffer {
		op = graph.Iota
	}
	return g.instr(kernel.Instr{Op: op, DType: o.dtype, Operand: g.fixed + at, Args: further})
}

func (g *group) store(to kernel.BufferID, l graph.Layout, v kernel.Value) {
	g.Stores = append(g.Stores, kernel.Store{Operand: len(g.operands), Value: v})
	g.operands = append(g.operands, operand{buffer: to, dtype: g.Body[v].DType, layout: l, written: true})
}

// absorb adds the loop n's stores to g, with the instructions that are wanted, or with nil all. The operands
// are n's, carried over to g's space.
func (g *group) absorb(n *group, operands []operand, wanted []bool) {
	values := make([]kernel.Value, len(n.Body))
	for i, in := range n.Body {
		if wanted != nil && !wanted[i] {
			continue
		}
		in.Args = slices.Clone(in.Args)
		for j, arg := range in.Args {
			in.Args[j] = values[arg]
		}
		if in.Op == graph.Input || in.Op == graph.Iota {
			values[i] = g.load(operands[in.Operand], in.Args...)
		} else {
			values[i] = g.instr(in)
		}
	}
	for _, store := range n.Stores {
		g.store(operands[store.Operand].buffer, operands[store.Operand].layout, values[store.Value])
	}
}

func (g *group) call() kernel.Call {
	k := g.Kernel
	own := len(g.operands)
	if g.apart != nil {
		own -= len(g.apart) * g.space[0]
	}
	k.Operands = make([]kernel.Operand, own)
	args := make([]kernel.Access, own)
	for i, o := range g.operands[:own] {
		k.Operands[i].DType, args[i] = o.dtype, o.access()
	}
	for i, part := range g.operands[own:] {
		arg := &args[g.apart[i/g.space[0]]]
		arg.Parts = append(arg.Parts, part.access())
	}
	c := kernel.NewCall(&k, g.space, args)
	c.Sweeps = g.sweeps
	return c
}

// spread returns the layout over space that walks a row-major value of the given shape, whose
// dimension i runs along dimension dims[i] of the space.
func spread(space, shape []int, dims ...int) graph.Layout {
	l := graph.Layout{Shape: space, Strides: make([]int, len(space))}
	for i, stride := range graph.RowMajor(shape).Strides {
		l.Strides[dims[i]] = stride
	}
	return l
}
