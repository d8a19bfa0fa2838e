package cpu

import (
	"github.com/gocompile/gocompile/codegen"
	"github.com/gocompile/gocompile/graph/kernel"
)

const (
	f32Size   = 4
	lineOfF32 = prefetchLine / f32Size

	// fewRows is the most rows for which reading B costs about as much as multiplying by it.
	fewRows = 128

	// Enough tasks for a large machine, and the least work of each, in vector multiply-adds.
	wantedGEMMTasks = 64
	minGEMMTask     = 16 << 10

	// minSplitDepth repays storing a sum and adding it later.
	minSplitDepth = 256
)

// gemmBinder chooses the tiling of one call.
type gemmBinder struct {
	*gemm
	tiling  gemmTiling[int]
	call    kernel.Call
	m, n, k int // k counts steps, as every depth here does

	// What one matrix of the batch or one group has, if the groups are even.
	rows, depth int

	workspace, scratch int // words laid out so far
}

func (t Target) bindGEMM(c kernel.Call) Binding {
	g := t.newGEMMBinder(c)
	reserve(&g.scratch, g.streamCount(c.Kernel)*streamWords*codegen.I64.Size()/f32Size)
	if g.tiling.method = g.chooseMethod(); g.tiling.method == byTiles {
		g.chooseSplits()
		g.chooseSlices()
		g.chooseStagingOfB()
		g.chooseTasks()
		g.layOut()
	} else {
		g.planFewRows()
	}
	g.choosePrefetches()

	var words []int
	for _, word := range g.tiling.words() {
		words = append(words, *word)
	}
	return Binding{Block: newBlock(c, words...), Phases: g.phases(), Workspace: g.workspace * f32Size, Scratch: g.scratch * f32Size}
}

func (t Target) newGEMMBinder(c kernel.Call) *gemmBinder {
	g := &gemmBinder{gemm: t.newGEMM(c.Kernel), call: c}
	g.m, g.n, g.k = c.Dims[g.a.dim], c.Dims[g.b.dim], divUp(c.Dims[g.depthDim], g.stepDepth)
	g.rows, g.depth, g.tiling.batches = g.m, g.k, 1
	for _, size := range c.Dims[:g.depthDim-2] {
		g.tiling.batches *= size
	}
	switch {
	case g.raggedRows(): // the groups share one product, and each task finds those that it overlaps
		g.rows, g.tiling.batches = divUp(g.m, c.Dims[0]), 1
	case g.raggedDepth():
		g.depth = divUp(g.k, c.Dims[0])
	}
	return g
}

// cache returns the words that L2 holds.
func (g *gemmBinder) cache() int { return g.L2 / f32Size }

// chooseSplits splits K if the output is small and the sum long, as in a weight's gradient. Each
// thread then reads only its own part of both factors.
func (g *gemmBinder) chooseSplits() {
	t := &g.tiling
	t.splitDepth = g.k
	if g.ragged == notRagged && t.batches*g.m*g.n <= g.cache()/8 && g.k >= 2*max(g.m, g.n) {
		t.splitDepth = evenPiece(g.k, max(minSplitDepth, g.k/wantedGEMMTasks), lineOfF32)
	}
	t.splits = divUp(g.k, t.splitDepth)
}

// chooseSlices says how A is staged, and shapes the slice of B that stays in L2 to suit.
//
// A deep slice spares the traffic of unfinished sums, and a wide one spares passes over A. Depth
// matters more when A's rows are read where they lie, and width when A is packed or read across.
func (g *gemmBinder) chooseSlices() {
	t := &g.tiling
	deep := g.L1 / f32Size / (2 * g.tileRows) // a tile's rows of A take half of L1
	depth, area := deep, g.cache()*3/8
	t.a.mode = stageInPlace
	switch {
	case g.hasWholeWords(g.a) && g.a.alongDepth:
		if g.rows <= fewRows {
			area /= 4 // leaves room for the next slice, and shortens the wait for the first
		}
	case g.hasWholeWords(g.a) && g.reach(g.a, deep/2) <= g.cache():
		depth = deep / 2
	case g.hasWholeWords(g.a) && g.reach(g.a, deep/4) <= g.cache():
		depth = deep / 4
	default:
		t.a.mode, depth, area = stagePrivate, deep/2, g.cache()*9/16
	}
	t.sliceDepth = evenPiece(t.splitDepth, depth, lineOfF32)
	t.blockColumns = evenPiece(g.n, area/max(min(t.sliceDepth, g.depth), deep/8), g.tileColumns)
}

