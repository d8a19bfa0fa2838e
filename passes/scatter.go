package passes

import (
	"slices"

	"github.com/gocompile/gocompile/graph"
	"github.com/gocompile/gocompile/graph/kernel"
)

// fuseScatters has a grouped product's epilogue add its rows to a table, if a scatter is all that reads them.
// The product takes the scatter's place, by when the table has its first value.
//
//	grouped_gemm:  y <- x·w                 loop:          t <- 0
//	loop:          t <- 0              →    grouped_gemm:  t[i] <- t[i] + x·w
//	scatter_add:   t[i] += y
func fuseScatters(s *schedule) {
	reads, writes := s.uses()
	for at, launch := range s.launches {
		scatter := launch[0]
		if scatter.Kind != kernel.ScatterAdd {
			continue
		}
		rows := scatter.operands[kernel.FromOperand]
		if b := s.buffers[rows.buffer]; b.Place != kernel.Arena || b.replaces != kernel.NoBuffer || len(reads[rows.buffer]) > 1 || len(writes[rows.buffer]) != 1 {
			continue
		}
		made := writes[rows.buffer][0]
		awaited := slices.ContainsFunc(made.g.operands, func(o operand) bool {
			return o.written && o.buffer != rows.buffer && slices.ContainsFunc(reads[o.buffer], func(u use) bool { return u.at <= at })
		})
		if !awaited && canScatter(made.g, *made.o, scatter) {
			launch[0], s.launches[made.at] = made.g.scattering(made.o, scatter), nil
		}
	}
	s.launches = slices.DeleteFunc(s.launches, func(launch []*group) bool { return launch == nil })
}

// canScatter reports whether a scatter adds, row for row, what g stores to o.
func canScatter(g *group, o operand, scatter *group) bool {
	rows, table := scatter.operands[kernel.FromOperand], scatter.operands[kernel.IntoOperand]
	return g.Ragged == kernel.RaggedM && g.role == compute && table.dtype == graph.F32 && table.layout.Strides[kernel.WidthDim] == 1 &&
		slices.Equal(g.space[1:3], scatter.space[:2]) && slices.Equal(o.layout.Strides[1:3], rows.layout.Strides[:2]) && o.layout.Offset == rows.layout.Offset
}

// scattering returns a copy of g that, in place of storing to o, performs a scatter of that.
func (g *group) scattering(o *operand, scatter *group) *group {
	onProduct := func(o operand) operand { // from [index, width, table]
		o.layout = graph.Layout{Shape: g.space, Strides: []int{0, o.layout.Strides[kernel.IndexDim], o.layout.Strides[kernel.WidthDim], 0}, Offset: o.layout.Offset}
		return o
	}
	fused, table := *g, scatter.operands[kernel.IntoOperand]
	fused.role, fused.Body, fused.Stores, fused.operands = patch, slices.Clone(g.Body), slices.Clone(g.Stores), slices.Clone(g.operands)
	fused.credit(scatter.sources...)
	store := &fused.Stores[slices.IndexFunc(g.Stores, func(s kernel.Store) bool { return &g.operands[s.Operand] == o })]
	further := fused.rowOffset(onProduct(scatter.operands[kernel.IndexOperand]), scatter.space[kernel.TableDim], table.layout.Strides[kernel.TableDim])
	table.unshared = true
	fused.operands[store.Operand] = onProduct(table)
	old := fused.instr(kernel.Instr{Op: graph.Input, DType: table.dtype, Operand: store.Operand, Args: []kernel.Value{further}})
	store.Value, store.Args = fused.apply(graph.Add, table.dtype, old, store.Value), []kernel.Value{further}
	return &fused
}
