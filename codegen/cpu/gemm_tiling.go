package cpu

import (
	"slices"

	"github.com/gocompile/gocompile/codegen"
	"github.com/gocompile/gocompile/graph/kernel"
)

// gemmTiling is how one call of a GEMM is cut up: numbers to the binder, and values to the generator.
// Sizes and offsets count f32 elements, and flags are 0 or 1. Only splitDepth and sliceDepth bear on
// the order of summation.
type gemmTiling[T int | value] struct {
	// The tasks that multiply are [splits][columnBlocks][batches][rowTasks].
	splits, columnBlocks, batches, rowTasks T
	splitDepth, blockColumns, taskRows      T

	maxMerged  T // tasks in one block
	sliceDepth T // of the part of B that stays in L2
	stripRows  T // of A that are staged at a time

	a, b           gemmStaging[T]
	sharedTasksOfA T

	// Unfinished sums lie in the workspace if K is split, and in the scratch otherwise.
	sumsOffset, sumsStride T
	keepsSums              T // whether each row has its own, or all rows of tiles take turns
	splitSize              T // from the sums of one split to those of the next

	prefetchesOutput T
}

// gemmStaging says where the microkernel finds a factor.
type gemmStaging[T int | value] struct {
	mode                T
	offset, paddedDepth T // of its packed form
	prefetches          T
}

// The modes of staging.
const (
	stageInPlace = iota // read from its operand
	stagePrivate        // packed into the scratch, a region at a time, by the task that needs it
	stageShared         // packed whole into the workspace, in the first phase
)

// words lists t's fields in the order of the argument block.
func (t *gemmTiling[T]) words() []*T {
	return []*T{
		&t.splits, &t.columnBlocks, &t.batches, &t.rowTasks, &t.splitDepth, &t.blockColumns, &t.taskRows,
		&t.maxMerged, &t.sliceDepth, &t.stripRows,
		&t.a.mode, &t.a.offset, &t.a.paddedDepth, &t.a.prefetches,
		&t.b.mode, &t.b.offset, &t.b.paddedDepth, &t.b.prefetches, &t.sharedTasksOfA,
		&t.sumsOffset, &t.sumsStride, &t.keepsSums, &t.splitSize, &t.prefetchesOutput,
	}
}

const (
	// The region of one task that packs a shared factor: whole panels and vectors on every target.
	sharedPackIndices = 192
	sharedPackDepth   = 64

	f32Size     = 4
	lineOfF32   = prefetchLine / f32Size
	minSplit    = 256 // steps of K, enough to repay storing a sum and adding it later
	wantedTasks = 64
)

// gemmBinder chooses the tiling of one call.
type gemmBinder struct {
	*gemm
	gemmTiling[int]
	call    kernel.Call
	m, n, k int

	workspace, scratch int // elements laid out so far
}

func (t Target) bindGEMM(c kernel.Call) Binding {
	g := t.newGEMM(c.Kernel)
	b := &gemmBinder{gemm: g, call: c, m: c.Dims[g.a.dim], n: c.Dims[g.b.dim], k: c.Dims[g.depthDim]}
	b.chooseBlocks()
	b.chooseStaging()
	b.chooseTasks()
	gemmTweak(b)
	b.layOut()

	var words []int
	for _, word := range b.words() {
		words = append(words, *word)
	}
	return Binding{Block: newBlock(c, words...), Phases: b.phases(), Workspace: b.workspace * f32Size, Scratch: b.scratch * f32Size}
}

var gemmTweak = func(*gemmBinder) {}

// rowsPerB returns how many rows are expected to be multiplied by the same B.
func (b *gemmBinder) rowsPerB() int {
	if b.raggedRows() {
		return divUp(b.m, b.call.Dims[0])
	}
	return b.m
}

// chooseBlocks splits K if the output alone has too little parallelism, and fits a slice of B in L2.
func (b *gemmBinder) chooseBlocks() {
	b.batches = 1
	if !b.raggedRows() {
		for _, size := range b.call.Dims[:b.depthDim-2] {
			b.batches *= size
		}
	}
	b.splitDepth = b.k
	if b.ragged == notRagged && b.batches*b.m*b.n <= b.L2/f32Size/8 && b.k >= 2*max(b.m, b.n) {
		b.splitDepth = evenPiece(b.k, max(minSplit, b.k/wantedTasks), lineOfF32)
	}
	b.splits = divUp(b.k, b.splitDepth)

	budget := b.L2 / f32Size * 3 / 8
	if b.rowsPerB() < 256 {
		budget /= 2
	}
	b.sliceDepth = evenPiece(b.splitDepth, b.L1/64, lineOfF32)
	b.blockColumns = evenPiece(b.n, min(budget/b.sliceDepth, 1024), b.tileColumns)
	b.columnBlocks = divUp(b.n, b.blockColumns)
	b.stripRows = 64
}

