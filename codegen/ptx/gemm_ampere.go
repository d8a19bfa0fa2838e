package ptx

import (
	"slices"

	"github.com/gocompile/gocompile/codegen"
	"github.com/gocompile/gocompile/graph/kernel"
)

// In Ampere's kernel a block has one tile, and all eight warps both copy and multiply. They fill a ring of stages
// with cp.async, each with one step of K of both factors. A warp multiplies one strip's columns by 16, 32 or 64 of
// the tile's rows, and loads the fragments for each half of a step while it multiplies those of the half before.
// The strips of the epilogue take the place of the ring.

const (
	ampereStepBytes = 2 * fragmentChunks * chunkBytes
	ampereStages    = ampereSharedBytes / ((tileRows + 4*stripColumns) * ampereStepBytes)

	// ampereRegisters is what the loops leave of a thread's 255, for its sums and its epilogue.
	ampereRegisters = 200
)

// ampereStageBytes returns the size of a stage of Ampere's kernel.
func (v gemmVariant) ampereStageBytes() int { return (tileRows + v.columns) * ampereStepBytes }

// ampereGEMM launches c, whose factors are loads with aligned lines, as a part of the original call.
func (b *binder) ampereGEMM(c, original kernel.Call) {
	p := productOf(c.Kernel)
	var v gemmVariant
	for columns, fits := b.tileWidth(c, 4*stripColumns), false; columns >= stripColumns && !fits; columns /= 2 {
		v.columns = columns
		v.epilogue, fits = planEpilogue(c, ampereRegisters-columns/2)
	}
	var table Table
	table.putCall(c)
	b.launch(Code{
		Symbol:      symbol(p.Kind.String()+"_mma", c.Kernel, v),
		Threads:     tileThreads,
		SharedBytes: ampereStages * v.ampereStageBytes(),
		body: func(t *thread) {
			at := t.onlyTile(p, v.columns)
			t.If(at.row.Lt(at.rowEnd), newAmpereTile(t, p, v, at).run)
		},
	}, mostTiles(c, v.columns), table, original)
}

// onlyTile returns the block's tile in a grid with a block for each, or one with no rows. What it takes to find
// the tile then holds no register during the work on it.
func (t *thread) onlyTile(p product, columns int) tile {
	own := t.Vars(5+p.M, t.i32(0))
	t.forTiles(p, columns, codegen.I32, func(at tile) {
		assign(own, append([]codegen.Value{at.row, at.rowEnd, at.column, at.depth, at.depthEnd}, at.batch...))
	})
	x := valuesOf(own)
	return tile{row: x[0], rowEnd: x[1], column: x[2], depth: x[3], depthEnd: x[4], batch: x[5:]}
}

// ampereTile emits the work on one tile.
type ampereTile struct {
	*thread
	product
	gemmVariant
	at     tile
	panels [2]panel
	warp   codegen.Value
	height int              // the rows of a warp
	firsts [2]codegen.Value // the warp's first row and column in the tile
}

func newAmpereTile(t *thread, p product, v gemmVariant, at tile) ampereTile {
	across := v.columns / stripColumns
	g := ampereTile{thread: t, product: p, gemmVariant: v, at: at, panels: p.panels(v.columns), height: across * warpRows}
	g.warp = t.index().Shr(t.i32(5))
	row, column := g.warp.DivMod(t.i32(across))
	g.firsts = [2]codegen.Value{row.Times(g.height), column.Times(stripColumns)}
	return g
}

func (g ampereTile) run() {
	const each = stripColumns / 2 // the sums of a strip
	sums := g.Vars(g.height/warpRows*each, g.Const(codegen.F32.Scalar(), 0))
	g.If(g.at.depth.Lt(g.at.depthEnd), func() { g.accumulate(sums) })

	own, lane := g.SharedMemory().Add(g.warp.Times(stripBytes)), g.index().And(g.i32(warpSize-1))
	g.forRange(g.i32(0), g.i32(g.height), warpRows, func(top codegen.Value) {
		part := g.at
		part.row, part.column = part.row.Add(g.firsts[0]).Add(top), part.column.Add(g.firsts[1])
		g.finish(g.product, g.epilogue, part, stripColumns, g.i32(0), own, func(_ int, to strip) {
			for i, rows := range slices.Collect(slices.Chunk(sums, each)) {
				g.If(top.Eq(g.i32(i*warpRows)), func() { to.deposit(lane, rows) })
			}
		})
	})
}

// deposit writes the sums of a strip, as they lie in the registers of the tensor cores' instructions.
func (s strip) deposit(lane codegen.Value, sums []*codegen.Var) {
	row, column := lane.Shr(lane.Const(2)), lane.And(lane.Const(3)).Times(2)
	for i := 0; i < len(sums); i += 2 {
		s.at(row.Plus(8*(i/2%2)), column.Plus(8*(i/4))).StoreAligned(codegen.Join(valuesOf(sums[i : i+2])))
	}
}

