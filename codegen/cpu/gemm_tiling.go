package cpu

// gemmTiling is how one call of a GEMM is cut up: numbers to the binder, and values to the generator.
// Offsets count words, depths count steps, and flags are 0 or 1. Only method, splitDepth and
// sliceDepth bear on the order of summation.
type gemmTiling[T int | value] struct {
	method T // byTiles, byDots or byTransposes

	// The tasks that multiply are [splits][columnBlocks][batches][rowTasks].
	splits, columnBlocks, batches, rowTasks T
	splitDepth, blockColumns, taskRows      T

	maxMerged  T // tasks in one block
	sliceDepth T // of the part of B that stays in L2

	a, b gemmStaging[T]

	// Unfinished sums lie in the workspace if K is split, and in the scratch otherwise.
	sumsOffset, sumsStride T
	keepsSums              T // whether each row has its own, or all rows of tiles take turns
	splitSize              T // from the sums of one split to those of the next

	spareOffset T // in the scratch: the rows that wait to be transposed, or A's transpose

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
	stageShared         // B only: packed whole into the workspace, in the first phase
)

// stripRows is how many rows of A are staged at a time: whole tiles and panels on every target.
const stripRows = 64

// words lists t's fields in the order of the argument block.
func (t *gemmTiling[T]) words() []*T {
	return []*T{
		&t.splits, &t.columnBlocks, &t.batches, &t.rowTasks, &t.splitDepth, &t.blockColumns, &t.taskRows,
		&t.method, &t.spareOffset, &t.maxMerged, &t.sliceDepth,
		&t.a.mode, &t.a.offset, &t.a.paddedDepth, &t.a.prefetches,
		&t.b.mode, &t.b.offset, &t.b.paddedDepth, &t.b.prefetches,
		&t.sumsOffset, &t.sumsStride, &t.keepsSums, &t.splitSize, &t.prefetchesOutput,
	}
}
