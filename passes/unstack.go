package passes

import (
	"slices"

	"github.com/gocompile/gocompile/graph"
	"github.com/gocompile/gocompile/graph/kernel"
)

// unstack has grouped products read each group's weights where they lie, and write each group's gradient where it
// belongs, so that no stack of them is made.
//
//	loop:  t[0] <- w0
//	loop:  t[1] <- w1               →    grouped_gemm:  y <- x·{w0 w1}
//	grouped_gemm:  y <- x·t
func unstack(s *schedule) {
	reads, writes := s.uses()
	gone, apart := map[*group]bool{}, map[*operand][]operand{}
	for id, b := range s.buffers {
		products, movers := reads[id], writes[id]
		isResult := len(movers) == 1
		if isResult {
			products, movers = movers, products
		}
		size := sliceSize(products)
		if b.Place != kernel.Arena || b.replaces != kernel.NoBuffer || size == 0 || len(movers)*size*b.dtype.Size() != b.Bytes {
			continue
		}
		ends := s.otherEnds(movers, size, gone)
		if len(ends) != products[0].g.space[0] || !isResult && len(movers[0].g.Body) > 1 {
			continue
		}
		for _, u := range movers {
			gone[u.g] = true
		}
		for _, u := range products {
			apart[u.o] = ends
		}
		if isResult {
			products[0].g.convertStore(products[0].o, movers[0].g)
		}
	}
	s.launches = slices.DeleteFunc(s.launches, func(launch []*group) bool { return gone[launch[0]] })
	for _, launch := range s.launches {
		launch[0].setApart(apart)
	}
}

// sliceSize returns the elements that each group has to itself, if all the uses are by grouped products that walk one
// slice for each group. Otherwise it returns 0.
func sliceSize(uses []use) (size int) {
	for _, u := range uses {
		if u.g.Kind != kernel.GroupedGEMM || u.o == &u.g.operands[0] || u.g.space[0] != uses[0].g.space[0] {
			return 0
		}
		low, high := u.o.layout.Narrow(0, 0, 1).Span()
		if size = u.o.layout.Strides[0]; size != uses[0].o.layout.Strides[0] || low < 0 || high >= size {
			return 0
		}
	}
	return size
}

// otherEnds returns where each slice of a stack comes from or goes to, if the uses are like loops that each move one
// whole slice. Otherwise it returns nil.
func (s *schedule) otherEnds(uses []use, size int, gone map[*group]bool) []operand {
	ends := make([]operand, len(uses))
	for _, u := range uses {
		g, at := u.g, u.o.layout.Offset/size
		if gone[g] || !g.isPointwise() || g.role != compute || s.commits(g) || len(g.operands) != 2 || len(g.Stores) != 1 ||
			u.o.layout.Offset%size != 0 || ends[at].layout.Shape != nil || g.call().Kernel.Key() != uses[0].g.call().Kernel.Key() {
			return nil
		}
		for _, o := range g.operands {
			if o.buffer == kernel.NoBuffer || !slices.Equal(o.layout.Shape, []int{size}) || o.layout.Strides[0] != 1 {
				return nil
			}
			if o.written != u.o.written {
				ends[at] = o
			}
		}
	}
	return ends
}

// convertStore has g store to o what a loop with one load and one store would make of that.
func (g *group) convertStore(o *operand, loop *group) {
	store := &g.Stores[slices.IndexFunc(g.Stores, func(s kernel.Store) bool { return &g.operands[s.Operand] == o })]
	values := make([]kernel.Value, len(loop.Body))
	for i, in := range loop.Body {
		if values[i] = store.Value; in.Op != graph.Input {
			in.Args = slices.Clone(in.Args)
			for j, arg := range in.Args {
				in.Args[j] = values[arg]
			}
			values[i] = g.instr(in)
		}
	}
	store.Value = values[loop.Stores[0].Value]
	o.dtype = g.Body[store.Value].DType
}

// setApart gives those of g's operands that have slices elsewhere a further operand for each.
func (g *group) setApart(apart map[*operand][]operand) {
	var parts []operand
	for i := range g.operands {
		o := &g.operands[i]
		for _, part := range apart[o] {
			part.layout = graph.Layout{Shape: g.space, Strides: slices.Clone(o.layout.Strides), Offset: part.layout.Offset + o.layout.Offset}
			part.layout.Strides[0] = 0
			parts = append(parts, part)
		}
		if apart[o] != nil {
			o.buffer, o.written, g.apart = kernel.NoBuffer, false, append(g.apart, i)
		}
	}
	g.operands = append(g.operands, parts...)
}
