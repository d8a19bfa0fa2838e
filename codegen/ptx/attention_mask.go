package ptx

import (
	"github.com/gocompile/gocompile/codegen"
	"github.com/gocompile/gocompile/graph/kernel"
)

// The mask is classified in square cells, which lie in the workspace as [mask][query cell][key cell].
// There is one mask for each point of those batch and head dimensions that it varies along.
const cellSize = 64

// The class of a region says what the mask does to some of its positions, so that of a union is an or.
// Positions past the end are excluded. A sweep skips a region that includes none, and evaluates the
// mask only in one that also excludes some.
const (
	includesSome = 1 << iota
	excludesSome
)

// Mask is where a call of attention leaves the classes of its cells, a byte each.
type Mask struct {
	Location
	Cells int
}

// VisitedScores returns how many of a call's scores lie in cells that its mask does not leave empty.
func VisitedScores(c kernel.Call, classes []byte) (scores int) {
	queries, keys := c.Dims[kernel.QueryDim], c.Dims[kernel.SourceDim]
	rows, columns := ceilDiv(queries, cellSize), ceilDiv(keys, cellSize)
	for cell, class := range classes {
		if class&includesSome != 0 {
			scores += min(cellSize, queries-cell/columns%rows*cellSize) * min(cellSize, keys-cell%columns*cellSize)
		}
	}
	heads, masks := c.Dims[kernel.BatchDim]*c.Dims[kernel.KeyHeadDim]*c.Dims[kernel.GroupDim], len(classes)/(rows*columns)
	return scores * (heads / masks)
}

// classifyWarps is the warps in a block of the grid that classifies. Each takes one cell.
const classifyWarps = 2

// classify appends the first grid, which finds each cell's class and clears the spoilt word.
func (a *attentionBinder) classify() {
	k := a.Kernel
	cells := a.count(k.MaskDims()) * ceilDiv(a.Dims[kernel.QueryDim], cellSize) * ceilDiv(a.Dims[kernel.SourceDim], cellSize)
	a.parts[classesPart] = a.reserve(cells)
	a.Masks = append(a.Masks, Mask{a.parts[classesPart], cells})
	table := a.table()
	table.putInts(cells)
	a.launch(Code{Symbol: symbol("attention_classify", k, 0), Threads: classifyWarps * warpSize, body: attending(k, func(a attender) {
		a.If(a.block().Or(a.index()).Eq(a.i32(0)), func() { a.part(spoiltPart, codegen.I32).Store(a.i32(0)) })
		cell := a.block().Times(classifyWarps).Add(a.warp())
		a.If(cell.Lt(a.extra.int().Convert(codegen.I32)), func() { a.classify(cell) })
	})}, ceilDiv(cells, classifyWarps), table, a.Call)
}

func (a attender) cells(dim int) codegen.Value { return a.size(dim).CeilDiv(cellSize) }

// classify gives each lane several keys, which share the work that depends on the query alone.
func (a attender) classify(cell codegen.Value) {
	const keysPerLane, lanesPerQuery = 4, cellSize / 4
	rest, keyCell := cell.DivMod(a.cells(kernel.SourceDim))
	mask, queryCell := rest.DivMod(a.cells(kernel.QueryDim))
	a.enter(mask, a.k.MaskDims())
	firstQuery, firstKey := queryCell.Times(cellSize), keyCell.Times(cellSize)
	laneQuery, laneKey := a.lane().DivMod(a.i32(lanesPerQuery))

	body, keys := a.body(), make([]*codegen.Body, keysPerLane)
	for i := range keys {
		keys[i] = a.at(body, kernel.SourceDim, firstKey.Add(laneKey).Plus(i*lanesPerQuery))
		keys[i].Hoist(a.k.Mask)
	}
	queries := a.size(kernel.QueryDim)
	some := a.Var(a.Const(codegen.Bool.Scalar(), 0))
	all := a.Var(firstQuery.Plus(cellSize).Le(queries).And(firstKey.Plus(cellSize).Le(a.size(kernel.SourceDim))))
	a.forRange(firstQuery, firstQuery.Plus(cellSize).Min(queries), warpSize/lanesPerQuery, func(query codegen.Value) {
		for _, key := range keys {
			included := a.at(key, kernel.QueryDim, query.Add(laneQuery)).Value(a.k.Mask)
			some.Set(some.Get().Or(included))
			all.Set(all.Get().And(included))
		}
	})
	bit := func(holds codegen.Value, bit int) codegen.Value { return a.anyLane(holds).Select(a.i32(bit), a.i32(0)) }
	class := bit(some.Get(), includesSome).Or(bit(all.Get().Not(), excludesSome))
	a.If(a.lane().Eq(a.i32(0)), func() {
		a.part(classesPart, codegen.I8).At(cell.Convert(codegen.I64)).Store(class.Convert(codegen.I8))
	})
}

