package cpu

import (
	"math"
	"slices"

	"github.com/gocompile/gocompile/graph"
	"github.com/gocompile/gocompile/graph/kernel"
)

const (
	// wantedConvTasks is enough to share out, and few enough that the partial sums of filters stay small.
	wantedConvTasks = 16
	// The positions of a tile. With more, a strip of sums outgrows L1; with fewer, weights are read too often.
	leastPositions, mostPositions = 96, 1280
	// The channels and the rows of a block of filters, and the fewest rows that repay staging a tile again.
	filterBlock, leastRows = 64, 32
)

// convPlan is how one call of a convolution is cut up. A task is a block of groups and of rows, over one tile.
// For filters it is a block of channels too, and sums over a split of the tiles.
type convPlan struct {
	*convolution
	convTiling
	call   kernel.Call
	window convIndex // its taps

	groups, rows, channels blocks
	splits                 int
	thin                   bool
	shape                  tileShape // of the largest microkernel

	zipped int     // the phases of the last axis whose sums are interleaved before the epilogue: 1 or 2
	terms  [][]int // by phase: see defineImageTiles
	taps   []int   // see defineFilterTiles

	// The scratch has the staged groups, and then the staged y of filters or else the sums: if zipped, those of an even
	// phase, of an odd one and of both.
	// Those of filters lie in the workspace, as [block][split][group][row][channel][tap].
	stagedWords, yWords  int
	yStride, sumsStride  int
	sumsRows, splitWords int
}

// blocks is a dimension that is cut into pieces of some size.
type blocks struct{ total, size int }

func (b blocks) count() int { return divUp(b.total, b.size) }

// take returns the block that a task's number ends in, and the rest of that.
func (b blocks) take(task int) (block interval, rest int) {
	return interval{0, b.total}.piece(task%b.count(), b.size), task / b.count()
}

func (t Target) newConvPlan(c kernel.Call) *convPlan {
	p := &convPlan{convolution: t.newConvolution(c.Kernel), call: c, window: convIndex{1}, splits: 1, zipped: 1}
	for d, s := range c.Sweeps {
		p.window[1+d] = s.Taps
	}
	whole := func(dim int) blocks { return blocks{c.Dims[dim], c.Dims[dim]} }
	p.groups, p.rows, p.channels = whole(kernel.ConvGroupDim), whole(p.rowsDim), whole(p.channelDim)
	return p
}

func (t Target) bindConvolution(c kernel.Call) Binding {
	p := t.newConvPlan(c)
	if p.repaysProduct() {
		return p.bindProduct()
	}
	if p.repaysPanels() {
		return p.bindPanels()
	}
	p.chooseMicrokernel()
	cycles := p.chooseTiling()

	const cyclesPerNanosecond = 3
	b := Binding{Driver: p, Block: newBlock(c), Phases: make([]Phase, 2)}
	tasks := p.planTasks()
	b.Phases[0] = Phase{tasks, cycles / cyclesPerNanosecond / float64(tasks)}
	if p.made == graph.ConvW {
		p.layOutFilters()
		b.Phases[1] = Phase{tasks / p.splits, float64(p.splits * p.splitWords / p.Lanes)}
		b.Scratch, b.Workspace = (p.stagedWords+p.yWords)*f32Size, tasks*p.splitWords*f32Size
	} else {
		p.layOutImages()
		sums := p.groups.size * p.shape.rows * p.sumsStride
		if p.phases[convAxes-1] == 2 { // storing every other element would take longer than the rest
			p.zipped, sums = 2, 4*sums
		}
		b.Scratch = (p.stagedWords + sums) * f32Size
	}
	return b
}

func (p *convPlan) chooseMicrokernel() {
	wide, thin := p.imageTile(), thinTile
	if p.made == graph.ConvW {
		wide, thin = p.filterTile(), tileShape{1, p.filterTile().vectors}
		p.cutFilters(wide.rows)
		p.rows.size = min(p.rows.size, p.rows.total)
	}
	if p.shape, p.thin = wide, 3*p.rows.total <= wide.rows; p.thin {
		p.shape = thin
	}
}

// cutFilters chooses the blocks of w, whose rows are a multiple of unit.
func (p *convPlan) cutFilters(unit int) {
	p.rows.size, p.channels.size = evenPiece(p.rows.total, filterBlock, unit), evenPiece(p.channels.total, filterBlock, 1)
}

// chooseTiling tries unfolding each number of the last axes, with tiles of one image and of several. It returns the
// cycles that the best is thought to take.
func (p *convPlan) chooseTiling() (least float64) {
	least = math.Inf(1)
	for unfolded := range convAxes {
		axes := p.axesUnfolding(unfolded)
		tile := p.largestFit(axes, p.rows.size*asWord(p.made == graph.ConvW))
		for _, tile[0] = range []int{tile[0], 1} {
			t := newConvTiling(axes, tile)
			if cycles := p.cycles(&t); cycles < least {
				least, p.convTiling = cycles, t
			}
		}
	}
	return least
}

// axesUnfolding returns the axes, of which so many last ones are unfolded.
func (p *convPlan) axesUnfolding(unfolded int) [convAxes]convAxis {
	result := kernel.ConvDims[graph.ConvY]
	if p.made == graph.ConvX {
		result = kernel.ConvDims[graph.ConvX]
	}
	axes := [convAxes]convAxis{newConvAxis(graph.Sweep{Taps: 1, Stride: 1, Dilation: 1}, p.call.Dims[kernel.ImageDim], false, false)}
	for d, s := range p.call.Sweeps {
		axes[1+d] = newConvAxis(s, p.call.Dims[result[3+d]], p.made == graph.ConvX, convAxes-(1+d) <= unfolded)
	}
	return axes
}