// chooseStagingOfB packs B where that pays, and once for all tasks if many would use the same slice.
func (g *gemmBinder) chooseStagingOfB() {
	t := &g.tiling
	wholeVectors := g.b.plain && !g.paired() && g.call.Args[g.b.loads[0]].Strides[g.b.dim] == 1 && g.n%g.Lanes == 0
	littleReuse := g.rows <= fewRows || g.depth <= fewRows && g.rows <= 4*fewRows
	switch {
	case wholeVectors && g.reach(g.b, 1) <= 2*g.tileColumns: // nearly as dense as a panel
		t.b.mode = stageInPlace
	case wholeVectors && littleReuse && g.reach(g.b, t.sliceDepth) <= g.cache():
		t.b.mode = stageInPlace
	case g.b.alongDepth && g.n >= 8*g.rows: // tasks hardly share columns, and a private slice can be prefetched
		t.b.mode = stagePrivate
	case g.rows > fewRows && t.splits == 1 && g.sameForAllBatches(g.b) && !g.groupsCutWords() && g.n*g.k <= 4*g.cache():
		t.b.mode = stageShared
	default:
		t.b.mode = stagePrivate
	}
}

// groupsCutWords reports whether a group may begin or end in the middle of a pair.
func (g *gemmBinder) groupsCutWords() bool { return g.paired() && g.raggedDepth() }

// hasWholeWords reports whether the microkernel could read x where it lies. Half a pair would bring
// in its neighbour, which may be a NaN or not be there at all.
func (g *gemmBinder) hasWholeWords(x gemmFactor) bool {
	return x.plain && !g.groupsCutWords() && g.call.Dims[g.depthDim]%g.stepDepth == 0 &&
		g.call.Args[x.loads[0]].Strides[x.dim]%g.stepDepth == 0
}

// reach returns the elements that the plain factor x spans in some steps of K. If they fit in a
// cache, no stride can crowd the ones that are read into too few of its sets.
func (g *gemmBinder) reach(x gemmFactor, steps int) int {
	stride := g.call.Args[x.loads[0]].Strides[g.depthDim]
	return max(stride, -stride) * steps
}

func (g *gemmBinder) sameForAllBatches(x gemmFactor) bool {
	varies := codegen.Varies(g.call.Kernel)[x.value]
	for dim, size := range g.call.Dims[:g.depthDim-2] {
		if size > 1 && varies.Has(dim) {
			return false
		}
	}
	return true
}

// chooseTasks cuts the rows into tasks, and the columns further if those are too few.
func (g *gemmBinder) chooseTasks() {
	t := &g.tiling
	t.taskRows = max(g.tileRows, g.a.panel)
	if t.b.mode == stagePrivate || g.rows <= fewRows { // each range of tasks reads its B anew
		t.taskRows = evenPiece(g.m, stripRows, t.taskRows)
	}
	t.rowTasks = divUp(g.m, t.taskRows)

	// Narrower blocks would pack A more often, or B in shorter runs.
	if t.a.mode == stageInPlace && (t.b.mode != stagePrivate || g.b.alongDepth) {
		balanced := g.n * t.splits * t.batches * t.rowTasks / wantedGEMMTasks
		worthwhile := minGEMMTask * g.Lanes / (g.m * min(g.depth, t.splitDepth))
		t.blockColumns = evenPiece(g.n, min(t.blockColumns, roundUpTo(max(balanced, worthwhile, 1), g.tileColumns)), g.tileColumns)
	}
	t.columnBlocks = divUp(g.n, t.blockColumns)

	t.maxMerged, t.keepsSums = t.rowTasks, asWord(t.sliceDepth < g.k)
	if t.splits == 1 && t.sliceDepth < g.k {
		sums := g.cache() / 2 // so that unfinished sums stay in L2, unless that means packing B more often
		if t.b.mode == stagePrivate {
			sums = 2 * g.cache()
		}
		t.maxMerged = min(t.rowTasks, max(1, sums/t.blockColumns/t.taskRows))
	}
}

