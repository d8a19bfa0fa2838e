package cpu

import (
	"math/bits"
	"slices"

	"github.com/gocompile/gocompile/graph"
	"github.com/gocompile/gocompile/graph/kernel"
)

const (
	f32Size   = 4
	lineOfF32 = prefetchLine / f32Size

	// fewRows is the most rows for which reading B costs about as much as multiplying by it.
	fewRows = 128

	// minGEMMTask is the least work of a task, in vector multiply-adds.
	minGEMMTask = 16 << 10

	// minSplitDepth repays storing a sum and adding it later. Splits bear on the result, so no count of threads
	// may change them.
	minSplitDepth, maxSplits = 256, 64

	// In sizes of L2: the largest factor that is packed whole, the smallest matrix that only passes through the caches, and
	// the smallest B that AMX waits for.
	maxSharedCaches   = 16
	minStreamedCaches = 8
	distantCaches     = 4

	manyColumnBlocks = 16

	// The rows of a strip of A, and of one that is packed across K.
	maxStripRows    = 24
	packedStripRows = 96

	// longRun is the words in a row from which the processor's own prefetching is enough.
	longRun = 384
)

// gemmBinder chooses the tiling of one call.
type gemmBinder struct {
	*gemmPlan

	// What one matrix of the batch or one group has, if the groups are even.
	rows, depth int
	// What all have together.
	outputs, wordsOfB int

	workspace, scratch int // words laid out so far
}

func (t Target) bindGEMM(c kernel.Call) Binding {
	g := t.fastestGEMMBinder(c)
	if g.method = g.chooseMethod(); g.method == byTiles {
		g.chooseSplits()
		g.chooseSlices()
		g.chooseStaging()
		if g.chooseTasks(); c.Kernel.Scatters() {
			g.planScatter()
		}
		g.layOut()
	} else {
		g.planFewRows()
	}
	g.choosePrefetches()
	block := newBlock(c)
	for _, arg := range c.Args {
		g.parts, block = append(g.parts, len(block)), append(block, make([]int64, len(arg.Parts))...)
	}
	return Binding{Driver: g.gemmPlan, Block: block, Phases: g.phases(), Workspace: g.workspace * f32Size, Scratch: g.scratch * f32Size}
}

// fastestGEMMBinder returns a binder on the unit that suits c's sizes.
func (t Target) fastestGEMMBinder(c kernel.Call) *gemmBinder {
	if g := t.newGEMMBinder(c, t.newGEMM(c.Kernel)); !g.repaysTriples() {
		return g
	}
	return t.newGEMMBinder(c, t.newGEMMOn(c.Kernel, t.bf16.inTriples()))
}

func (t Target) newGEMMBinder(c kernel.Call, product *gemm) *gemmBinder {
	g := &gemmBinder{gemmPlan: &gemmPlan{gemm: product, call: c, batches: 1}}
	g.a, g.b = g.staged(&g.gemm.a, packARoutine), g.staged(&g.gemm.b, packBRoutine)
	g.m, g.n, g.k = c.Dims[g.a.dim], c.Dims[g.b.dim], divUp(c.Dims[g.depthDim], g.stepDepth)
	g.rows, g.depth = g.m, g.k
	for _, size := range c.Dims[:g.depthDim-2] {
		g.batches *= size
	}
	g.outputs, g.wordsOfB = g.batches*g.m*g.n, g.batches*g.n*g.k
	switch {
	case g.raggedRows():
		g.rows, g.batches, g.outputs = divUp(g.m, g.batches), 1, g.m*g.n
	case g.raggedDepth():
		g.depth, g.batches, g.wordsOfB = divUp(g.k, g.batches), 1, g.n*g.k
	}
	for i, o := range c.Kernel.Operands {
		if g.sizes = append(g.sizes, o.DType.Size()); !c.Kernel.InMemory(i) {
			g.sizes[i] = 1
		}
	}
	return g
}

// repaysTriples reports whether each element of the factors is used often enough, and each sum has enough terms.
func (g *gemmBinder) repaysTriples() bool {
	return g.mayUseTriples() && g.rows*g.n >= g.leastTriples*(g.rows+g.n) && g.depth >= g.leastTriples
}

