package cpu

import (
	"github.com/gocompile/gocompile/codegen"
	"github.com/gocompile/gocompile/graph"
	"github.com/gocompile/gocompile/graph/kernel"
)

// finish applies the epilogue to complete sums, and performs the stores.
func (f *gemmFrame) finish(batch value, rows, columns interval, sums gemmMatrix) {
	args := []*value{&batch, &rows.begin, &rows.end, &columns.begin, &columns.end, &sums.start, &sums.stride}
	f.helper("finish", args, func(f *gemmFrame) {
		body := f.batchBody(batch).Move(f.a.dim, rows.begin).Move(f.b.dim, columns.begin)
		f.Loop(f.Int(0), rows.size(), 1, func(i value) {
			row := body.At(f.a.dim, i)
			f.forSpans(f.b.dim, interval{f.Int(0), columns.size()}, func(j value, span codegen.Span) {
				point := row.Across(j, span)
				f.supplySum(point, sums.at(i, j).start.LoadVector(f.Lanes, value{}))
				point.Store(f.k.Stores...)
			})
		})
	})
}

// supplySum gives point the product, and its casts to bf16 where one instruction makes those.
func (f *gemmFrame) supplySum(point *codegen.Body, sum value) {
	point.Supply(f.product, sum)
	for v := range kernel.Value(len(f.k.Body)) {
		if from, ok := castFrom(f.k, v, graph.BF16); ok && from == f.product && f.paired() {
			point.Supply(v, roundSum(sum))
		}
	}
}

// simpleEpilogue is one that the microkernel can perform on its registers. It stores the product,
// which it may first round to bf16, and then add to a load of f32.
type simpleEpilogue struct {
	rounds      bool
	addend, out int // operands
	outType     graph.DType
}

const noAddend = -1

// findSimpleEpilogue returns k's epilogue if it is simple, and nil otherwise.
func (g *gemm) findSimpleEpilogue(k *kernel.Kernel) *simpleEpilogue {
	contiguous := func(operand int) bool { return k.Operands[operand].Steps[g.b.dim] == kernel.Unit }
	store := k.Stores[0]
	if len(k.Stores) > 1 || !contiguous(store.Operand) {
		return nil
	}
	e, v := &simpleEpilogue{addend: noAddend, out: store.Operand, outType: k.Operands[store.Operand].DType}, store.Value
	if sum := k.Body[v]; sum.Op == graph.Add {
		for i, arg := range sum.Args {
			if load := k.Body[arg]; load.Op == graph.Input && contiguous(load.Operand) {
				e.addend, v = load.Operand, sum.Args[1-i]
			}
		}
	}
	if g.paired() {
		rounded, _ := castFrom(k, v, graph.F32)
		if from, ok := castFrom(k, rounded, graph.BF16); ok {
			e.rounds, v = true, from
		}
	}
	if v != g.product {
		return nil
	}
	return e
}

// storeDirectly has the microkernel perform the epilogue of the tile at here, if that is allowed and
// the epilogue is simple. It returns whether it did.
func (f *gemmFrame) storeDirectly(tile *gemmTile, here *codegen.Body, allowed value) value {
	e := f.simple
	if e == nil {
		return allowed.Const(0)
	}
	matrix := func(operand int) gemmMatrix {
		o := here.Operands[operand]
		return gemmMatrix{o.Start.PointerTo(codegen.F32), o.Strides[f.a.dim]}
	}
	switch {
	case e.addend == noAddend:
	case e.rounds:
		tile.lateAddend = matrix(e.addend)
	default:
		allowed = allowed.And(tile.adds.Not()) // the load takes the place of earlier sums
		tile.addend, tile.adds = chooseMatrix(allowed, matrix(e.addend), tile.addend), tile.adds.Or(allowed)
	}
	if e.rounds {
		tile.rounds = allowed
	}
	tile.out = chooseMatrix(allowed, matrix(e.out), tile.out)
	return allowed
}
