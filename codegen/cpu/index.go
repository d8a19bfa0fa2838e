package cpu

import (
	"github.com/gocompile/gocompile/codegen"
	"github.com/gocompile/gocompile/graph"
	"github.com/gocompile/gocompile/graph/kernel"
)

var (
	rowSpace     = space{outer: []int{kernel.IndexDim}, lane: kernel.WidthDim}
	scatterSpace = space{outer: []int{kernel.TableDim}, lane: kernel.WidthDim}
	columnSpace  = space{outer: []int{kernel.WidthDim}, lane: noLanes}
)

// tableRow returns the row of the table that b's index names.
func (f *frame) tableRow(b *codegen.Body) value {
	index := b.Operands[kernel.IndexOperand].Load(b.Span()).Convert(codegen.I64)
	return index.Clamp(f.Int(0), f.dims[kernel.TableDim].Plus(-1))
}

// byColumns reports whether the table's columns are contiguous, rather than its rows.
func byColumns(k *kernel.Kernel, table int) bool {
	return k.Operands[table].Steps[kernel.TableDim] == kernel.Unit
}

// gatherSpace has vectors along the rows that are picked, or else along the indices.
func gatherSpace(k *kernel.Kernel) space {
	if byColumns(k, kernel.FromOperand) && k.Operands[kernel.IntoOperand].Steps[kernel.IndexDim] == kernel.Unit {
		return space{outer: []int{kernel.WidthDim}, lane: kernel.IndexDim}
	}
	return rowSpace
}

func (t Target) generateGather(k *kernel.Kernel) Routine {
	return define(k, func(f *frame) {
		w := walker{frame: f, target: t}
		f.forTasks(func(task value) {
			tile := f.tile(gatherSpace(k), 0, task)
			if tile.lane == kernel.IndexDim {
				w.walk(f.body(), tile, func(b *codegen.Body, _, _ value) {
					b.Operands[kernel.IntoOperand].Store(b.Span(), b.Operands[kernel.FromOperand].LoadFurther(b.Span(), f.tableRow(b)))
				})
				return
			}
			w.rows(f.body(), tile, func(b *codegen.Body, _ value) {
				w.columns(b.At(kernel.TableDim, f.tableRow(b)), tile, func(b *codegen.Body, _ value) {
					b.Operands[kernel.IntoOperand].Store(b.Span(), b.Operands[kernel.FromOperand].Load(b.Span()))
				})
			})
		})
	})
}

func (t Target) bindGather(c kernel.Call) Binding { return t.bindTiles(c, gatherSpace(c.Kernel)) }

// generateScatterAdd gives each task a tile of the table. The task reads all the indices in order
// and adds the rows that fall in its tile, so no two tasks write the same element. Contiguous columns are
// added to one at a time, and a task has some of those.
func (t Target) generateScatterAdd(k *kernel.Kernel) Routine {
	add := func(b *codegen.Body, _ value) {
		into, span := b.Operands[kernel.IntoOperand], b.Span()
		into.Store(span, codegen.Apply(graph.Add, into.Start.Elem, into.Load(span), b.Operands[kernel.FromOperand].Load(span)))
	}
	return define(k, func(f *frame) {
		w := walker{frame: f, target: t}
		f.forTasks(func(task value) {
			if byColumns(k, kernel.IntoOperand) {
				w.rows(f.body(), f.tile(columnSpace, 0, task), func(b *codegen.Body, _ value) {
					w.rows(b, f.whole(rowSpace), func(b *codegen.Body, i value) { add(b.At(kernel.TableDim, f.tableRow(b)), i) })
				})
				return
			}
			tile := f.tile(scatterSpace, 0, task)
			w.rows(f.body(), f.whole(rowSpace), func(b *codegen.Body, _ value) {
				row := f.tableRow(b)
				f.If(tile.firstRow.Le(row).And(row.Lt(tile.endRow)), func() { w.columns(b.At(kernel.TableDim, row), tile, add) })
			})
		})
	})
}

func (t Target) bindScatterAdd(c kernel.Call) Binding {
	if byColumns(c.Kernel, kernel.IntoOperand) {
		all, indices := columnSpace.extent(c.Dims), c.Dims[kernel.IndexDim]
		tile := all.cut(taskElements / indices)
		return Binding{Block: newBlock(c, tile.rows, tile.columns), Phases: []Phase{{Tasks: all.tiles(tile), Cost: float64(tile.rows * indices)}}}
	}
	// Columns divide evenly whatever the indices are, so they are cut first. Each further cut of the
	// rows reads the indices once more, which pays only if there is a vector to add for each reading.
	const tileColumns, mostShards = 256, 16
	table, indices := scatterSpace.extent(c.Dims), c.Dims[kernel.IndexDim]
	columns := extent{1, table.columns}.cut(tileColumns).columns
	shards := max(1, min(mostShards, columns/t.Lanes, indices*columns/(8*taskElements)))
	tile := extent{divUp(table.rows, shards), columns}
	cost := float64(indices) + t.vectors(extent{indices / shards, columns})*vectorCost(c.Kernel)
	return Binding{Block: newBlock(c, tile.rows, tile.columns), Phases: []Phase{{Tasks: table.tiles(tile), Cost: cost}}}
}