// stretch is consecutive queries or keys. It lies within one cell, or is made of whole ones.
type stretch struct {
	first codegen.Value
	rows  int
}

// class returns the class of the region where two stretches meet, in the mask of a's head.
func (a attender) class(s *sweep, own, other stretch) codegen.Value {
	queries, keys := own, other
	if s.own == kernel.SourceDim {
		queries, keys = other, own
	}
	class, queryCells, keyCells := a.i32(0), a.cells(kernel.QueryDim), a.cells(kernel.SourceDim)
	classes, mask := a.part(classesPart, codegen.I8), a.number(a.k.MaskDims())
	for i := range ceilDiv(queries.rows, cellSize) {
		for j := range ceilDiv(keys.rows, cellSize) {
			row, column := queries.first.Div(a.i32(cellSize)).Plus(i), keys.first.Div(a.i32(cellSize)).Plus(j)
			at := a.place(mask.Mul(queryCells).Add(row.Min(queryCells.Plus(-1))), keyCells, column.Min(keyCells.Plus(-1)))
			exists := row.Lt(queryCells).And(column.Lt(keyCells))
			class = class.Or(exists.Select(classes.At(at).Load().Convert(codegen.I32), a.i32(excludesSome)))
		}
	}
	return class
}

func (a attender) has(class codegen.Value, bit int) codegen.Value {
	return class.And(a.i32(bit)).Ne(a.i32(0))
}

// orderWarps is the warps in a block of the grid that orders tiles.
const orderWarps = 8

// order appends the grid that sorts each mask's tiles by falling load, so that the blocks which a sweep
// starts last are its shortest.
func (a *attentionBinder) order(s *sweep, rows int) {
	k, masks := a.Kernel, a.count(a.Kernel.MaskDims())
	bytes := 4 * masks * ceilDiv(a.Dims[s.own], rows)
	a.parts[loadsPart], a.parts[orderPart] = a.reserve(bytes), a.reserve(bytes)
	body := attending(k, func(a attender) { a.order(s, rows) })
	a.launch(Code{Symbol: symbol(s.name+"_order", k, rows), Threads: orderWarps * warpSize, body: body}, masks, a.table(), a.Call)
}

// tileWord returns a pointer to word i of the loads or of the order of a's mask.
func (a attender) tileWord(part int, tiles, i codegen.Value) codegen.Value {
	return a.part(part, codegen.I32).At(a.place(a.number(a.k.MaskDims()), tiles, i))
}

func (a attender) order(s *sweep, rows int) {
	a.enter(a.block(), a.k.MaskDims())
	tiles := a.size(s.own).CeilDiv(rows)
	a.forRange(a.warp(), tiles, orderWarps, func(tile codegen.Value) {
		load := a.Var(a.i32(0))
		a.forRange(a.lane().Times(cellSize), a.size(s.other), warpSize*cellSize, func(first codegen.Value) {
			class := a.class(s, stretch{tile.Times(rows), rows}, stretch{first, cellSize})
			load.Set(load.Get().Add(a.has(class, includesSome).Convert(codegen.I32)))
		})
		total := a.across(warpSize, load.Get(), codegen.Value.Add)
		a.If(a.lane().Eq(a.i32(0)), func() { a.tileWord(loadsPart, tiles, tile).Store(total) })
	})
	a.sync()
	a.forRange(a.index(), tiles, orderWarps*warpSize, func(tile codegen.Value) {
		rank, load := a.Var(a.i32(0)), a.tileWord(loadsPart, tiles, tile).Load()
		a.forRange(a.i32(0), tiles, 1, func(rival codegen.Value) {
			its := a.tileWord(loadsPart, tiles, rival).Load()
			rank.Set(rank.Get().Add(its.Gt(load).Or(its.Eq(load).And(rival.Lt(tile))).Convert(codegen.I32)))
		})
		a.tileWord(orderPart, tiles, rank.Get()).Store(tile)
	})
}

// enterInOrder moves a to the block's head, and returns its tile. The blocks run through
// [batch][rank of the tile][head], so that those which run together read the same rows.
func (a *attender) enterInOrder(s *sweep, rows int) stretch {
	var rank codegen.Value
	tiles := a.size(s.own).CeilDiv(rows)
	a.head[kernel.BatchDim], rank = a.enter(a.block(), headDims(s.own)[kernel.KeyHeadDim:]).DivMod(tiles)
	return stretch{uniform(a.tileWord(orderPart, tiles, rank).Load()).Times(rows), rows}
}