func (g *gemmBinder) staged(x *gemmFactor, routine int) stagedFactor {
	s := stagedFactor{gemmFactor: x, routine: routine}
	if x.plain && x.alongDepth && !g.groupsCutWords() {
		// Half a pair would bring in its neighbour, which may be a NaN or not be there at all.
		strides := g.call.Args[x.operands[0]].Strides
		s.hasRows = strides[g.depthDim] == 1 && g.call.Dims[g.depthDim]%g.stepDepth == 0 && strides[x.dim]%g.stepDepth == 0
	}
	return s
}

// groupsCutWords reports whether a group may begin or end in the middle of a word's pair of steps.
func (g *gemmBinder) groupsCutWords() bool {
	return (g.stepDepth > 1 || g.packing == triples) && g.raggedDepth()
}

// cache returns the words that L2 holds.
func (g *gemmBinder) cache() int { return g.L2 / f32Size }

// chooseSplits splits K if the output is small and the sum long, as in a weight's gradient. Each
// thread then reads only its own part of both factors.
func (g *gemmBinder) chooseSplits() {
	g.splitDepth = g.k
	switch side := max(g.m, g.n); {
	case g.ragged != notRagged:
	case g.outputs <= g.cache()/8 && g.k >= 2*side:
		g.splitDepth = evenPiece(g.k, max(minSplitDepth, g.k/maxSplits), g.depthUnit())
	case g.packing == triples && g.outputs <= g.cache() && g.k >= 8*side: // the sums then leave the cache, but are an eighth of the factors
		g.splitDepth = evenPiece(g.k, max(4*side, g.k/maxSplits), g.depthUnit())
	}
	g.splits = divUp(g.k, g.splitDepth)
}

// chooseSlices shapes the slice of B that stays in L2.
//
// A deep slice spares the traffic of unfinished sums, and a wide one spares passes over A. Depth
// matters more when A's rows are read where they lie, and width when A is packed. AMX's tiles
// are so fast that they would wait for the sums, and for a B that is too large to be near, unless
// its next slice fits beside the present one.
func (g *gemmBinder) chooseSlices() {
	deep := g.L1 / f32Size / 16 // a tile's rows of A take at most half of L1
	depth, area := deep/2, g.cache()/2
	if g.packing != triples && (g.a.hasRows || g.tiles != nil) {
		depth = deep
		if g.rows <= fewRows {
			area /= 2 // leaves room for the next slice, and shortens the wait for the first
			if !g.b.alongDepth {
				depth = deep / 4 // B then comes from memory in long runs
			}
		} else if g.tiles != nil && g.n*g.depth >= distantCaches*g.cache() {
			if area /= 2; g.b.alongDepth {
				depth /= 2
			}
		}
	}
	g.sliceDepth = evenPiece(g.splitDepth, depth, g.depthUnit())
	g.blockColumns = evenPiece(g.n, area/g.words(max(min(g.sliceDepth, 2*g.depth), deep/8)), g.tileColumns)
}

// chooseStaging packs a factor where that pays, and once for all tasks if many would pack the same region.
func (g *gemmBinder) chooseStaging() {
	mayShare := func(x stagedFactor, indices int) bool {
		return g.splits == 1 && g.sameForAllBatches(x) && !g.groupsCutWords() && indices*g.words(g.k) <= maxSharedCaches*g.cache()
	}
	switch {
	case g.a.hasRows && g.tiles == nil: // for those, a copy pads it, and puts its rows in different sets of the cache
		g.a.mode = stageInPlace
	case (g.n > g.privatePackings*g.blockColumns || g.m/g.rowUnit() < g.neededTasks()) && mayShare(g.a, g.m) && (g.a.alongDepth && g.a.panel == 1 || !g.raggedRows()):
		g.a.mode = stageShared
	default:
		g.a.mode = stagePrivate
	}

	contiguous := g.b.plain && g.packing == singles && g.call.Args[g.b.operands[0]].Strides[g.b.dim] == 1
	costlyToShare := g.packing == triples || g.tiles != nil && g.n*g.k >= minStreamedCaches*g.cache()
	littleReuse := g.rows <= fewRows/4
	switch {
	case contiguous && g.reach(1) <= 2*g.tileColumns: // nearly as dense as a panel
		g.b.mode = stageInPlace
	case contiguous && littleReuse && g.reach(g.sliceDepth) <= g.cache():
		g.b.mode = stageInPlace
	case g.raggedDepth() && g.call.Dims[0] >= g.neededTasks(): // tasks hardly share groups
		g.b.mode = stagePrivate
	case g.n >= manyColumnBlocks*g.blockColumns: // tasks hardly share columns, and a private slice can be prefetched
		g.b.mode = stagePrivate
	case costlyToShare && g.n > (g.threads()-1)*g.blockColumns: // each thread has columns of its own
		g.b.mode = stagePrivate
	case g.rows > fewRows && mayShare(g.b, g.n):
		g.b.mode = stageShared
	default:
		g.b.mode = stagePrivate
	}
}

