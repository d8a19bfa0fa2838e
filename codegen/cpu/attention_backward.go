package cpu

import (
	"github.com/gocompile/gocompile/codegen"
	"github.com/gocompile/gocompile/graph/kernel"
)

// paired reports whether a row of DQ is summed as two interleaved halves, over the even and the odd
// keys. That fills a vector that is twice as wide as the head.
func (g blocking) paired() bool { return 2*g.headDim <= g.Lanes }

// sumColumns returns the floats that a row of DQ takes while it is being summed.
func (g blocking) sumColumns() int {
	if g.headDim <= g.Lanes {
		return g.Lanes
	}
	return roundUpTo(g.headDim, g.width)
}

// bindAttentionGrad schedules three phases. The first classifies blocks. In the second, a task is one
// share of one head's keys, whose lane tiles are dealt out in turn to even out a causal mask. It
// finishes their DK and DV, and leaves their part of DQ in the workspace, as
// [key head][share][group][query]. The third adds up those parts in order.
func (t Target) bindAttentionGrad(c kernel.Call) Binding {
	// Each share costs a copy of DQ, so there are only as many as it takes to make enough tasks.
	const enoughTasks, leastTiles = 16, 4
	g, keyHeads := t.blocking(c.Kernel), c.Dims[kernel.BatchDim]*c.Dims[kernel.KeyHeadDim]
	classify, classBytes := g.classification(c)
	tiles, group := divUp(c.Dims[kernel.SourceDim], g.width), c.Dims[kernel.GroupDim]
	shares := max(1, min(divUp(enoughTasks, keyHeads), tiles/leastTiles))
	padded := roundUpTo(c.Dims[kernel.QueryDim], g.tileRows)
	blocks := group * divUp(padded, blockRows) * divUp(tiles, shares)
	return Binding{
		Block: newBlock(c, classify.Tasks, classBytes, shares),
		Phases: []Phase{
			classify,
			{Tasks: keyHeads * shares, Cost: g.blockCost(5) * float64(blocks)},
			{Tasks: keyHeads * group, Cost: 0.1 * float64(shares*padded*g.sumColumns())},
		},
		Workspace: classBytes + 4*keyHeads*shares*group*padded*g.sumColumns(),
		Scratch:   4 * ((4*g.depth+g.sumColumns()+4*blockRows)*g.width + 2*group*padded*(g.depth+1)),
	}
}

func (t Target) generateAttentionGrad(k *kernel.Kernel) Routine {
	return define(k, func(f *frame) { t.runPhases(f, attender.classify, attender.differentiate, attender.collect) })
}

// gradientScratch is the scratch of a task of the backward pass.
type gradientScratch struct {
	keys, values, dKeys, dValues     value // panels; the last two are adjacent
	keyRows                          value // the same keys, as the right factor of DQ
	scores, slopes, weights, dScores value // blocks
	queries, dOuts                   value // packed rows of the whole group; the queries are scaled
	baselines, deltas                value // a float for each of those rows: its LSE, and DOut·Out
}

func (a attender) gradientScratch() gradientScratch {
	take, rows := carve(a.scratch), a.dims[kernel.GroupDim].Mul(a.padded)
	panel, block, packed := a.Int(a.depth*a.width), a.Int(blockRows*a.width), rows.Times(a.depth)
	return gradientScratch{
		keys: take(panel), values: take(panel), dKeys: take(panel), dValues: take(panel),
		keyRows: take(a.Int(a.sumColumns() * a.width)),
		scores:  take(block), slopes: take(block), weights: take(block), dScores: take(block),
		queries: take(packed), dOuts: take(packed),
		baselines: take(rows), deltas: take(rows),
	}
}

// querySums returns the part of DQ that a task of the second phase leaves, and its size in floats.
func (a attender) querySums(task value) (start, floats value) {
	floats = a.dims[kernel.GroupDim].Mul(a.padded).Times(a.sumColumns())
	return a.workspace.At(a.own(classBytesWord)).PointerTo(codegen.F32).At(task.Mul(floats)), floats
}

