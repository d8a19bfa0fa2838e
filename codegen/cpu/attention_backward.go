package cpu

import (
	"github.com/gocompile/gocompile/codegen"
	"github.com/gocompile/gocompile/graph/kernel"
)

// The backward pass sums DK and DV over a key head's row blocks in order, and DQ over its lane tiles in order. With
// heads enough for the threads, a task is a whole key head. Otherwise heads are split: one task finishes a lane tile
// of DK and DV, and another a row block of DQ. Both compute the scores, which makes seven products of five, but no
// sum is shared and the bits are the same.
const (
	preparePhase = iota // classify blocks, and if heads are split, pack them into the workspace
	keysPhase
	queriesPhase // only if heads are split
)

// interleaves reports whether a row of DQ is summed as two interleaved halves, over the even and the odd
// keys. That fills a vector that is twice as wide as the head.
func (g blocking) interleaves() bool { return 2*g.headDim <= g.Lanes }

// sumColumns returns the floats that a row of DQ takes while it is being summed.
func (g blocking) sumColumns() int {
	if g.headDim <= g.Lanes {
		return g.Lanes
	}
	return roundUpTo(g.headDim, g.width)
}

// keyTileWords returns the size of a keyTile.
func (g blocking) keyTileWords() int { return (2*g.depth + g.sumColumns()) * g.width / g.stepDepth }

func (t Target) bindAttentionGrad(c kernel.Call) Binding {
	g, keyHeads := t.blocking(c.Kernel), c.Dims[kernel.BatchDim]*c.Dims[kernel.KeyHeadDim]
	prepare, classBytes := g.classification(c)
	tiles, rowBlocks := divUp(c.Dims[kernel.SourceDim], g.width), c.Dims[kernel.GroupDim]*divUp(c.Dims[kernel.QueryDim], blockRows)
	rows := c.Dims[kernel.GroupDim] * roundUpTo(c.Dims[kernel.QueryDim], g.rowUnit)
	ofRows, own := 2*rows*g.depth+2*roundUpTo(rows, lineOfF32), (2*g.depth+5*blockRows)*g.width
	packing := packCost * float64(ofRows+tiles*g.keyTileWords())

	if threads := t.threads(); tiles == 1 || 5*roundUpTo(keyHeads, threads) <= 7*keyHeads {
		headWords := ofRows + g.keyTileWords()
		return Binding{
			Block:     newBlock(c, prepare.Tasks, classBytes, 0, headWords),
			Phases:    []Phase{prepare, {Tasks: keyHeads, Cost: packing + g.blockCost(5)*float64(rowBlocks*tiles)}, {}},
			Workspace: classBytes,
			Scratch:   f32Size * (own + headWords + rows*g.sumColumns()),
		}
	}
	headWords := ofRows + tiles*g.keyTileWords()
	return Binding{
		Block: newBlock(c, prepare.Tasks, classBytes, 1, headWords),
		Phases: []Phase{
			prepare.And(Phase{Tasks: keyHeads * (rowBlocks + tiles), Cost: packing / float64(rowBlocks+tiles)}),
			{Tasks: keyHeads * tiles, Cost: g.blockCost(4) * float64(rowBlocks)},
			{Tasks: keyHeads * rowBlocks, Cost: g.blockCost(3) * float64(tiles)},
		},
		Workspace: classBytes + f32Size*keyHeads*headWords,
		Scratch:   f32Size * (own + blockRows*g.sumColumns()),
	}
}

func (t Target) generateAttentionGrad(k *kernel.Kernel) Routine {
	return define(k, func(f *frame) { t.runPhases(f, attender.prepareGradients, attender.differentiate) })
}

// gradientMemory is what a task of the backward pass works in, for one key head.
type gradientMemory struct {
	index []value       // of the key head, in the batch and among its heads
	body  *codegen.Body // at those
	split value

	dKeys, dValues                            value // adjacent panels
	scores, slopes, factors, weights, dScores value // blocks
	dQueries                                  value // the sums of the task's rows

	// The packed head lies in the workspace if it is split. Otherwise it is the task's own, and has one keyTile.
	queries, dOuts    packedRows // of the whole group
	baselines, deltas value      // a float for each of those rows: its LSE, and DOut·Out
	keyTiles          value
}

// packedRows are rows in the forms that project and blend take. For words of one element, those are the same.
type packedRows struct{ toProject, toBlend value }

// keyTile is the panels of a lane tile, and the same keys as the right factor of DQ.
type keyTile struct{ keys, values, keyRows value }

