package cpu

import (
	"github.com/gocompile/gocompile/codegen"
	"github.com/gocompile/gocompile/graph/kernel"
)

func (t Target) generateGEMM(k *kernel.Kernel) string {
	return define(k, func(outer *frame) {
		f := newGEMMFrame(outer, t.newGEMM(k))
		f.If(f.phase.Eq(f.Int(gemmPackShared)), func() { f.forTasks(f.packShared) })
		f.If(f.phase.Eq(f.Int(gemmMultiply)), f.multiplyTasks)
		if f.ragged == notRagged {
			f.If(f.phase.Eq(f.Int(gemmAddSplits)), func() { f.forTasks(f.addSplits) })
		}
	})
}

// gemmBlock is a rectangle of the product, summed over a range of K.
type gemmBlock struct {
	batch, split         value
	rows, columns, depth interval
}

// ofA and ofB return the parts of the factors that the block needs.
func (b gemmBlock) ofA() gemmRegion { return gemmRegion{b.batch, b.rows, b.depth} }
func (b gemmBlock) ofB() gemmRegion { return gemmRegion{b.batch, b.columns, b.depth} }

func chooseBlock(cond value, yes, no gemmBlock) gemmBlock {
	return gemmBlock{
		batch:   cond.Select(yes.batch, no.batch),
		split:   cond.Select(yes.split, no.split),
		rows:    chooseInterval(cond, yes.rows, no.rows),
		columns: chooseInterval(cond, yes.columns, no.columns),
		depth:   chooseInterval(cond, yes.depth, no.depth),
	}
}

// multiplyTasks performs a range of tasks. Those that differ only in their rows are merged into one
// block, so that tasks can be small and B still be packed once for many rows.
func (f *gemmFrame) multiplyTasks() {
	t, task := f.tiling, f.Var(f.begin)
	lastTask := t.splits.Mul(t.columnBlocks).Mul(t.batches).Mul(t.rowTasks).Plus(-1)
	f.While(func() value { return task.Get().Lt(f.end) }, func() {
		block, merged := f.blockAt(task.Get(), f.end.Sub(task.Get()))
		task.Set(task.Get().Add(merged))
		next, _ := f.blockAt(task.Get().Min(lastTask), t.maxMerged)
		switch {
		case f.raggedRows():
			f.multiplyGroups(block, next)
		case f.mayUseDots():
			f.IfElse(t.method.Eq(f.Int(byTiles)), func() { f.multiply(block, next) }, func() { f.multiplyFewRows(block.batch, block.columns) })
		default:
			f.multiply(block, next)
		}
	})
}

// blockAt returns the block of as many tasks as can be merged, from task on and at most limit.
// Groups lie within column blocks, so that a range of tasks has both large and small ones.
func (f *gemmFrame) blockAt(task, limit value) (block gemmBlock, merged value) {
	t := f.tiling
	at := unravel(task, t.splits, t.columnBlocks, t.batches, t.rowTasks)
	split, columnBlock, batch, rowTask := at[0], at[1], at[2], at[3]
	merged = limit.Min(t.rowTasks.Sub(rowTask)).Min(t.maxMerged)
	block = gemmBlock{
		batch:   batch,
		split:   split,
		rows:    f.whole(f.a.dim).from(rowTask.Mul(t.taskRows), merged.Mul(t.taskRows)),
		columns: f.whole(f.b.dim).piece(columnBlock, t.blockColumns),
		depth:   f.whole(f.depthDim).piece(split, t.splitDepth.Times(f.stepDepth)),
	}
	if f.raggedDepth() {
		begin := f.Var(f.Int(0))
		f.For(f.Int(0), batch, 1, func(earlier value) { begin.Set(f.group(earlier, begin.Get()).end) })
		block.depth = f.group(batch, begin.Get())
	}
	return block, merged
}

// group returns the indices of a group along the ragged dimension, given where it begins.
func (f *gemmFrame) group(index, begin value) interval {
	size := f.operands[0].Move(0, index).Start.Load()
	return interval{begin, begin.Add(size.Clamp(f.Int(0), f.dims[f.ragged].Sub(begin)))}
}