func (a attender) differentiate(task value) {
	shares := a.own(sharesWord)
	index := unravel(task, a.dims[kernel.BatchDim], a.dims[kernel.KeyHeadDim], shares)
	keyHead, share := a.at(a.body(), index[:kernel.GroupDim]...), index[kernel.GroupDim]
	keys, values, s := a.headRows(keyHead, kernel.K, kernel.SourceDim), a.headRows(keyHead, kernel.V, kernel.SourceDim), a.gradientScratch()
	dQueries, floats := a.querySums(task)
	a.packQueries(s, keyHead)

	a.withCare(func(careful value) value {
		spoilt, bothPanels := a.Var(careful), a.Int(2*a.depth*a.width)
		a.clear(dQueries, floats)
		a.ForBy(share, a.laneTiles, shares, func(tile value) {
			first := tile.Times(a.width)
			a.packPanel(s.keys, keys, first, value{})
			a.packPanel(s.values, values, first, value{})
			a.prefetchPanels(tile.Add(shares).Times(a.width), keys, values)
			a.packKeyRows(s.keyRows, keys, first)
			a.clear(s.dKeys, bothPanels)
			a.Loop(a.Int(0), a.dims[kernel.GroupDim], 1, func(member value) {
				head := keyHead.At(kernel.GroupDim, member)
				a.forBlocks([]value{index[kernel.BatchDim], index[kernel.KeyHeadDim], member}, tile, func(block scoreBlock) {
					a.differentiateBlock(s, head, block, member.Mul(a.padded).Add(block.firstRow).Opaque(), dQueries, careful)
				})
			})
			spoilt.Set(spoilt.Get().Or(a.hasNaN(s.dKeys, bothPanels)))
			a.unpackPanel(a.headRows(keyHead, kernel.DK, kernel.SourceDim), first, s.dKeys)
			a.unpackPanel(a.headRows(keyHead, kernel.DV, kernel.SourceDim), first, s.dValues)
		})
		return spoilt.Get().Or(a.hasNaN(dQueries, floats))
	})
}

// differentiateBlock adds one block's terms to the three gradients. first is its first packed row.
//
//	P = exp(S - LSE)    dS = P · (dOut Vᵀ - delta) · slope
//	dV += Pᵀ dOut       dK += dSᵀ Q       dQ += dS K
func (a attender) differentiateBlock(s gradientScratch, head *codegen.Body, block scoreBlock, first, dQueries, careful value) {
	queries, dOuts := s.queries.At(first.Times(a.depth)), s.dOuts.At(first.Times(a.depth))
	a.project(s.scores, queries, s.keys, block.rows)
	a.adjust(head, block, s.scores, s.slopes)
	a.project(s.dScores, dOuts, s.values, block.rows)
	a.forBlockVectors(block.rows, func(row, at value, _ int) {
		weight := a.weight(a.vector(s.scores.At(at)), s.baselines.At(first.Add(row)).Load())
		dScore := weight.Mul(a.vector(s.dScores.At(at)).Sub(s.deltas.At(first.Add(row)).Load()))
		if hasSlope(a.k) {
			dScore = dScore.Mul(a.vector(s.slopes.At(at)))
		}
		s.weights.At(at).Store(weight)
		s.dScores.At(at).Store(dScore)
	})
	a.multiply(a.blend(s.dValues, dOuts, s.weights, block.rows, careful, s.scores))
	a.multiply(a.blend(s.dKeys, queries, s.dScores, block.rows, careful, s.scores))

	keysPerStep := 1
	if a.paired() {
		keysPerStep = 2
	}
	a.multiply(blockProduct{
		into: dQueries.At(first.Times(a.sumColumns())), rows: block.rows, columns: a.sumColumns(),
		steps: a.Int(a.width / keysPerStep), initial: keepSum,
		left: s.dScores, leftRow: a.width, leftStep: keysPerStep, paired: a.paired(), leftScores: s.scores, careful: careful,
		right: s.keyRows,
	})
}

