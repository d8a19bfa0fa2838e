package cpu

import "github.com/gocompile/gocompile/graph/kernel"

// gemmPlan is how one call of a product is cut up. Offsets count words, and depths count steps. Only
// method, splitDepth and sliceDepth bear on the order of summation.
type gemmPlan struct {
	*gemm
	call    kernel.Call
	m, n, k int
	sizes   []int // by operand: the bytes of an element, or 1 if it has no memory
	parts   []int // by operand: the word of the block at which the addresses of its parts begin

	method int // byTiles, byDots or byTransposes

	// The tasks that multiply are [splits][columnBlocks][batches][rowTasks].
	splits, columnBlocks, batches, rowTasks int
	splitDepth, blockColumns, taskRows      int

	blockRows  int // whose sums wait for the next slice
	sliceDepth int // of the part of B that stays in L2
	stripRows  int // of A that are staged at a time: whole tiles and panels

	a, b stagedFactor

	scattersLater bool // see planScatter

	// Unfinished sums lie in the workspace if a later phase finishes them, and in the scratch otherwise.
	sumsOffset, sumsStride int
	splitSize              int // from the sums of one split to those of the next

	spareOffset int // in the scratch: what waits to be transposed, or A's transpose

	prefetchesOutput bool
	mayStream        bool // whether the output is whole lines, and too large to stay in a cache
}

// rowUnit returns the rows that make whole tiles and panels.
func (g *gemm) rowUnit() int { return max(g.tileRows, g.a.panel) }

// depthUnit returns the steps at multiples of which K is cut.
func (g *gemm) depthUnit() int { return max(lineOfF32, g.stepUnit) }

func (p *gemmPlan) finishesLater() bool { return p.splits > 1 || p.scattersLater }

func (p *gemmPlan) tasks() int { return p.splits * p.columnBlocks * p.batches * p.rowTasks }

// stagedFactor says where the microkernel finds a factor.
type stagedFactor struct {
	*gemmFactor
	routine int  // that evaluates it
	hasRows bool // whether its operand already has a row of whole words for each index

	mode                int
	offset, paddedDepth int // of its packed form
	packTasks           int // in the first phase
	prefetches          bool
}

// The modes of staging.
const (
	stageInPlace = iota // read from its operand
	stagePrivate        // packed into the scratch, a region at a time, by the task that needs it
	stageShared         // packed whole into the workspace, in the first phase
)

// packings returns how often x is packed, if tasks need each part of it so many times.
func (x *stagedFactor) packings(uses int) int {
	if x.mode == stagePrivate {
		return uses
	}
	return 1
}
