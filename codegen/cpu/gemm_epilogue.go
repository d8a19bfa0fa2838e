package cpu

import (
	"github.com/gocompile/gocompile/codegen"
	"github.com/gocompile/gocompile/graph"
	"github.com/gocompile/gocompile/graph/kernel"
)

// finish applies the epilogue to complete sums, and performs the stores. If K is split, sums are
// those of the first split, and the others are added in order.
func (f *gemmFrame) finish(batch value, rows, columns interval, sums gemmMatrix) {
	args := []*value{&batch, &rows.begin, &rows.end, &columns.begin, &columns.end, &sums.start, &sums.stride}
	f.helper("finish", args, func(f *gemmFrame) {
		body := f.batchBody(batch)
		f.Loop(rows.begin, rows.end, 1, func(i value) {
			row := body.At(f.a.dim, i)
			f.forSpans(f.b.dim, columns, func(j value, span codegen.Span) {
				terms := sums.at(i.Sub(rows.begin), j.Sub(columns.begin)).start
				sum := f.Var(terms.LoadVector(f.Lanes, value{}))
				f.If(f.isSplit(), func() {
					f.Loop(f.Int(1), f.tiling.splits, 1, func(split value) {
						sum.Set(sum.Get().Add(terms.At(split.Mul(f.tiling.splitSize)).LoadVector(f.Lanes, value{})))
					})
				})
				point := row.Across(j, span)
				f.supplySum(point, sum.Get())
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

// storeDirectly has the microkernel perform the epilogue of the tile at here, if that is allowed and
// the epilogue is no more than it does anyway: to store the product, or the product plus a load.
// It returns whether it did.
func (f *gemmFrame) storeDirectly(tile *gemmTile, here *codegen.Body, allowed value) value {
	never := allowed.Const(0)
	matrix := func(operand int) (m gemmMatrix, ok bool) {
		o := here.Operands[operand]
		return gemmMatrix{o.Start, o.Strides[f.a.dim]}, o.Steps[f.b.dim] == kernel.Unit
	}
	store := f.k.Stores[0]
	out, ok := matrix(store.Operand)
	if !ok || len(f.k.Stores) > 1 {
		return never
	}
	if store.Value != f.product {
		operand, ok := f.addedLoad(store.Value)
		if !ok {
			return never
		}
		addend, ok := matrix(operand)
		if !ok {
			return never
		}
		allowed = allowed.And(tile.adds.Not()) // the microkernel has only one addend
		tile.addend, tile.adds = chooseMatrix(allowed, addend, tile.addend), tile.adds.Or(allowed)
	}
	tile.out = chooseMatrix(allowed, out, tile.out)
	return allowed
}

// addedLoad returns x if v is the product plus the load of operand x.
func (f *gemmFrame) addedLoad(v kernel.Value) (operand int, ok bool) {
	if in := f.k.Body[v]; in.Op == graph.Add {
		for i, arg := range in.Args {
			if other := f.k.Body[in.Args[1-i]]; arg == f.product && other.Op == graph.Input {
				return other.Operand, true
			}
		}
	}
	return 0, false
}
