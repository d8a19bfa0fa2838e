package cpu

import (
	"github.com/gocompile/gocompile/codegen"
	"github.com/gocompile/gocompile/graph"
	"github.com/gocompile/gocompile/graph/kernel"
)

// defineFinish returns the routine that applies the epilogue to a matrix of complete sums, and performs the stores.
func (g *gemm) defineFinish(k *kernel.Kernel) Routine {
	return g.definePart(k.Name(), g.epilogue.extract(k), func(f partFrame) {
		f.corner.Hoist(codegen.Stored(f.k.Stores)...)
		f.Loop(f.Int(0), f.rows, 1, func(i value) {
			row, sums := f.corner.At(partRows, i), f.matrix.row(i).Opaque()
			row.Anchor()
			row.Hoist(codegen.Stored(f.k.Stores)...)
			f.forSpans(f.columns, f.Lanes, func(j, mask value) {
				point := row.Across(j, codegen.Span{Dim: partColumns, Lanes: f.Lanes, Mask: mask})
				f.supplySum(point, sums.At(j).LoadVector(f.Lanes, value{}))
				point.Store(f.k.Stores...)
			})
		})
	})
}

// supplySum gives point the product, and its casts to bf16 where one instruction makes those.
func (f partFrame) supplySum(point *codegen.Body, sum value) {
	product := f.k.Sum()
	for v := range kernel.Value(len(f.k.Body)) {
		if from, ok := castFrom(f.k, v, graph.BF16); ok && from == product && f.roundSum != nil {
			point.Supply(v, f.roundSum(sum))
		} else if v == product {
			point.Supply(v, sum)
		}
	}
}

// defineAdd returns the routine that adds the sums of all splits of K, in order, to those of the first:
//
//	void add(float *sums, i64 count, i64 splits, i64 splitSize)
func (g *gemm) defineAdd() Routine {
	return Routine{"product_add", []codegen.Type{floatsType, wordType, wordType, wordType}, func(f *codegen.Func) {
		sums, count, splits, splitSize := f.Params[0], f.Params[1], f.Params[2], f.Params[3]
		f.Loop(f.Int(1), splits, 1, func(split value) {
			terms := sums.At(split.Mul(splitSize))
			f.Loop(f.Int(0), count, g.Lanes, func(i value) {
				sums.At(i).Store(sums.At(i).LoadVector(g.Lanes, value{}).Add(terms.At(i).LoadVector(g.Lanes, value{})))
			})
		})
	}}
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
	if len(k.Stores) > 1 || k.Scatters() || !contiguous(store.Operand) {
		return nil
	}
	e, v := &simpleEpilogue{addend: noAddend, out: store.Operand, outType: k.Operands[store.Operand].DType}, store.Value
	if sum := k.Body[v]; sum.Op == graph.Add {
		for i, arg := range sum.Args {
			if load := k.Body[arg]; isPlainLoad(load) && contiguous(load.Operand) {
				e.addend, v = load.Operand, sum.Args[1-i]
			}
		}
	}
	if g.roundSum != nil {
		rounded, _ := castFrom(k, v, graph.F32)
		if from, ok := castFrom(k, rounded, graph.BF16); ok {
			e.rounds, v = true, from
		}
	}
	if v != k.Sum() {
		return nil
	}
	return e
}