// stagingRoom returns the words of L2 that a task may fill.
func (p *convPlan) stagingRoom() int { return p.L2 / f32Size / 2 }

// largestFit returns a tile that stays in the cache, if each position has some words beside its staged channels.
func (p *convPlan) largestFit(axes [convAxes]convAxis, words int) convIndex {
	words += p.channels.size * copiesOf(axes)
	tile := fitTile(axes, min(max(p.stagingRoom()/words, leastPositions), mostPositions))
	others := p.groups.total * p.rows.count() * p.channels.count()
	tile[0] = evenPiece(axes[0].positions, min(tile[0], axes[0].positions*others/wantedConvTasks), 1)
	return tile
}

// fitTile returns a tile of about so many positions, with its halo. It is cut along the outermost axes.
func fitTile(axes [convAxes]convAxis, room int) (tile convIndex) {
	for d := convAxes - 1; d >= 0; d-- {
		tile[d] = evenPiece(axes[d].positions, max(room-axes[d].halo, room/2), 1)
		room /= tile[d] + axes[d].halo
	}
	return tile
}

// cycles estimates the time of the whole call with a tiling.
func (p *convPlan) cycles(t *convTiling) float64 {
	const perCall, perRow, perVector, perFold = 100, 4, 2, 3
	last := convAxes - 1
	weights := float64(p.rows.size * p.channels.size * p.window.product())
	vectors := divUp(t.run(t.tile), p.Lanes)
	if p.made == graph.ConvW {
		vectors += perFold
	}
	products := weights * float64(vectors) / 2 // two multipliers
	if p.thin {
		products *= 2 // which wait for loads
	}
	if int(weights) > p.stagingRoom() {
		products += weights
	}
	rows := t.copyPitch / t.pitches[0]
	staging := t.copies.product() * (perCall + p.channels.size*rows*(perRow+perVector*divUp(t.tile[last], p.Lanes)))
	return (products + float64(staging+perCall)) * float64(t.tiles.product()*p.groups.total*p.rows.count()*p.channels.count())
}

// planTasks takes small groups together, and returns the number of tasks.
func (p *convPlan) planTasks() int {
	const groupWords = 8 << 10
	p.groups.size = evenPiece(p.groups.total, min(groupWords/(p.channels.size*p.channel), p.groups.total*p.tiles.product()/wantedConvTasks), 1)
	return p.cutTasks()
}

// cutTasks cuts the rows or the sums if tasks are few. It returns their number.
func (p *convPlan) cutTasks() int {
	tiles := p.tiles.product()
	tasks := p.groups.count() * p.rows.count() * p.channels.count()
	if p.made == graph.ConvW {
		p.splits = divUp(tiles, evenPiece(tiles, max(1, tiles*tasks/wantedConvTasks), 1))
		return tasks * p.splits
	}
	p.rows.size = evenPiece(p.rows.total, max(leastRows, p.rows.total*tasks*tiles/wantedConvTasks), p.shape.rows)
	return tasks * tiles * p.rows.count()
}

// layOutStaging leaves room for the microkernels to read whole tiles past the last position.
func (p *convPlan) layOutStaging() {
	p.stagedWords = roundUpTo(p.groups.size*p.channels.size*p.channel+p.shape.vectors*p.Lanes, lineOfF32)
}

func (p *convPlan) layOutImages() {
	p.layOutStaging()
	p.sumsStride = oddLines(roundUpTo(p.run(p.tile), p.shape.vectors*p.Lanes))
	p.terms = make([][]int, p.phases.product())
	for phase := range p.terms {
		sees, weights := p.termOffsets(phase)
		p.terms[phase] = make([]int, 0, 2*len(sees))
		for i := range sees {
			p.terms[phase] = append(p.terms[phase], sees[i], weights[i])
		}
	}
}

// termOffsets returns two offsets for each channel of a block and each tap of a phase: that of what it sees, and that of its weight.
func (p *convPlan) termOffsets(phase int) (sees, weights []int) {
	strides := p.call.Args[p.weights].Strides
	for tap, offset := range p.sightings(phase, p.window) {
		sees, weights = append(sees, offset), append(weights, tap*strides[kernel.TapDim])
	}
	others := len(sees) * (p.channels.size - 1)
	sees, weights = slices.Grow(sees, others), slices.Grow(weights, others)
	for i := range others {
		sees, weights = append(sees, sees[i]+p.channel), append(weights, weights[i]+strides[p.channelDim])
	}
	return sees, weights
}

// tilesOf returns the tiles that a split of filters sums over.
func (p *convPlan) tilesOf(split int) interval {
	return interval{0, p.tiles.product()}.piece(split, divUp(p.tiles.product(), p.splits))
}

func (p *convPlan) layOutFilters() {
	p.layOutStaging()
	taps := p.window.product()
	p.taps = make([]int, roundUpTo(p.channels.size*taps, p.shape.vectors))
	for tap, offset := range p.sightings(0, p.window) {
		for c := range p.channels.size {
			p.taps[c*taps+tap] = c*p.channel + offset
		}
	}
	p.yStride = oddLines(p.run(p.tile))
	p.yWords = p.groups.size * p.rows.size * p.yStride
	p.sumsStride, p.sumsRows = len(p.taps)+foldedWidth, roundUpTo(p.rows.size, p.shape.rows)
	p.splitWords = roundUpTo(p.groups.size*p.sumsRows*p.sumsStride, lineOfF32)
}