func (b *gemmBinder) chooseStaging() {
	A, B := b.gemm.a, b.gemm.b
	a, bb := &b.gemmTiling.a, &b.gemmTiling.b
	a.mode, bb.mode = stagePrivate, stagePrivate
	switch {
	case A.plain && (A.alongDepth || b.compact(A)):
		a.mode = stageInPlace
	case b.columnBlocks > 1 && b.shareable(A):
		a.mode = stageShared
	}
	switch {
	case B.plain && b.stride(B, B.dim) == 1 && b.n%b.Lanes == 0 && b.compact(B):
		bb.mode = stageInPlace
	case b.m >= 256 && b.splits == 1 && b.columnBlocks < 8 && b.shareable(B):
		bb.mode = stageShared
	}
	a.prefetches = flag(a.mode != stageShared && b.batches*b.m*b.k*f32Size > b.L2/4)
	bb.prefetches = flag(bb.mode != stageShared && b.batches*b.n*b.k*f32Size > b.L2/4)
	b.prefetchesOutput = flag(b.batches*b.m*b.n*f32Size > b.L2/4)
}

func (b *gemmBinder) stride(x gemmFactor, dim int) int { return b.call.Args[x.loads[0]].Strides[dim] }

// compact reports whether the steps of K through x are close enough to be read in place.
func (b *gemmBinder) compact(x gemmFactor) bool {
	step := b.stride(x, b.depthDim)
	return max(step, -step) <= 4*lineOfF32
}

// shareable reports whether one packed copy of x serves all tasks, and is small enough to stay cached.
func (b *gemmBinder) shareable(x gemmFactor) bool {
	batched := slices.ContainsFunc(b.call.Dims[:b.depthDim-2], func(size int) bool { return size > 1 })
	varies := codegen.Varies(b.call.Kernel)[x.value]&(1<<(b.depthDim-2)-1) != 0
	midPanel := b.ragged == x.dim && x.panel > 1
	return !(batched && varies) && !midPanel && b.call.Dims[x.dim]*b.k*f32Size <= 8*b.L2
}

func (b *gemmBinder) chooseTasks() {
	unit := max(b.tileRows, b.gemm.a.panel)
	b.taskRows = unit
	if b.gemmTiling.b.mode == stagePrivate {
		b.taskRows = evenPiece(b.m, 128, unit)
	}
	b.rowTasks = divUp(b.m, b.taskRows)
	b.maxMerged = b.rowTasks
	if b.splits == 1 && b.sliceDepth < b.k {
		b.maxMerged = min(b.rowTasks, max(1, 1024/b.taskRows))
	}
}

// layOut places the streams, the packed factors and the sums in the scratch and the workspace.
func (b *gemmBinder) layOut() {
	reserve := func(used *int, size int) (offset int) {
		offset, *used = *used, *used+gemmRoundUp(size, lineOfF32)
		return offset
	}
	reserve(&b.scratch, b.streamCount(b.call.Kernel)*streamWords*8/f32Size)

	pack := func(x gemmFactor, s *gemmStaging[int], indices int) {
		switch s.mode {
		case stagePrivate:
			s.paddedDepth = oddLines(b.sliceDepth)
			s.offset = reserve(&b.scratch, gemmRoundUp(indices, x.panel)*s.paddedDepth)
		case stageShared:
			s.paddedDepth = oddLines(b.k)
			s.offset = reserve(&b.workspace, gemmRoundUp(b.call.Dims[x.dim], x.panel)*s.paddedDepth)
		}
	}
	pack(b.gemm.a, &b.gemmTiling.a, b.stripRows)
	pack(b.gemm.b, &b.gemmTiling.b, b.blockColumns)
	b.sharedTasksOfA = b.sharedTasks(b.gemm.a, b.gemmTiling.a)

	b.keepsSums = flag(b.sliceDepth < b.k)
	if b.splits > 1 {
		b.sumsStride = gemmRoundUp(b.n, b.Lanes)
		b.splitSize = oddLines(gemmRoundUp(b.m, b.tileRows) * b.sumsStride)
		b.sumsOffset = reserve(&b.workspace, b.batches*b.splits*b.splitSize)
		return
	}
	b.sumsStride = oddLines(b.blockColumns)
	b.sumsOffset = reserve(&b.scratch, max(b.tileRows, b.keepsSums*b.maxMerged*b.taskRows)*b.sumsStride)
}

func (b *gemmBinder) sharedTasks(x gemmFactor, s gemmStaging[int]) int {
	if s.mode != stageShared {
		return 0
	}
	return divUp(b.call.Dims[x.dim], sharedPackIndices) * divUp(b.k, sharedPackDepth)
}

func (b *gemmBinder) phases() []Phase {
	const multiplyAddCost, copyCost = 0.25, 2.0 // nanoseconds for a vector
	share := func(tasks, elements int, cost float64) Phase {
		return Phase{Tasks: tasks, Cost: float64(elements) / float64(b.Lanes) * cost / float64(max(1, tasks))}
	}
	outputs, depth := b.batches*b.m*gemmRoundUp(b.n, b.Lanes), b.k
	if b.raggedDepth() {
		depth = divUp(b.k, b.batches)
	}
	phases := make([]Phase, gemmPhases)
	phases[gemmPackShared] = share(b.sharedTasksOfA+b.sharedTasks(b.gemm.b, b.gemmTiling.b), b.workspace-b.batches*b.splits*b.splitSize, copyCost)
	phases[gemmMultiply] = share(b.splits*b.columnBlocks*b.batches*b.rowTasks, outputs*(depth+8), multiplyAddCost)
	if b.splits > 1 {
		phases[gemmAddSplits] = share(b.batches*divUp(b.m, b.tileRows), outputs*b.splits, copyCost)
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

func flag(b bool) int {
	if b {
		return 1
	}
	return 0
}

func gemmRoundUp(x, y int) int { return divUp(x, y) * y }
