package ptx

import (
	"slices"

	"github.com/gocompile/gocompile/codegen"
	"github.com/gocompile/gocompile/graph"
	"github.com/gocompile/gocompile/graph/kernel"
)

const (
	// A tile has tileRows, of which each of eight warps sums warpRows, and a whole number of strips.
	tileRows     = 128
	warpRows     = 16
	tileWarps    = tileRows / warpRows
	tileThreads  = tileWarps * warpSize
	stripColumns = 64

	// Tiles are numbered down the columns of a band of so many rows of them. The tiles that an H100 works on
	// at once then cover a near square, and share the most of their factors in L2.
	bandTiles = 16
)

// tile is a part of one matrix of the result. All its numbers are of one integer type.
type tile struct {
	batch           []codegen.Value
	row, rowEnd     codegen.Value // its first row, and the end of the matrix or of the group
	column          codegen.Value
	depth, depthEnd codegen.Value // the range of K, which may be empty
}

// within returns body at the tile's matrix.
func (at tile) within(body *codegen.Body) *codegen.Body {
	for d, index := range at.batch {
		body = body.At(d, index.Convert(codegen.I64))
	}
	return body
}

// mostTiles returns how many tiles of some columns c can have.
func mostTiles(c kernel.Call, columns int) int {
	p := productOf(c.Kernel)
	rows, matrices := ceilDiv(c.Dims[p.M], tileRows), graph.Len(c.Dims[:p.M])
	if p.raggedRows() {
		return min(rows+matrices, c.Dims[p.M]) * ceilDiv(c.Dims[p.N], columns)
	}
	return matrices * rows * ceilDiv(c.Dims[p.N], columns)
}

// tileWidth returns the most columns, up to widest, at which c's tiles are at least half full and
// keep most multiprocessors busy.
func (t Target) tileWidth(c kernel.Call, widest int) int {
	columns := widest
	for columns > stripColumns && (2*c.Dims[len(c.Dims)-2] <= columns || 2*mostTiles(c, columns) <= t.Multiprocessors) {
		columns /= 2
	}
	return columns
}

// forTiles visits this block's share of the tiles, which are dealt out in turn, with numbers of the given type.
func (t *thread) forTiles(p product, columns int, index codegen.Elem, visit func(tile)) {
	t.walkTiles(p, columns, index, func(at tile) codegen.Value {
		visit(at)
		return t.blocks().Convert(index)
	})
}

// walkTiles visits the tile that has the block's number, and then moves on by as many tiles as visit returns.
func (t *thread) walkTiles(p product, columns int, index codegen.Elem, visit func(tile) codegen.Value) {
	dims, body := t.args().call(p.Kernel)
	for d := range dims {
		dims[d] = dims[d].Convert(index)
	}
	zero, next := dims[0].Const(0), t.Var(t.block().Convert(index))
	whole := tile{row: zero, rowEnd: dims[p.M], depth: zero, depthEnd: dims[p.K]}
	across := dims[p.N].CeilDiv(columns)
	count := func(matrix tile) codegen.Value { return matrix.rowEnd.Sub(matrix.row).CeilDiv(tileRows).Mul(across) }
	nth := func(matrix tile, number codegen.Value) tile {
		band, number := number.DivMod(across.Times(bandTiles))
		top := matrix.row.Add(band.Times(bandTiles * tileRows))
		column, row := number.DivMod(matrix.rowEnd.Sub(top).CeilDiv(tileRows).Min(zero.Const(bandTiles)))
		matrix.row, matrix.column = top.Add(row.Times(tileRows)), column.Times(columns)
		return matrix
	}

	if !p.grouped() {
		each := count(whole)
		total := each
		for _, size := range dims[:p.M] {
			total = total.Mul(size)
		}
		t.While(func() codegen.Value { return next.Get().Lt(total) }, func() {
			matrix, rest, number := whole, zero, next.Get()
			if matrix.batch = make([]codegen.Value, p.M); p.M > 0 {
				rest, number = number.DivMod(each)
			}
			for d, size := range slices.Backward(dims[:p.M]) {
				rest, matrix.batch[d] = rest.DivMod(size)
			}
			next.Set(next.Get().Add(visit(nth(matrix, number))))
		})
		return
	}

	// Here next is counted from the group's first tile.
	t.forGroups(p, whole, dims[0], body.Operands[0], func(group tile) {
		tiles := count(group)
		t.While(func() codegen.Value { return next.Get().Lt(tiles) }, func() {
			next.Set(next.Get().Add(visit(nth(group, next.Get()))))
		})
		next.Set(next.Get().Sub(tiles))
	})
}

// forGroups visits each group's part of the whole. The rows past the last group come as one more, with no depth.
func (t *thread) forGroups(p product, whole tile, groups codegen.Value, sizes codegen.Operand, visit func(group tile)) {
	zero, total, parts := whole.row, whole.depthEnd, groups
	if p.raggedRows() {
		total, parts = whole.rowEnd, groups.Plus(1)
	}
	begin := t.Var(zero)
	t.ForBy(zero, parts, zero.Const(1), func(part codegen.Value) {
		group, g := whole, part.Min(groups.Plus(-1))
		size := sizes.Move(0, g.Convert(codegen.I64)).Start.Load()
		size = size.Clamp(t.Int(0), total.Sub(begin.Get()).Convert(codegen.I64)).Convert(zero.Elem)
		end := begin.Get().Add(size)
		if group.batch = []codegen.Value{g}; p.raggedRows() {
			inGroup := part.Lt(groups)
			group.row, group.rowEnd, group.depthEnd = begin.Get(), inGroup.Select(end, total), inGroup.Select(whole.depthEnd, zero)
		} else {
			group.depth, group.depthEnd = begin.Get(), end
		}
		visit(group)
		begin.Set(end)
	})
}

// forRange runs body for i = begin, begin+step, ... while i < end, in their own integer type.
func (t *thread) forRange(begin, end codegen.Value, step int, body func(i codegen.Value)) {
	t.ForBy(begin, end, begin.Const(float64(step)), body)
}