// accumulate runs through a range of K that is not empty. Steps past its end are filled too, with zeros.
func (g ampereTile) accumulate(sums []*codegen.Var) {
	size := g.panels[0].dtype.Size()
	begin, step, fetch := g.at.depth, ampereStepBytes/size, g.fetcher()
	if g.raggedDepth() { // a copy starts on an aligned address
		begin = begin.And(g.i32(-chunkBytes / size))
	}
	g.forRange(g.i32(0), g.i32(ampereStages), 1, func(i codegen.Value) {
		fetch(i.Times(g.ampereStageBytes()), begin.Add(i.Times(step)))
	})
	if g.awaitCopies(ampereStages - 1); g.raggedDepth() {
		g.clearLead(g.at.depth.Sub(begin).Times(size))
	}
	g.sync()

	stage := g.Var(g.i32(0))
	early := g.Vars((g.height+stripColumns)/fragmentIndices*4, g.i32(0))
	assign(early, g.fragments(stage.Get(), 0))
	g.forRange(begin, g.at.depthEnd, step, func(depth codegen.Value) {
		late := g.fragments(stage.Get(), 1)
		g.multiply(sums, valuesOf(early))
		// After this barrier the next stage is full, and no warp reads this one any more.
		g.awaitCopies(ampereStages - 2)
		g.sync()
		spent, next := stage.Get(), stage.Get().Plus(g.ampereStageBytes())
		stage.Set(next.Eq(g.i32(ampereStages*g.ampereStageBytes())).Select(g.i32(0), next))
		assign(early, g.fragments(stage.Get(), 0))
		fetch(spent, depth.Plus(ampereStages*step))
		g.multiply(sums, late)
	})
	g.awaitCopies(0)
	g.sync()
}

// slab returns a factor's part of the stage at some offset in the ring.
func (g ampereTile) slab(of side, stage codegen.Value) slab {
	x, address := g.panels[of], g.SharedMemory().Add(stage).Plus(int(of)*tileRows*ampereStepBytes)
	if size := x.dtype.Size(); x.transposed {
		return slab{address, ampereStepBytes / size, x.indices * size, true}
	}
	return slab{address, x.indices, ampereStepBytes, false}
}

// fetcher returns a function that starts to fill a stage with the step at some depth, as one group of copies.
func (g ampereTile) fetcher() func(stage, depth codegen.Value) {
	corner := g.corner(g.product, g.at)
	indices := [2]codegen.Value{g.at.rowEnd.Sub(g.at.row), corner.size(g.N).Convert(codegen.I32).Sub(g.at.column)}
	return func(stage, depth codegen.Value) {
		for i, x := range g.panels {
			to, operand, size := g.slab(side(i), stage), corner.operand(x.operand), x.dtype.Size()
			from := window{start: operand.Move(g.K, depth.Convert(codegen.I64)).Start, pitch: operand.Strides[x.outer]}
			lines, elements := indices[i], g.at.depthEnd.Sub(depth)
			if x.transposed {
				lines, elements = elements, lines
				if g.raggedDepth() {
					from.begin = g.at.depth.Sub(depth)
				}
			}
			from.end, from.bytes = lines, elements.Min(g.i32(to.pitch/size)).Times(size)
			g.fill(to, from)
		}
		g.commitCopies()
	}
}

// clearLead zeroes the bytes of the group before, with which the first stage's lines of K begin. They lie in
// one chunk, which the thread that copied it clears.
func (g ampereTile) clearLead(bytes codegen.Value) {
	for i, x := range g.panels {
		if x.transposed {
			continue
		}
		s := g.slab(side(i), g.i32(0))
		line, chunk, spacing := g.share(s)
		g.forRange(g.i32(0), chunk.Eq(g.i32(0)).Select(bytes, g.i32(0)), 2, func(offset codegen.Value) {
			for later := 0; later < s.lines; later += spacing {
				s.chunk(line, chunk, later).Add(offset).In(codegen.Shared, codegen.I16).Store(g.Const(codegen.I16.Scalar(), 0))
			}
		})
	}
}

// fragments loads the warp's for half a step: those of its rows, and then those of its columns.
func (g ampereTile) fragments(stage codegen.Value, half int) (all []codegen.Value) {
	for i, indices := range [2]int{g.height, stripColumns} {
		for past := range indices / fragmentIndices {
			all = append(all, g.fragment(g.slab(side(i), stage), side(i), g.firsts[i], past, half)...)
		}
	}
	return all
}

func (g ampereTile) multiply(sums []*codegen.Var, fragments []codegen.Value) {
	all, rows := slices.Collect(slices.Chunk(fragments, 4)), g.height/fragmentIndices
	for _, a := range all[:rows] {
		for _, b := range all[rows:] {
			multiplyFragments(g.panels[0].dtype, sums, a, b)
			sums = sums[fragmentSums:]
		}
	}
}