// multiplyGroups computes a block whose rows may belong to several groups. The rows that are left
// after the last group form one more, which sums over nothing.
func (f *gemmFrame) multiplyGroups(block, next gemmBlock) {
	groups, last := f.dims[0], f.dims[0].Plus(-1)
	index, begin := f.Var(f.Int(0)), f.Var(f.Int(0))
	f.Do(func() value {
		part, leftOver := block, index.Get().Eq(groups)
		part.batch = index.Get().Min(last)
		end := leftOver.Select(block.rows.end, f.group(part.batch, begin.Get()).end)
		part.rows = interval{begin.Get().Max(block.rows.begin), end.Min(block.rows.end)}
		part.depth.end = leftOver.Select(block.depth.begin, block.depth.end)
		begin.Set(end)
		f.Do(func() value { // on to the next group that is not empty
			index.Set(index.Get().Plus(1))
			return index.Get().Lt(groups).And(f.group(index.Get().Min(last), end).end.Eq(end))
		})

		rest, more := block, end.Lt(block.rows.end)
		rest.batch, rest.rows.begin = index.Get().Min(last), end
		f.If(part.rows.begin.Lt(part.rows.end), func() { f.multiply(part, chooseBlock(more, rest, next)) })
		return more
	})
}

// multiply computes a block. A slice of B stays in L2 while the rows of A pass by:
//
//	for each slice of K:       stage B
//	  for each strip of rows:  stage A
//	    for each row of tiles: multiply them, and after the last slice apply the epilogue
//
// Each slice and strip prefetches its successor, and the last ones the start of the block next.
func (f *gemmFrame) multiply(block, next gemmBlock) {
	t, body, sums := f.tiling, f.batchBody(block.batch), f.sumsOf(block)
	begin, sliceDepth := f.Var(block.depth.begin), t.sliceDepth.Times(f.stepDepth)
	f.Do(func() value { // at least once, since an empty sum still has its zeros stored
		slice := gemmSlice{gemmBlock: block}
		slice.depth = block.depth.from(begin.Get(), sliceDepth)
		slice.first, slice.last = slice.depth.begin.Eq(block.depth.begin), slice.depth.end.Eq(block.depth.end)
		slice.b = f.stage(f.b, t.b, body, slice.ofB())

		nextSlice := block
		nextSlice.depth.begin = slice.depth.end
		nextSlice = chooseBlock(slice.last, next, nextSlice)
		nextSlice.depth = nextSlice.depth.from(nextSlice.depth.begin, sliceDepth)
		f.prefetchDuring(slice.gemmBlock, f.b, t.b, nextSlice.ofB().unlessAt(slice.ofB()))

		f.forPieces(block.rows, f.Int(stripRows), func(rows interval) {
			strip := slice
			strip.rows = rows
			strip.a = f.stage(f.a, t.a, body, strip.ofA())
			strip.sums = sums.at(rows.begin.Sub(block.rows.begin).Mul(t.keepsSums), f.Int(0))

			nextStrip := slice.gemmBlock
			nextStrip.rows.begin = rows.end
			nextStrip = chooseBlock(rows.end.Eq(block.rows.end), nextSlice, nextStrip)
			nextStrip.rows = nextStrip.rows.from(nextStrip.rows.begin, f.Int(stripRows))
			f.prefetchDuring(strip.gemmBlock, f.a, t.a, nextStrip.ofA().unlessAt(strip.ofA()))

			f.multiplyStrip(strip)
		})
		begin.Set(slice.depth.end)
		return slice.last.Not()
	})
}

// sumsOf returns where a block's sums wait for more terms or for the epilogue. It has room for whole tiles.
func (f *gemmFrame) sumsOf(block gemmBlock) gemmMatrix {
	t := f.tiling
	own := gemmMatrix{f.scratch.PointerTo(codegen.F32).At(t.sumsOffset), t.sumsStride}
	if f.ragged != notRagged {
		return own
	}
	return chooseMatrix(f.isSplit(), f.splitSums(block.batch, block.split).at(block.rows.begin, block.columns.begin), own)
}