// reach returns the elements that a plain B spans in some steps of K. If they fit in a cache, no
// stride can crowd the ones that are read into too few of its sets.
func (g *gemmBinder) reach(steps int) int {
	stride := g.call.Args[g.b.operands[0]].Strides[g.depthDim]
	return max(stride, -stride) * steps
}

func (g *gemmBinder) sameForAllBatches(x stagedFactor) bool {
	for _, operand := range x.operands {
		for dim, size := range g.call.Dims[:g.depthDim-2] {
			if size > 1 && g.call.Args[operand].Strides[dim] != 0 {
				return false
			}
		}
	}
	return true
}

// chooseTasks cuts the rows into tasks, and the columns further if those are too few.
func (g *gemmBinder) chooseTasks() {
	unit := g.rowUnit()
	g.taskRows = unit
	switch {
	case g.b.mode == stagePrivate || g.rows <= fewRows || g.ragged != notRagged: // each range of tasks reads its B anew
		g.taskRows = evenPiece(g.m, fewRows/2, unit)
	case g.isLarge(g.k * g.blockColumns): // or fetches it into L2 anew
		g.taskRows = evenPiece(g.m, min(fewRows/2, g.outputs/g.blockColumns/g.neededTasks()), unit)
	}
	g.rowTasks = divUp(g.outputs/g.batches/g.n, g.taskRows)

	// Narrower blocks would pack A more often, or B in shorter runs, or leave a strip of few rows too little to do.
	tasks := g.wantedTasks()
	if g.a.mode == stagePrivate || g.b.mode == stagePrivate && !g.b.alongDepth || g.rows <= fewRows/2 {
		tasks = g.neededTasks()
	}
	balanced := g.n * g.splits * g.batches * g.rowTasks / tasks
	worthwhile := minGEMMTask * g.Lanes / (g.m * min(g.depth, g.splitDepth))
	g.blockColumns = evenPiece(g.n, min(g.blockColumns, roundUpTo(max(balanced, worthwhile, 1), g.tileColumns)), g.tileColumns)
	g.columnBlocks = divUp(g.n, g.blockColumns)

	// A strip's sums stay in L1 for the epilogue. One that is packed across K is read in long runs.
	g.stripRows = unit * max(1, min(g.L1/f32Size/2/g.blockColumns, maxStripRows)/unit)
	if g.a.mode == stagePrivate && !g.a.alongDepth {
		g.stripRows = roundUpTo(packedStripRows, unit)
	}

	sums := g.cache() / 2 // so that unfinished sums stay in L2, unless that means packing B more often
	if g.b.mode == stagePrivate {
		sums = 2 * g.cache()
	}
	g.blockRows = min(roundUpTo(g.m, unit), roundUpTo(max(1, sums/g.blockColumns), unit))
}

// isLarge reports whether some words are too many to be found in L2.
func (g *gemmBinder) isLarge(words int) bool { return words > g.cache()/4 }

// choosePrefetches prefetches whatever is large.
func (g *gemmBinder) choosePrefetches() {
	longRows := g.a.mode == stageInPlace && g.sliceDepth >= longRun
	g.a.prefetches = g.isLarge(g.batches*g.m*g.k) && !longRows
	// Beside AMX's own loads, only what would be packed from memory was measured to repay it.
	g.b.prefetches = g.isLarge(g.wordsOfB) && (g.tiles == nil || g.b.mode != stageShared)
	g.prefetchesOutput = g.isLarge(g.outputs) && !g.finishesLater() && g.tiles == nil
	if e := g.simple; e != nil && e.addend == noAddend && e.outType == graph.F32 && g.canStream() {
		others := slices.Delete(slices.Clone(g.call.Args[e.out].Strides), g.b.dim, g.b.dim+1)
		g.mayStream = g.outputs >= minStreamedCaches*g.cache() && g.n%lineOfF32 == 0 &&
			!slices.ContainsFunc(others, func(stride int) bool { return stride%lineOfF32 != 0 })
	}
}

