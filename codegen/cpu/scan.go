package cpu

import (
	"github.com/gocompile/gocompile/codegen"
	"github.com/gocompile/gocompile/graph/kernel"
)

// The dimensions of a Scan.
const scanRowDim, scanSumDim = 0, 1

// scanSpace returns the rows of a Scan. Each is summed strictly in order, so vectors help only where
// the rows lie side by side in memory; each lane then has a row to itself.
func scanSpace(k *kernel.Kernel) space {
	if steps := k.Operands[0].Steps; steps[scanRowDim] == kernel.Unit && steps[scanSumDim] == kernel.Any {
		return space{lane: scanRowDim}
	}
	return space{outer: []int{scanRowDim}, lane: noLanes}
}

func (t Target) generateScan(k *kernel.Kernel) Routine {
	elem := codegen.ElemOf(k.Operands[0].DType)
	wide := elem
	if k.Operands[0].DType.IsFloat() {
		wide = codegen.F64
	}
	return define(k, func(f *frame) {
		w := walker{frame: f, target: t}
		f.forTasks(func(task value) {
			w.walk(f.body(), f.tile(scanSpace(k), 0, task), func(b *codegen.Body, _, _ value) {
				span := b.Span()
				sum := f.Var(f.Const(wide.Vector(span.Lanes), 0))
				f.Loop(f.Int(0), f.dims[scanSumDim], 1, func(i value) {
					in, out := b.Operands[0].Move(scanSumDim, i), b.Operands[1].Move(scanSumDim, i)
					sum.Set(sum.Get().Add(in.Load(span).Convert(wide)))
					out.Store(span, sum.Get().Convert(elem))
				})
			})
		})
	})
}

func (t Target) bindScan(c kernel.Call) Binding {
	rows, n := scanSpace(c.Kernel).extent(c.Dims), c.Dims[scanSumDim]
	tile := rows.cut(taskElements / n)
	return Binding{
		Block:  newBlock(c, tile.rows, tile.columns),
		Phases: []Phase{{Tasks: rows.tiles(tile), Cost: t.vectors(tile) * float64(n) * vectorCost(c.Kernel)}},
	}
}
