package cpu

import "github.com/gocompile/gocompile/graph"

// gemmBlock is a rectangle of the product, summed over a range of K.
type gemmBlock struct {
	batch, split         int
	rows, columns, depth interval
}

// ofA and ofB return the parts of the factors that the block needs.
func (b *gemmBlock) ofA() gemmRegion { return gemmRegion{b.batch, b.rows, b.depth} }
func (b *gemmBlock) ofB() gemmRegion { return gemmRegion{b.batch, b.columns, b.depth} }

// gemmSlice is a block over one slice of K.
type gemmSlice struct {
	gemmBlock
	first, last bool // whether it is the block's first slice, and its last
}

// multiplyTasks performs a range of tasks. The task after them only says what to prefetch at the end.
func (r *gemmRun) multiplyTasks(begin, end int) {
	if r.ragged != notRagged {
		r.readGroups()
	}
	r.slices = r.slices[:0]
	for begin < end {
		begin += r.addTasks(begin, end-begin)
	}
	own := len(r.slices)
	if end < r.tasks() && (r.a.prefetches || r.b.prefetches) {
		r.addTasks(end, 1)
	}
	r.slices = append(r.slices, gemmSlice{})
	for i := range own {
		r.multiply(&r.slices[i], &r.slices[i+1])
	}
}

// addTasks lists the slices of at most limit tasks, and returns how many it took. Tasks that differ only in
// their rows are merged into one block, so that they can be small and B still be packed once for many rows.
// Groups lie within column blocks, so that a range of tasks has both large and small ones.
func (r *gemmRun) addTasks(task, limit int) (merged int) {
	rowTask, rest := task%r.rowTasks, task/r.rowTasks
	batch, rest := rest%r.batches, rest/r.batches
	columnBlock, split := rest%r.columnBlocks, rest/r.columnBlocks
	merged = min(limit, r.rowTasks-rowTask)
	block := gemmBlock{
		batch:   batch,
		split:   split,
		rows:    r.whole(r.a.dim).from(rowTask*r.taskRows, merged*r.taskRows),
		columns: r.whole(r.b.dim).piece(columnBlock, r.blockColumns),
		depth:   r.whole(r.depthDim).piece(split, r.splitDepth*r.stepDepth),
	}
	if r.ragged == notRagged {
		r.addBlock(block)
	} else {
		r.addGroups(block.columns, r.cut(rowTask), r.cut(rowTask+merged))
	}
	return merged
}

// addBlock lists a block's slices. There is at least one, since an empty sum still has its zeros stored.
func (r *gemmRun) addBlock(b gemmBlock) {
	if b.rows.size() <= 0 {
		return
	}
	height, depth := b.rows.size(), r.sliceDepth*r.stepDepth
	if b.depth.size() > depth {
		height, depth = evenPiece(height, r.blockRows, r.rowUnit()), evenPiece(b.depth.size(), depth, r.depthUnit()*r.stepDepth)
	}
	for rows := range b.rows.pieces(height) {
		s := gemmSlice{gemmBlock: b, first: true}
		for s.rows = rows; !s.last; s.first, s.depth.begin = false, s.depth.end {
			s.depth = b.depth.from(s.depth.begin, depth)
			s.last = s.depth.end == b.depth.end
			r.slices = append(r.slices, s)
		}
	}
}

// multiply computes a slice. Its part of B stays in L2 while strips of A pass by, and each strip
// prefetches for the one that follows, and its share of the next slice's B.
func (r *gemmRun) multiply(s, next *gemmSlice) {
	// The microkernel reads and stores whole vectors. So a last panel that ends within one is packed, and
	// goes by way of the sums.
	finishes := s.last && !r.finishesLater()
	direct := finishes && r.simple != nil
	body, edge := *s, *s
	if width := s.columns.size(); width&(r.Lanes-1) != 0 && (direct || r.b.mode == stageInPlace) {
		body.columns.end -= width % r.tileColumns
	}
	edge.columns.begin = body.columns.end

	b := r.stage(&r.b, s.ofB())
	edgeB := b.at(body.columns.size(), 0)
	if r.b.mode == stageInPlace && edge.columns.size() > 0 {
		edgeB = r.packPrivately(&r.b, edge.ofB())
	}
	for rows := range s.rows.pieces(r.stripRows) {
		body.rows, edge.rows = rows, rows
		a, sums := r.stage(&r.a, body.ofA()), r.sumsOf(s, rows.begin)
		r.lookAhead(s, next, rows)
		r.multiplyStrip(&body, a, b, sums, direct)
		r.multiplyStrip(&edge, a, edgeB, sums.at(0, body.columns.size()), false)
		switch {
		case finishes && !direct:
			r.evaluate(finishRoutine, &r.epilogue, s.batch, rows, s.columns, sums)
		case finishes && edge.columns.size() > 0:
			r.evaluate(finishRoutine, &r.epilogue, s.batch, rows, edge.columns, sums.at(0, body.columns.size()))
		}
	}
}