func (a attender) gradientMemory(keyHead value) gradientMemory {
	take, panel, block := carve(a.scratch), a.Int(a.depth*a.width), a.Int(blockRows*a.width)
	m := gradientMemory{
		index: unravel(keyHead, a.dims[:kernel.GroupDim]...), split: a.own(splitWord).Ne(a.Int(0)),
		dKeys: take(panel), dValues: take(panel), scores: take(block), slopes: take(block), factors: take(block),
		weights: take(block), dScores: take(block),
	}
	m.body = a.at(a.body(), m.index...)
	own := take(m.split.Select(a.Int(0), a.own(headWordsWord)))
	m.dQueries = take(a.Int(0))

	take = carve(m.split.Select(a.packedHeads().At(keyHead.Mul(a.own(headWordsWord))), own))
	rows := a.dims[kernel.GroupDim].Mul(a.padded)
	for _, p := range []*packedRows{&m.queries, &m.dOuts} {
		p.toProject = take(rows.Times(a.depth))
		p.toBlend = p.toProject.At(rows.Times(a.depth - a.rowWords))
	}
	floats := rows.CeilDiv(lineOfF32).Times(lineOfF32)
	m.baselines, m.deltas, m.keyTiles = take(floats), take(floats), take(a.Int(0))
	return m
}

func (a attender) keyTile(m gradientMemory, tile value) keyTile {
	take, panel := carve(m.keyTiles.At(m.split.Select(tile, a.Int(0)).Times(a.keyTileWords())).Opaque()), a.Int(a.rowWords*a.width)
	return keyTile{take(panel), take(panel), take(a.Int(0))}
}

// groupBlocks returns the row blocks of all the queries of a key head.
func (a attender) groupBlocks() value { return a.dims[kernel.GroupDim].Mul(a.rowBlocks) }

func (a attender) prepareGradients(task value) {
	a.classifyOr(task, func(task value) {
		keyHead, piece := task.DivMod(a.groupBlocks().Add(a.laneTiles))
		tile := piece.Sub(a.groupBlocks())
		a.IfElse(tile.Lt(a.Int(0)), func() { a.packQueries(keyHead, piece) }, func() { a.packKeys(keyHead, tile) })
	})
}

// span is the indices [begin, end) in generated code, of which there is at least one.
type span struct{ begin, end value }

// allOr returns all of count indices if whole holds, and otherwise just one.
func allOr(whole, count, one value) span {
	return span{whole.Select(count.Const(0), one), whole.Select(count, one.Plus(1))}
}

// differentiate performs a task of either later phase. It finishes the gradients whose terms it covers.
func (a attender) differentiate(task value) {
	ofKeys, whole := a.phase.Eq(a.Int(keysPhase)), a.own(splitWord).Eq(a.Int(0))
	ofQueries := whole.Or(ofKeys.Not())
	keyHead, piece := task.DivMod(whole.Select(a.Int(1), ofKeys.Select(a.laneTiles, a.groupBlocks())))
	member, rowBlock := piece.DivMod(a.rowBlocks)
	tiles, members := allOr(ofQueries, a.laneTiles, fromBothEnds(piece, a.laneTiles)), allOr(ofKeys, a.dims[kernel.GroupDim], member)
	blocks := allOr(ofKeys, a.rowBlocks, fromBothEnds(rowBlock, a.rowBlocks))
	rows := span{blocks.begin.Times(blockRows), blocks.end.Times(blockRows).Min(a.padded)}

	m := a.gradientMemory(keyHead)
	sumsOf := func(member, row value) value {
		return m.dQueries.At(member.Sub(members.begin).Mul(a.padded).Add(row.Sub(rows.begin)).Times(a.sumColumns()))
	}
	sums, bothPanels := members.end.Sub(members.begin).Mul(rows.end.Sub(rows.begin)).Times(a.sumColumns()), a.Int(2*a.depth*a.width)
	a.If(whole, func() { a.Loop(a.Int(0), a.groupBlocks(), 1, func(block value) { a.packQueries(keyHead, block) }) })

	a.withCare(func(careful value) value {
		spoilt := a.Var(careful)
		a.If(ofQueries, func() { a.clear(m.dQueries, sums) })
		a.Loop(tiles.begin, tiles.end, 1, func(tile value) {
			a.If(whole, func() { a.packKeys(keyHead, tile) })
			a.If(ofKeys, func() { a.clear(m.dKeys, bothPanels) })
			keys := a.keyTile(m, tile)
			a.Loop(members.begin, members.end, 1, func(member value) {
				head := m.body.At(kernel.GroupDim, member)
				a.forBlocks(append(m.index[:kernel.GroupDim:kernel.GroupDim], member), tile, blocks, func(block scoreBlock) {
					first := member.Mul(a.padded).Add(block.firstRow).Opaque()
					a.differentiateScores(m, keys, head, block, first)
					a.If(ofKeys, func() {
						a.multiply(a.blend(m.dValues, m.dOuts.toBlend.At(first.Times(a.rowWords)), m.weights, block.rows, careful, m.scores))
						a.multiply(a.blend(m.dKeys, m.queries.toBlend.At(first.Times(a.rowWords)), m.dScores, block.rows, careful, m.scores))
					})
					a.If(ofQueries, func() { a.addToQueries(sumsOf(member, block.firstRow), m, keys, block.rows, careful) })
				})
			})
			a.If(ofKeys, func() {
				spoilt.Set(spoilt.Get().Or(a.hasNaN(m.dKeys, bothPanels)))
				a.unpackPanel(a.headRows(m.body, kernel.DK, kernel.SourceDim), tile.Times(a.width), m.dKeys, a.lateScale)
				a.unpackPanel(a.headRows(m.body, kernel.DV, kernel.SourceDim), tile.Times(a.width), m.dValues, value{})
			})
		})
		a.If(ofQueries, func() { spoilt.Set(spoilt.Get().Or(a.hasNaN(m.dQueries, sums))) })
		return spoilt.Get()
	})
	a.If(ofQueries, func() {
		a.Loop(members.begin, members.end, 1, func(member value) {
			into := a.headRows(m.body.At(kernel.GroupDim, member), kernel.DQ, kernel.QueryDim)
			a.Loop(rows.begin, rows.end.Min(into.count), 1, func(i value) { a.finishQuery(into.row(i), sumsOf(member, i)) })
		})
	})
}