func (f *gemmFrame) isSplit() value {
	if f.ragged != notRagged {
		return f.Const(codegen.Bool.Scalar(), 0)
	}
	return f.tiling.splits.Gt(f.Int(1))
}

// splitSums returns the sums over one split of K. The workspace has them as [batch][split][row][column].
func (f *gemmFrame) splitSums(batch, split value) gemmMatrix {
	t := f.tiling
	offset := t.sumsOffset.Add(batch.Mul(t.splits).Add(split).Mul(t.splitSize))
	return gemmMatrix{f.workspace.PointerTo(codegen.F32).At(offset), t.sumsStride}
}

// addSplits finishes one row of tiles from the sums of all splits, which it adds in order to the first.
func (f *gemmFrame) addSplits(task value) {
	batch, tileRow := task.DivMod(f.dims[f.a.dim].CeilDiv(f.tileRows))
	rows := f.whole(f.a.dim).piece(tileRow, f.Int(f.tileRows))
	sums := f.splitSums(batch, f.Int(0)).at(rows.begin, f.Int(0))
	f.Loop(f.Int(0), rows.size().Mul(sums.stride), f.Lanes, func(i value) {
		terms := sums.start.At(i)
		sum := f.Var(terms.LoadVector(f.Lanes, value{}))
		f.Loop(f.Int(1), f.tiling.splits, 1, func(split value) {
			sum.Set(sum.Get().Add(terms.At(split.Mul(f.tiling.splitSize)).LoadVector(f.Lanes, value{})))
		})
		terms.Store(sum.Get())
	})
	f.finish(batch, rows, f.whole(f.b.dim), sums)
}

// gemmSlice is a block over one slice of K, with its factors staged.
type gemmSlice struct {
	gemmBlock
	first, last value // whether it is the block's first slice, and its last
	a, b        gemmView
	sums        gemmMatrix
}

// multiplyStrip computes the tiles of s. A whole tile with a simple epilogue goes straight from the
// registers to the output, and any other by way of s.sums.
func (f *gemmFrame) multiplyStrip(s gemmSlice) {
	zero, body := f.Int(0), f.batchBody(s.batch)
	finishing := s.last.And(f.isSplit().Not())
	f.Loop(s.rows.begin, s.rows.end, f.tileRows, func(row value) {
		rows := s.rows.from(row, f.Int(f.tileRows))
		inStrip := row.Sub(s.rows.begin)
		sums := s.sums.at(inStrip.Mul(f.tiling.keepsSums), zero)
		unfinished := f.Var(s.columns.begin)
		f.Loop(s.columns.begin, s.columns.end, f.tileColumns, func(column value) {
			columns := s.columns.from(column, f.Int(f.tileColumns))
			inBlock := column.Sub(s.columns.begin)
			tile := f.newTile(sums.at(zero, inBlock), s.first.Not())
			tile.a, tile.b = s.a.from(inStrip, f.a.panel), s.b.fromPanel(inBlock)
			tile.rows, tile.steps = rows.size(), f.stepsIn(s.depth.size())

			here := body.At(f.a.dim, row).At(f.b.dim, column)
			f.If(finishing, func() { f.prefetchEpilogue(here) })
			whole := rows.size().Eq(f.Int(f.tileRows)).And(columns.size().And(f.Int(f.Lanes - 1)).Eq(zero))
			direct := f.storeDirectly(&tile, here, finishing.And(whole))
			unfinished.Set(direct.Select(columns.end, unfinished.Get()))
			f.multiplyTile(tile, columns.size())
		})
		f.If(finishing.And(unfinished.Get().Lt(s.columns.end)), func() {
			f.finish(s.batch, rows, interval{unfinished.Get(), s.columns.end}, sums.at(zero, unfinished.Get().Sub(s.columns.begin)))
		})
	})
}