// packQueries fills in what the scratch holds for each query of a key head's group.
func (a attender) packQueries(s gradientScratch, keyHead *codegen.Body) {
	a.Loop(a.Int(0), a.dims[kernel.GroupDim], 1, func(member value) {
		head, firstRow := keyHead.At(kernel.GroupDim, member), member.Mul(a.padded)
		from := func(operand int) headRows { return a.headRows(head, operand, kernel.QueryDim) }
		a.Loop(a.Int(0), a.padded, 1, func(i value) {
			row := firstRow.Add(i)
			a.prefetchRows(i.Plus(rowsAhead), from(kernel.Q), from(kernel.DOut), from(kernel.Out))
			a.packRow(s.queries.At(row.Times(a.depth)), from(kernel.Q).row(i), a.depth, a.scale)
			a.packRow(s.dOuts.At(row.Times(a.depth)), from(kernel.DOut).row(i), a.depth, value{})
			s.baselines.At(row).Store(baseline(from(kernel.LSE).row(i).Load()))
		})

		// Summed in project's order, delta cancels dOut·V exactly where one key has all the weight. Each
		// term waits for the last, so several rows are summed side by side.
		const together = 4
		a.Loop(a.Int(0), a.padded, together, func(first value) {
			dOuts, outs := s.dOuts.At(firstRow.Add(first).Times(a.depth)).Opaque(), make([]value, together)
			for i := range outs {
				outs[i] = from(kernel.Out).row(first.Plus(i)).Opaque()
			}
			deltas := a.Vars(together, a.Const(codegen.F32.Scalar(), 0))
			a.Loop(a.Int(0), a.Int(a.headDim), 1, func(d value) {
				for i, delta := range deltas {
					delta.Set(dOuts.At(d).Skip(i*a.depth).Load().MulAdd(outs[i].At(d).Load().Convert(codegen.F32), delta.Get()))
				}
			})
			for i, delta := range deltas {
				s.deltas.At(firstRow.Add(first)).Skip(i).Store(delta.Get())
			}
		})
	})
}

// packKeyRows packs a lane tile of keys as rows of sumColumns floats, two to a row if they are paired.
func (a attender) packKeyRows(into value, keys headRows, first value) {
	if !a.paired() {
		a.Loop(a.Int(0), a.Int(a.width), 1, func(i value) {
			a.packRow(into.At(i.Times(a.sumColumns())), keys.row(first.Add(i)), a.sumColumns(), value{})
		})
		return
	}
	half := a.Lanes / 2
	a.Loop(a.Int(0), a.Int(a.width), 2, func(i value) {
		a.forPieces(half, half, func(_, mask value) {
			even, odd := loadWide(keys.row(first.Add(i)), half, mask), loadWide(keys.row(first.Add(i).Plus(1)), half, mask)
			into.At(i.Times(half)).Store(even.Shuffle(odd, a.Lanes, func(lane int) int { return lane/2 + lane%2*half }))
		})
	})
}

// collect adds up the shares of one head's DQ.
func (a attender) collect(task value) {
	index, shares := unravel(task, a.dims[:kernel.QueryDim]...), a.own(sharesWord)
	dQueries := a.headRows(a.at(a.body(), index...), kernel.DQ, kernel.QueryDim)
	parts, floats := a.querySums(task.Div(a.dims[kernel.GroupDim]).Mul(shares))
	lanes := a.Lanes
	if a.paired() {
		lanes /= 2
	}
	a.Loop(a.Int(0), a.dims[kernel.QueryDim], 1, func(i value) {
		row := parts.At(index[kernel.GroupDim].Mul(a.padded).Add(i).Times(a.sumColumns()))
		a.forPieces(roundUpTo(a.headDim, lanes), lanes, func(d, mask value) {
			total := a.Var(a.vector(row.At(d)))
			a.For(a.Int(1), shares, 1, func(share value) { total.Set(total.Get().Add(a.vector(row.At(share.Mul(floats).Add(d))))) })
			sum := total.Get()
			if a.paired() {
				even := sum.Shuffle(sum, lanes, func(lane int) int { return 2 * lane })
				sum = even.Add(sum.Shuffle(sum, lanes, func(lane int) int { return 2*lane + 1 }))
			}
			storeRounded(dQueries.row(i).At(d), sum.Mul(a.scale), mask)
		})
	})
}
