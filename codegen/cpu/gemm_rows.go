package cpu

import "github.com/gocompile/gocompile/codegen"

// The methods of multiplying a block. With few rows and both factors contiguous along K, as in
// y = x·Wᵀ for a few tokens, transposing B would take about as long as multiplying by it. So the last
// two read B by rows.
const (
	byTiles      = iota // see multiply
	byDots              // each element of the product has a vector of sums, which is folded at the end
	byTransposes        // Cᵀ = Bᵀ·Aᵀ, where all the rows of A fit one narrow tile
)

// mayUseDots reports whether the kernel has code for those two.
func (g *gemm) mayUseDots() bool {
	return g.a.alongDepth && g.b.alongDepth && g.ragged == notRagged && g.packing != triples
}

// fewRowsWidth returns the most rows that a product by transposes can have: those of the narrowest
// microkernel that keeps the multipliers busy.
func (g *gemm) fewRowsWidth() int { return divUp(sumsInFlight, g.tileRows) * g.Lanes }

// fewRowsPiece is how many of B's indices are taken at a time: whole vectors and tiles on every target.
const fewRowsPiece = 48

// chooseMethod reads B by rows if A has few, and they are long enough to repay folding or transposing
// the sums, yet short enough to stay in cache whole, and to be added up in one running sum.
func (g *gemmBinder) chooseMethod() int {
	const longestSum = 4096
	switch {
	case !g.mayUseDots() || g.k < 2*g.Lanes || g.k > min(g.cache()/4/g.Lanes, longestSum):
		return byTiles
	case g.m <= g.Lanes*3/8:
		return byDots
	case g.tiles != nil: // which would need the rows of B padded
		return byTiles
	case g.stepDepth > 1 && !g.isLarge(g.n*g.k): // in cache, the narrow microkernel loses more than is saved
		return byTiles
	case g.m > g.fewRowsWidth()/2 && g.m <= g.fewRowsWidth() && g.n > g.Lanes:
		return byTransposes
	}
	return byTiles
}

// planFewRows makes a task of each block of columns, and lays out the scratch for multiplyFewRows.
func (g *gemmBinder) planFewRows() {
	g.splits, g.splitDepth, g.rowTasks = 1, g.k, 1

	// Each task stages all of A, which costs as much as a vector of columns.
	g.blockColumns = evenPiece(g.n, max(2*fewRowsPiece, min(g.n/g.wantedTasks(), g.cache()/8/g.Lanes)), fewRowsPiece)
	g.columnBlocks = divUp(g.n, g.blockColumns)

	for _, x := range []*stagedFactor{&g.a, &g.b} {
		if x.paddedDepth = oddLines(g.k); !x.hasRows {
			x.offset = reserve(&g.scratch, fewRowsPiece*x.paddedDepth)
		}
	}
	g.spareOffset = reserve(&g.scratch, g.fewRowsWidth()*(fewRowsPiece+roundUpTo(g.k, g.Lanes)))
	g.sumsStride = oddLines(g.blockColumns)
	g.sumsOffset = reserve(&g.scratch, g.fewRowsWidth()*g.sumsStride)
}

// multiplyFewRows computes a block that has few rows, over the whole of K.
func (r *gemmRun) multiplyFewRows(task int) {
	block := gemmBlock{batch: task % r.batches, rows: r.whole(r.a.dim), depth: r.whole(r.depthDim)}
	columns, width := r.whole(r.b.dim).piece(task/r.batches, r.blockColumns), r.fewRowsWidth()
	a, sums := r.asRows(&r.a, block.ofA()), rowMajor(r.scratch, r.sumsOffset, r.sumsStride)
	transposedSums := rowMajor(r.scratch, r.spareOffset, width)
	transposedA := packed(transposedSums.start, fewRowsPiece*width, 0, width)
	if r.method == byTransposes {
		r.transposeTo(transposedA, a, r.m, r.k)
	}
	for block.columns = range columns.pieces(fewRowsPiece) {
		b, count := r.asRows(&r.b, block.ofB()), block.columns.size()
		out := sums.at(0, block.columns.begin-columns.begin)
		if r.method == byDots {
			r.invoke(dotsRoutine, addressOf(r.newTiles(a, b, out, r.m, count, r.k)), count)
			continue
		}
		if r.b.prefetches {
			r.wantPart(&r.b.gemmPart, block.batch, r.whole(r.b.dim).from(block.columns.end, fewRowsPiece), block.depth)
		}
		r.prefetchDuring(count, width, r.k)
		r.invoke(tilesRoutine, addressOf(r.newTiles(b, transposedA, transposedSums, count, width, r.k)))
		r.transposeTo(gemmView{start: out.start, stride: 1, step: out.stride}, transposedSums, count, width)
	}
	r.evaluate(finishRoutine, &r.epilogue, block.batch, block.rows, columns, sums)
}

// asRows returns a region of x with a row of words for each index: where it lies, or else in the scratch.
func (r *gemmRun) asRows(x *stagedFactor, g gemmRegion) gemmView {
	if x.hasRows {
		return r.inPlace(x, g)
	}
	rows := rowMajor(r.scratch, x.offset, x.paddedDepth)
	r.evaluate(x.routine, &x.gemmPart, g.batch, g.indices, g.depth, rows)
	return rows
}

// defineDots returns the routine that stores the products of each row of a job's A with each row of its B:
//
//	void dots(i64 *job, i64 rowsOfB)
func (g *gemm) defineDots() Routine {
	return Routine{"product_dots" + g.suffix, []codegen.Type{wordsType, wordType}, func(f *codegen.Func) {
		var job tilesJob[value]
		loadJob(f.Params[0], job.words())
		matrix := func(start, stride value) gemmMatrix { return gemmMatrix{start.PointerTo(codegen.F32), stride} }
		a, b, out, count := matrix(job.a, job.aStride), matrix(job.b, job.bStride), matrix(job.out, job.outStride), f.Params[1]
		f.Loop(f.Int(0), count, g.Lanes, func(column value) {
			rows := b.rowsFrom(column, g.Lanes, count)
			f.Loop(f.Int(0), job.rows, 1, func(i value) { out.row(i).At(column).Store(g.dots(a.row(i), rows, job.steps)) })
		})
	}}
}

// dots returns the products of the row a with each of a vector's worth of rows.
func (g *gemm) dots(a value, rows []value, steps value) value {
	f := a.Func()
	sums := f.Vars(g.Lanes, f.Const(codegen.F32.Vector(g.Lanes), 0))
	g.forSpans(steps, g.Lanes, func(k, mask value) {
		k = k.Opaque()
		words := a.At(k).LoadVector(g.Lanes, mask)
		for j, row := range rows {
			sums[j].Set(g.multiplyAdd(words, row.At(k).LoadVector(g.Lanes, mask), sums[j].Get()))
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
			even, odd := x.Shuffle(y, g.Lanes, func(i int) int { return 2 * i }), x.Shuffle(y, g.Lanes, func(i int) int { return 2*i + 1 })
			vectors[j] = even.Add(odd)
		}
		vectors = vectors[:len(vectors)/2]
	}
	return vectors[0]
}