// reserve takes size words of the scratch or the workspace, and returns where they begin.
func reserve(used *int, size int) (offset int) {
	offset, *used = *used, *used+roundUpTo(size, lineOfF32)
	return offset
}

// layOut places the packed factors and the sums in the scratch and the workspace.
func (g *gemmBinder) layOut() {
	g.spareOffset = reserve(&g.scratch, max(g.Lanes*transposedSteps, tripledSpare))
	g.place(&g.a, g.stripRows)
	g.place(&g.b, g.blockColumns)
	if g.finishesLater() {
		g.sumsStride = roundUpTo(g.n, g.Lanes)
		g.splitSize = oddLines(g.m * g.sumsStride)
		g.sumsOffset = reserve(&g.workspace, g.batches*g.splits*g.splitSize)
		return
	}
	rows := g.stripRows
	if g.sliceDepth < g.k {
		rows = max(rows, g.blockRows)
	}
	g.sumsStride = oddLines(g.blockColumns)
	g.sumsOffset = reserve(&g.scratch, rows*g.sumsStride)
}

// place makes room for the packed form of x, of which a task stages some indices at a time.
func (g *gemmBinder) place(x *stagedFactor, indices int) {
	used, depth := &g.scratch, g.sliceDepth
	switch x.mode {
	case stageInPlace:
		indices = x.panel // a last one that ends within a vector
	case stageShared:
		used, indices, depth = &g.workspace, g.call.Dims[x.dim], g.k
		taskIndices, taskSteps := g.sharedPackSize(x)
		x.packTasks = divUp(indices, taskIndices) * divUp(depth, taskSteps)
	}
	if g.tiles != nil && x.mode == stageShared {
		indices += g.tileRows // a group's last tile may begin at the last row
	}
	x.paddedDepth = oddLines(g.words(roundUpTo(depth, g.stepUnit)))
	x.offset = reserve(used, roundUpTo(indices, x.panel)*x.paddedDepth)
}

func (g *gemmBinder) phases() []Phase {
	const moveCost = 2.0 // nanoseconds for a vector
	share := func(tasks int, cost float64) Phase { return Phase{Tasks: tasks, Cost: cost / float64(max(tasks, 1))} }
	outputs := float64(g.outputs / g.m / g.n * roundUpTo(g.m, g.tileRows) * divUp(g.n, g.Lanes))

	// A private A is packed for each block of columns, and a private B for each range of rows that a thread claims.
	// Claims halve what is left of a thread's share.
	claims := g.threads() * bits.Len(uint(g.tasks()/g.threads()))
	ranges := min(g.rowTasks, max(divUp(g.m, max(g.blockRows, 1)), divUp(claims*g.rowTasks, g.tasks())))
	if g.threads() == 1 {
		ranges = divUp(g.m, max(g.blockRows, 1))
	}
	var moved [stageShared + 1]float64 // vectors, by mode
	moved[g.a.mode] += float64(g.batches * g.m * g.k / g.Lanes * g.a.packings(g.columnBlocks))
	moved[g.b.mode] += float64(g.wordsOfB / g.Lanes * g.b.packings(ranges))

	phases := make([]Phase, gemmPhases)
	phases[gemmPackShared] = share(g.a.packTasks+g.b.packTasks, moved[stageShared]*moveCost)
	phases[gemmMultiply] = share(g.tasks(), outputs*(float64(g.depth)*g.stepCost+moveCost)+moved[stagePrivate]*moveCost)
	if g.splits > 1 {
		phases[gemmAddSplits] = share(g.batches*divUp(g.m, g.tileRows), outputs*float64(g.splits)*moveCost)
	}
	if g.scattersLater {
		phases[gemmAddSplits] = share(divUp(g.n, g.scatteredColumns()), outputs*moveCost)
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
