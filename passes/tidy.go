package passes

import (
	"slices"

	"github.com/gocompile/gocompile/graph"
	"github.com/gocompile/gocompile/graph/kernel"
)

// tidy drops the stores that fusion left unread, and gives each loop the fewest dimensions, in memory
// order. Loops that do the same to tensors of different shapes then have the same kernel.
//
//	loop over [2 3 4]:  t <- x·2;  y <- exp(x·2)    →    loop over [24]:  y <- exp(x·2)
func tidy(s *schedule) {
	needed := make([]bool, len(s.buffers))
	for id, b := range s.buffers {
		needed[id] = b.Place == kernel.Output || b.replaces != kernel.NoBuffer
	}
	var kept [][]*group
	for _, launch := range slices.Backward(s.launches) {
		g := launch[0]
		if g.isKernel() && !slices.ContainsFunc(g.operands, func(o operand) bool { return o.written && needed[o.buffer] }) {
			continue
		}
		if len(g.Stores) > 0 {
			g.prune(needed)
		}
		if g.Kind == kernel.Loop && g.isKernel() {
			g.coalesce()
		}
		for _, o := range g.operands {
			if !o.written && o.buffer != kernel.NoBuffer {
				needed[o.buffer] = true
			}
		}
		kept = append(kept, launch)
	}
	slices.Reverse(kept)
	s.launches = kept
}

// prune rebuilds g with just the stores to needed buffers, and what they depend on.
func (g *group) prune(needed []bool) {
	old := *g
	old.Stores = slices.DeleteFunc(old.Stores, func(s kernel.Store) bool { return !needed[old.operands[s.Operand].buffer] })
	wanted := make([]bool, len(old.Body))
	for _, store := range old.Stores {
		wanted[store.Value] = true
	}
	for i, in := range slices.Backward(old.Body) {
		wanted[i] = wanted[i] || in.Op == graph.MatMul
		for _, arg := range in.Args {
			wanted[arg] = wanted[arg] || wanted[i]
		}
	}
	g.Body, g.Stores, g.operands = nil, nil, slices.Clone(old.operands[:old.fixed])
	g.absorb(&old, old.operands, wanted)
}

// coalesce orders a loop's kept and reduced dimensions by stride, and joins those that every operand
// walks as one.
func (g *group) coalesce() {
	lead := g.operands[g.Stores[0].Operand].layout
	if g.Reduced > 0 {
		if i := slices.IndexFunc(g.operands, func(o operand) bool { return o.layout.Broadcasts() == 0 }); i >= 0 {
			lead = g.operands[i].layout
		}
	}
	order, kept := lead.ByStride(), len(g.rows())
	rows := g.joinDims(slices.DeleteFunc(slices.Clone(order), func(d int) bool { return d >= kept }))
	row := g.joinDims(slices.DeleteFunc(order, func(d int) bool { return d < kept }))
	dims := append(rows, row...)

	space := make([]int, max(len(dims), 1))
	space[0] = 1
	for d, dim := range dims {
		space[d] = dim.size
	}
	for i, o := range g.operands {
		strides := make([]int, len(space))
		for d, dim := range dims {
			strides[d] = o.layout.Strides[dim.innermost]
		}
		g.operands[i].layout = graph.Layout{Shape: space, Strides: strides, Offset: o.layout.Offset}
	}
	g.space, g.Reduced = space, len(row)
}

// joinedDim is a run of dimensions that are walked as one, with the stride of the innermost.
type joinedDim struct{ size, innermost int }

func (g *group) joinDims(order []int) []joinedDim {
	var dims []joinedDim
	for _, d := range order {
		size, last := g.space[d], len(dims)-1
		switch {
		case size == 1:
		case last >= 0 && !slices.ContainsFunc(g.operands, func(o operand) bool {
			return o.layout.Strides[dims[last].innermost] != o.layout.Strides[d]*size
		}):
			dims[last] = joinedDim{dims[last].size * size, d}
		default:
			dims = append(dims, joinedDim{size, d})
		}
	}
	return dims
}
