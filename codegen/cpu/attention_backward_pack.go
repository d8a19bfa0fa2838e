package cpu

import (
	"github.com/gocompile/gocompile/codegen"
	"github.com/gocompile/gocompile/graph/kernel"
)

// withHead emits body as a helper, so that whole and split heads share its code, and calls it for a piece of a head.
func (a attender) withHead(name string, keyHead, piece value, body func(a attender, m gradientMemory, piece value)) {
	a.outline(name, func(f *frame) {
		a, own := a.newAttender(f), f.Params[len(f.Params)-2:]
		body(a, a.gradientMemory(own[0]), own[1])
	}, keyHead, piece)
}

// packQueries packs one of the row blocks of a key head's group.
func (a attender) packQueries(keyHead, groupBlock value) {
	a.withHead("pack_queries", keyHead, groupBlock, func(a attender, m gradientMemory, groupBlock value) {
		member, rowBlock := groupBlock.DivMod(a.rowBlocks)
		head, block := m.body.At(kernel.GroupDim, member), a.blockAt(rowBlock, a.Int(0))
		from := func(operand int) headRows { return a.headRows(head, operand, kernel.QueryDim) }
		first := member.Mul(a.padded).Add(block.firstRow)
		at := first.Times(a.rowWords)
		a.Loop(a.Int(0), block.rows, 1, func(i value) {
			row, at := block.firstRow.Add(i), at.Add(i.Times(a.rowWords))
			a.prefetchRows(row.Plus(rowsAhead), from(kernel.Q), from(kernel.DOut), from(kernel.Out))
			a.packRow(m.queries.toProject.At(at), from(kernel.Q).row(row), a.depth, a.earlyScale)
			a.packRow(m.dOuts.toProject.At(at), from(kernel.DOut).row(row), a.depth, value{})
			m.baselines.At(first.Add(i)).Store(baseline(from(kernel.LSE).row(row).Load()))
		})
		if a.stepDepth > 1 {
			a.packPairedColumns(m.queries.toBlend.At(at), from(kernel.Q), block.firstRow)
			a.packPairedColumns(m.dOuts.toBlend.At(at), from(kernel.DOut), block.firstRow)
		}
		a.sumDeltas(m.deltas.At(first), m, m.dOuts.toProject.At(at), from(kernel.Out), block)
	})
}

// sumDeltas stores DOut·Out for the rows of a block. Summed in project's order, that cancels dOut·V exactly where
// one key has all the weight.
func (a attender) sumDeltas(deltas value, m gradientMemory, dOuts value, outs headRows, block scoreBlock) {
	if a.stepDepth > 1 { // that order is the instruction's, so it is the diagonal of a product
		a.packPanel(m.dKeys, outs, block.firstRow, value{})
		a.project(m.scores, dOuts, m.dKeys, block.rows, value{})
		a.Loop(a.Int(0), block.rows, 1, func(i value) { deltas.At(i).Store(m.scores.At(i.Times(a.width + 1)).Load()) })
		return
	}
	const together = 4 // each term waits for the last, so several rows are summed side by side
	a.Loop(a.Int(0), block.rows, together, func(first value) {
		dOuts, rows := dOuts.At(first.Times(a.depth)).Opaque(), make([]value, together)
		for i := range rows {
			rows[i] = outs.row(block.firstRow.Add(first).Plus(i)).Opaque()
		}
		sums := a.Vars(together, a.Const(codegen.F32.Scalar(), 0))
		a.Loop(a.Int(0), a.Int(a.headDim), 1, func(d value) {
			for i, sum := range sums {
				sum.Set(dOuts.At(d).Skip(i*a.depth).Load().MulAdd(rows[i].At(d).Load().Convert(codegen.F32), sum.Get()))
			}
		})
		for i, sum := range sums {
			deltas.At(first).Skip(i).Store(sum.Get())
		}
	})
}

// packKeys packs one of a key head's keyTiles.
func (a attender) packKeys(keyHead, tile value) {
	a.withHead("pack_keys", keyHead, tile, func(a attender, m gradientMemory, tile value) {
		into, first := a.keyTile(m, tile), tile.Times(a.width)
		keys, values := a.headRows(m.body, kernel.K, kernel.SourceDim), a.headRows(m.body, kernel.V, kernel.SourceDim)
		a.packPanel(into.keys, keys, first, value{})
		a.packPanel(into.values, values, first, value{})
		a.prefetchPanels(first.Plus(a.width), keys, values)
		a.packKeyRows(into.keyRows, keys, first)
	})
}

// packKeyRows packs a lane tile of keys as rows of sumColumns words, each for the keys of one step.
func (a attender) packKeyRows(into value, keys headRows, first value) {
	if a.stepDepth == 1 && !a.interleaves() {
		a.Loop(a.Int(0), a.Int(a.width), 1, func(i value) {
			a.packRow(into.At(i.Times(a.sumColumns())), keys.row(first.Add(i)), a.sumColumns(), value{})
		})
		return
	}
	half := a.Lanes / 2
	a.Loop(a.Int(0), a.Int(a.width), 2, func(i value) {
		key, step := first.Add(i), into.At(i.Times(a.sumColumns()/2))
		if a.stepDepth > 1 {
			a.forPieces(a.depth, a.Lanes, func(d, mask value) { step.At(d).Store(a.pairRows(keys, key, d, mask)) })
			return
		}
		a.forPieces(half, half, func(_, mask value) {
			even, odd := loadWide(keys.row(key), half, mask), loadWide(keys.row(key.Plus(1)), half, mask)
			step.Store(even.Shuffle(odd, a.Lanes, func(lane int) int { return lane/2 + lane%2*half }))
		})
	})
}
