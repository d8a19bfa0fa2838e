package cpu

import "github.com/gocompile/gocompile/codegen"

// The methods of multiplying a block. With few rows and both factors contiguous along K, as in
// y = x·Wᵀ for a few tokens, transposing B would take about as long as multiplying by it. So the last
// two read B by rows, a vector's worth of its indices at a time.
const (
	byTiles      = iota // see multiply
	byDots              // each element of the product has a vector of sums, which is folded at the end
	byTransposes        // Cᵀ = Bᵀ·Aᵀ, where all the rows of A fit one narrow tile
)

// mayUseDots and mayUseTransposes report whether the kernel has code for those methods.
func (g *gemm) mayUseDots() bool { return g.a.alongDepth && g.b.alongDepth && g.ragged == notRagged }

func (g *gemm) mayUseTransposes() bool { return g.mayUseDots() && g.Lanes > g.tileRows }

// narrowTile returns the narrowest microkernel that keeps the multipliers busy.
func (g *gemm) narrowTile() tileShape { return tileShape{g.tileRows, divUp(sumsInFlight, g.tileRows)} }

// fewRowsWidth returns the most rows that a product by transposes can have.
func (g *gemm) fewRowsWidth() int { return g.narrowTile().vectors * g.Lanes }

// chooseMethod reads B by rows if A has few, and they are long enough to repay folding or transposing
// the sums, yet short enough to stay in cache whole.
func (g *gemmBinder) chooseMethod() int {
	switch {
	case g.k < 2*g.Lanes || g.k*g.Lanes > g.cache()/4:
		return byTiles
	case g.mayUseDots() && g.m <= min(g.tileRows*3/4, g.Lanes):
		return byDots
	case g.paired() && !g.isLarge(g.n*g.k): // in cache, the narrow microkernel loses more than is saved
		return byTiles
	case g.mayUseTransposes() && g.m > g.fewRowsWidth()/2 && g.m <= g.fewRowsWidth() && g.n > g.Lanes:
		return byTransposes
	}
	return byTiles
}

// planFewRows makes a task of each block of columns, and lays out the scratch for multiplyFewRows.
func (g *gemmBinder) planFewRows() {
	t := &g.tiling
	t.splits, t.splitDepth, t.rowTasks, t.taskRows, t.maxMerged = 1, g.k, 1, g.m, 1

	// Each task stages all of A, which costs as much as a vector of columns.
	const fewestVectors = 16
	t.blockColumns = evenPiece(g.n, max(fewestVectors*g.Lanes, min(g.n/wantedGEMMTasks, g.cache()/8/g.Lanes)), g.Lanes)
	t.columnBlocks = divUp(g.n, t.blockColumns)

	for _, s := range []*gemmStaging[int]{&t.a, &t.b} {
		s.paddedDepth = oddLines(g.k)
		s.offset = reserve(&g.scratch, g.fewRowsWidth()*s.paddedDepth)
	}
	t.spareOffset = reserve(&g.scratch, g.fewRowsWidth()*roundUpTo(g.k, g.Lanes))
	t.sumsStride = oddLines(t.blockColumns)
	t.sumsOffset = reserve(&g.scratch, g.fewRowsWidth()*t.sumsStride)
}