// lookAhead says what to prefetch during a strip of s.
func (r *gemmRun) lookAhead(s, next *gemmSlice, rows interval) {
	following, strip := s, s.rows.from(rows.end, r.stripRows)
	if strip.size() == 0 {
		following, strip = next, next.rows.piece(0, r.stripRows)
	}
	if r.a.prefetches {
		r.wantFactor(&r.a, gemmRegion{following.batch, strip, following.depth})
	}
	if r.prefetchesOutput && following.last && !r.streams(following) {
		r.wantPart(&r.epilogue, following.batch, strip, following.columns)
	}
	if g := next.ofB(); r.b.prefetches && g != s.ofB() {
		if r.b.alongDepth && r.b.mode != stageShared {
			g.indices = g.indices.share(rows, s.rows)
		} else {
			g.depth = g.depth.share(rows, s.rows)
		}
		r.wantFactor(&r.b, g)
	}
	r.prefetchDuring(rows.size(), s.columns.size(), r.steps(s.depth))
}

// multiplyStrip adds a·b to the sums of s, or if it is direct, performs the simple epilogue on those.
func (r *gemmRun) multiplyStrip(s *gemmSlice, a, b, sums gemmView, direct bool) {
	if s.columns.size() == 0 {
		return
	}
	job := r.newTiles(a, b, sums, s.rows.size(), s.columns.size(), r.steps(s.depth))
	if !s.first {
		job.earlier, job.earlierStride = sums.start, sums.stride
	}
	if e := r.simple; direct {
		matrix := func(operand int) (start, stride int) {
			return r.address(operand, &r.epilogue, s.batch, s.rows.begin, s.columns.begin), r.call.Args[operand].Strides[r.a.dim]
		}
		if job.out, job.outStride = matrix(e.out); e.addend != noAddend {
			job.addend, job.addendStride = matrix(e.addend)
		}
		switch {
		case e.outType == graph.BF16:
			job.rounding = storedAsBF16
		case e.rounds:
			job.rounding = roundedInF32
		}
		job.streams = asWord(r.streams(s))
	}
	r.invoke(tilesRoutine, addressOf(job))
}

// streams reports whether the output of s bypasses the caches. With few steps a tile waits for its
// stores, and takes half as long if they need not first read the lines that they replace.
func (r *gemmRun) streams(s *gemmSlice) bool {
	const fewSteps = 128
	return r.mayStream && s.first && r.steps(s.depth) <= fewSteps && r.address(r.simple.out, &r.epilogue, s.batch, 0, 0)%prefetchLine == 0
}

func asWord(flag bool) int {
	if flag {
		return 1
	}
	return 0
}

// newTiles makes the run's tilesJob out = a·b, and leaves its prefetches as they are.
func (r *gemmRun) newTiles(a, b, out gemmView, rows, columns, steps int) *tilesJob[int] {
	job := &r.tiles
	job.a, job.aStride, job.b, job.bStride, job.bStep = a.start, a.stride, b.start, b.stride, b.step
	job.rows, job.vectors, job.steps = rows, divUp(columns, r.Lanes), steps
	job.out, job.outStride, job.earlier, job.addend, job.rounding, job.streams = out.start, out.stride, 0, 0, notRounded, 0
	return job
}

// sumsOf returns where the sums of s, from a row on, wait for more terms or for the epilogue.
func (r *gemmRun) sumsOf(s *gemmSlice, row int) gemmView {
	if r.scattersLater {
		return r.splitSums(0, 0).at(row, s.columns.begin)
	}
	if r.splits > 1 {
		return r.splitSums(s.batch, s.split).at(row, s.columns.begin)
	}
	own := rowMajor(r.scratch, r.sumsOffset, r.sumsStride)
	if s.first && s.last {
		return own // all strips take turns
	}
	return own.at(row-s.rows.begin, 0)
}

// splitSums returns the sums over one split of K. The workspace has them as [batch][split][row][column].
func (r *gemmRun) splitSums(batch, split int) gemmView {
	return rowMajor(r.workspace, r.sumsOffset+(batch*r.splits+split)*r.splitSize, r.sumsStride)
}

// addSplits finishes one row of tiles from the sums of all splits.
func (r *gemmRun) addSplits(task int) {
	perBatch := divUp(r.m, r.tileRows)
	batch, rows := task/perBatch, r.whole(r.a.dim).piece(task%perBatch, r.tileRows)
	sums := r.splitSums(batch, 0).at(rows.begin, 0)
	r.invoke(addRoutine, sums.start, rows.size()*sums.stride, r.splits, r.splitSize)
	r.evaluate(finishRoutine, &r.epilogue, batch, rows, r.whole(r.b.dim), sums)
}