// differentiateScores leaves a block's P in the weights, and its dS in dScores. first is its first packed row.
//
//	P = exp(S - LSE)    dS = P · (dOut Vᵀ - delta) · slope
//	dV += Pᵀ dOut       dK += dSᵀ Q       dQ += dS K
func (a attender) differentiateScores(m gradientMemory, tile keyTile, head *codegen.Body, block scoreBlock, first value) {
	a.project(m.scores, m.queries.toProject.At(first.Times(a.rowWords)), tile.keys, block.rows, a.lateScale)
	a.adjust(head, block, m.scores, m.slopes, m.factors)
	a.project(m.dScores, m.dOuts.toProject.At(first.Times(a.rowWords)), tile.values, block.rows, value{})
	a.fillSteps(block.rows, []value{m.weights, m.dScores}, func(row value) [][]value {
		var weights, dScores []value
		for v := range a.width / a.Lanes {
			at := row.Times(a.width).Plus(v * a.Lanes)
			weight := a.weight(a.vector(m.scores.At(at)), m.baselines.At(first.Add(row)).Load())
			dScore := weight.Mul(a.timesFactor(a.vector(m.dScores.At(at)), m.factors, at).Sub(m.deltas.At(first.Add(row)).Load()))
			if hasSlope(a.k) {
				slope := a.vector(m.slopes.At(at))
				dScore = slope.Eq(a.splat(0)).Select(slope, dScore.Mul(slope))
			}
			weights, dScores = append(weights, a.timesFactor(weight, m.factors, at)), append(dScores, dScore)
		}
		if a.stepDepth > 1 {
			a.dScoreRows(m).At(row.Times(a.width / a.stepDepth)).Store(joinAsBF16(dScores[0], dScores[1]).Bitcast(codegen.F32))
		}
		return [][]value{weights, dScores}
	})
}

// dScoreRows returns dS with a word for each step along the keys. Pairs take the half that the weights leave free.
func (a attender) dScoreRows(m gradientMemory) value {
	if a.stepDepth == 1 {
		return m.dScores
	}
	return m.weights.Skip(blockRows * a.width / a.stepDepth)
}

func (a attender) addToQueries(sums value, m gradientMemory, tile keyTile, rows, careful value) {
	words, perStep := a.width/a.stepDepth, 1
	if a.interleaves() {
		perStep = 2
	}
	a.multiply(blockProduct{
		into: sums, rows: rows, columns: a.sumColumns(), steps: a.Int(words / perStep), adds: true,
		left: a.dScoreRows(m), leftRow: words, leftStep: perStep, interleaved: a.interleaves(), leftScores: m.scores, careful: careful,
		right: tile.keyRows,
	})
}

// finishQuery stores a row of DQ from its sums.
func (a attender) finishQuery(into, sums value) {
	lanes := a.Lanes
	if a.interleaves() {
		lanes /= 2
	}
	a.forPieces(roundUpTo(a.headDim, lanes), lanes, func(d, mask value) {
		sum := a.vector(sums.At(d))
		if a.interleaves() {
			even := sum.Shuffle(sum, lanes, func(lane int) int { return 2 * lane })
			sum = even.Add(sum.Shuffle(sum, lanes, func(lane int) int { return 2*lane + 1 }))
		}
		a.storeRounded(into.At(d), sum.Mul(a.scale), mask)
	})
}