// multiplyFewRows computes a block that has few rows, over the whole of K.
func (f *gemmFrame) multiplyFewRows(batch value, columns interval) {
	f.helper("few_rows", []*value{&batch, &columns.begin, &columns.end}, func(f *gemmFrame) {
		t, zero, scratch := f.tiling, f.Int(0), f.scratch.PointerTo(codegen.F32)
		block := gemmBlock{batch: batch, rows: f.whole(f.a.dim), columns: columns, depth: f.whole(f.depthDim)}
		rows, steps := block.rows.size(), f.stepsIn(block.depth.size())
		sums, transposedA := gemmMatrix{scratch.At(t.sumsOffset), t.sumsStride}, gemmMatrix{scratch.At(t.spareOffset), f.Int(f.fewRowsWidth())}
		transposes := f.Const(codegen.Bool.Scalar(), 0)
		if f.mayUseTransposes() {
			transposes = t.method.Eq(f.Int(byTransposes))
		}

		a := f.asRows(f.a, block.ofA(), gemmMatrix{scratch.At(t.a.offset), t.a.paddedDepth})
		f.If(transposes, func() {
			f.streams().stop()
			f.forPieces(block.rows, f.Int(f.Lanes), func(piece interval) {
				f.transpose(a.at(piece.begin, zero), piece.size(), steps, transposedA.at(zero, piece.begin))
			})
		})
		f.forPieces(columns, f.Int(f.Lanes), func(piece interval) {
			work, next := block, block
			work.columns, next.columns = piece, f.whole(f.b.dim).from(piece.end, f.Int(f.Lanes))
			b := f.asRows(f.b, work.ofB(), gemmMatrix{scratch.At(t.b.offset), t.b.paddedDepth})
			out := sums.at(zero, piece.begin.Sub(columns.begin))
			f.IfElse(transposes, func() {
				f.prefetchDuring(work, f.b, t.b, next.ofB())
				f.multiplyTransposed(transposedA, b, piece.size(), steps, out)
			}, func() {
				f.Loop(zero, rows, 1, func(i value) {
					out.at(i, zero).start.Store(f.dots(a.at(i, zero).start, b, piece.size(), steps))
				})
			})
		})
		f.finish(batch, block.rows, columns, sums)
	})
}

// multiplyTransposed stores a vector's worth of the product's columns to out. The microkernel broadcasts
// from the count rows of b, and so makes their transpose.
func (f *gemmFrame) multiplyTransposed(transposedA, b gemmMatrix, count, steps value, out gemmMatrix) {
	zero, width, never := f.Int(0), f.fewRowsWidth(), f.Const(codegen.Bool.Scalar(), 0)
	columns := gemmMatrix{f.Stack(codegen.F32, f.Lanes*width), f.Int(width)}
	f.Loop(zero, count, f.tileRows, func(i value) {
		tile := f.newTile(columns.at(i, zero), never)
		tile.a = gemmView{start: b.at(i, zero).start, lane: b.stride, step: f.Int(1)}
		tile.b = gemmView{start: transposedA.start, step: transposedA.stride}
		tile.rows, tile.steps = count.Sub(i), steps
		f.callMicrokernel(f.narrowTile(), tile)
	})
	f.Loop(zero, f.Int(width), f.Lanes, func(row value) {
		f.transpose(columns.at(zero, row), count, f.Int(f.Lanes), out.at(row, zero))
	})
}

// dots returns the products of the row a with each of the count rows of b.
func (f *gemmFrame) dots(a value, b gemmMatrix, count, steps value) value {
	sums := f.Vars(f.Lanes, f.Const(codegen.F32.Vector(f.Lanes), 0))
	f.forSpans(f.depthDim, interval{f.Int(0), steps}, func(k value, span codegen.Span) {
		words := a.At(k).LoadVector(f.Lanes, span.Mask)
		for j, row := range b.at(f.Int(0), k).loadRows(count, span) {
			sums[j].Set(f.multiplyAdd(words, row, sums[j].Get()))
		}
	})

	// Each round halves the vectors, and the lanes that each sum has in one.
	vectors := make([]value, len(sums))
	for j, sum := range sums {
		vectors[j] = sum.Get()
	}
	for len(vectors) > 1 {
		for j := range len(vectors) / 2 {
			x, y := vectors[2*j], vectors[2*j+1]
			even, odd := x.Shuffle(y, f.Lanes, func(i int) int { return 2 * i }), x.Shuffle(y, f.Lanes, func(i int) int { return 2*i + 1 })
			vectors[j] = even.Add(odd)
		}
		vectors = vectors[:len(vectors)/2]
	}
	return vectors[0]
}