// isLarge reports whether some words are too many to be found in L2.
func (g *gemmBinder) isLarge(words int) bool { return words > g.cache()/4 }

// choosePrefetches prefetches whatever is large.
func (g *gemmBinder) choosePrefetches() {
	t := &g.tiling
	t.a.prefetches = asWord(g.isLarge(t.batches * g.m * g.depth))
	t.b.prefetches = asWord(g.isLarge(t.batches*divUp(g.m, g.rows)*g.n*g.depth) && t.b.mode != stageShared)
	t.prefetchesOutput = asWord(g.isLarge(t.batches * g.m * g.n))
}

// reserve takes size words of the scratch or the workspace, and returns where they begin.
func reserve(used *int, size int) (offset int) {
	offset, *used = *used, *used+roundUpTo(size, lineOfF32)
	return offset
}

// layOut places the packed factors and the sums in the scratch and the workspace.
func (g *gemmBinder) layOut() {
	t := &g.tiling
	pack := func(x gemmFactor, s *gemmStaging[int], used *int, indices, depth int) {
		s.paddedDepth = oddLines(depth)
		s.offset = reserve(used, roundUpTo(indices, x.panel)*s.paddedDepth)
	}

	t.spareOffset = reserve(&g.scratch, g.Lanes*transposedSteps)
	if t.a.mode == stagePrivate {
		pack(g.a, &t.a, &g.scratch, min(g.m, stripRows), t.sliceDepth)
	}
	switch t.b.mode {
	case stagePrivate:
		pack(g.b, &t.b, &g.scratch, t.blockColumns, t.sliceDepth)
	case stageShared:
		pack(g.b, &t.b, &g.workspace, g.n, g.k)
	}
	if t.splits > 1 {
		t.sumsStride = roundUpTo(g.n, g.Lanes)
		t.splitSize = oddLines(roundUpTo(g.m, g.tileRows) * t.sumsStride)
		t.sumsOffset = reserve(&g.workspace, t.batches*t.splits*t.splitSize)
	} else {
		t.sumsStride = oddLines(t.blockColumns)
		t.sumsOffset = reserve(&g.scratch, max(g.tileRows, t.keepsSums*t.maxMerged*t.taskRows)*t.sumsStride)
	}
}

func (g *gemmBinder) phases() []Phase {
	const multiplyAddCost, moveCost = 0.3, 2.0 // nanoseconds for a vector
	t, vectors := &g.tiling, divUp(g.n, g.Lanes)
	share := func(tasks int, cost float64) Phase { return Phase{Tasks: tasks, Cost: cost / float64(tasks)} }
	outputs := float64(t.batches * roundUpTo(g.m, g.tileRows) * vectors)

	phases := make([]Phase, gemmPhases)
	phases[gemmMultiply] = share(t.splits*t.columnBlocks*t.batches*t.rowTasks, outputs*(float64(g.depth)*multiplyAddCost+moveCost))
	if t.b.mode == stageShared {
		columns, depth := g.sharedPackSize()
		phases[gemmPackShared] = share(divUp(g.n, columns)*divUp(g.k, depth), float64(vectors*g.k)*moveCost)
	}
	if t.splits > 1 {
		phases[gemmAddSplits] = share(t.batches*divUp(g.m, g.tileRows), outputs*float64(t.splits)*moveCost)
	}
	return phases
}

// evenPiece returns the size, a multiple of unit, that cuts total most evenly into the fewest pieces
// of at most limit.
func evenPiece(total, limit, unit int) int {
	units := divUp(total, unit)
	return divUp(units, divUp(units, max(1, limit/unit))) * unit
}

// oddLines pads n elements to an odd number of cache lines, so that rows of that length fall into
// different sets of the cache.
func oddLines(n int) int { return (divUp(n, lineOfF32) | 1) * lineOfF32 }

func roundUpTo(n, unit int) int { return divUp(n, unit) * unit }

func asWord(flag bool) int {
	if flag {
		return 1
	}
	return 0
}
