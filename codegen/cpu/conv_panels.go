package cpu

import (
	"github.com/gocompile/gocompile/graph"
)

// With enough rows to fill them, a convolution's vectors run along its rows, a panel of two vectors at a time. The staged
// words are then broadcast from wherever they lie. So no halo is computed, no load is unaligned and no lane is masked, and one
// microkernel (conv_panel_tile.go) makes all three factors from two lists of offsets:
//
//	y or x [position, row]  = Σ term     staged[position + term] · weights[term, row]
//	w      [term, row]     += Σ position staged[term + position] · y[position, row]
//
// The weights are packed into such panels once, y is transposed into them, and the sums are transposed back.

// convPanelPlan is a convolution by panels. Its tasks are those of a convPlan, with one group each.
//
// After the staged tile, the scratch has a panel, and its transpose with a line for each row. The workspace has the weights as
// [group][panel][phase][term][row], or the sums of filters as [block][split][panel][term][row].
type convPanelPlan struct {
	convPlan
	width    int // of a panel
	allTerms int // of all phases

	// Offsets, by phase. Those that become rows of the microkernel are each followed by their place in a panel.
	sees, weights [][]int
	positions     map[convIndex][][]int // by the extent of a tile's results
	placedTerms   []int                 // of filters

	panelOffset, linesOffset, lineStride int
}

// repaysPanels reports whether the rows fill most of their panels. All the phases of a tile wait in one, so they must be few.
func (p *convPlan) repaysPanels() bool {
	const mostPhases = 64
	return 4*p.rows.total >= 3*roundUpTo(p.rows.total, p.panelWidth()) && phasesOf(p.axesUnfolding(0)) <= mostPhases
}

func (p *convPlan) bindPanels() Binding {
	q := &convPanelPlan{convPlan: *p, width: p.panelWidth()}
	q.shape, q.groups.size = tileShape{rows: q.width}, 1
	if q.made == graph.ConvW {
		q.cutFilters(q.width)
	}
	q.chooseTiling()
	tasks := q.cutTasks()
	q.listTerms()
	q.listPositions()

	b := Binding{Driver: q, Block: newBlock(q.call), Scratch: q.layOutScratch() * f32Size}
	if q.made == graph.ConvW {
		q.splitWords, q.sumsStride = roundUpTo(divUp(q.rows.size, q.width)*q.panelWords(), lineOfF32), q.lineStride
		b.Phases = []Phase{{tasks, q.tileCost() * float64(q.tilesOf(0).size())}, {tasks / q.splits, float64(q.splits * q.splitWords / q.Lanes)}}
		b.Workspace = tasks * q.splitWords * f32Size
	} else {
		panels := q.groups.total * divUp(q.rows.total, q.width)
		b.Phases, b.Workspace = []Phase{{panels, float64(q.panelWords())}, {tasks, q.tileCost()}}, panels*q.panelWords()*f32Size
	}
	return b
}

// chooseTiling takes the one that stages least. That unfolds axes only where dilation makes their halos larger than a tile.
func (p *convPanelPlan) chooseTiling() {
	for unfolded := range convAxes {
		axes := p.axesUnfolding(unfolded)
		t := newConvTiling(axes, p.largestFit(axes, 2*p.width*phasesOf(axes)))
		if unfolded == 0 || t.channel*t.tiles.product() < p.channel*p.tiles.product() {
			p.convTiling = t
		}
	}
}

// layOutScratch returns the words that it takes.
func (p *convPanelPlan) layOutScratch() (used int) {
	steps := p.tile.product() * p.phases.product()
	if p.made == graph.ConvW {
		steps = max(steps, p.allTerms)
	}
	p.stagedWords, p.lineStride = p.channels.size*p.channel, oddLines(steps)
	used = p.stagedWords
	p.panelOffset, p.linesOffset = reserve(&used, (steps+p.Lanes)*p.width), reserve(&used, p.width*p.lineStride)
	return used
}

// tileCost estimates the nanoseconds that a task takes for one tile.
func (p *convPanelPlan) tileCost() float64 {
	const stepCost, moveCost = 0.15, 2.0 // for a vector
	sums := p.rows.size * p.tile.product()
	return (float64(sums*p.allTerms)*stepCost + float64(p.stagedWords+sums*p.phases.product())*moveCost) / float64(p.Lanes)
}

// panelWords returns the size of a panel in the workspace.
func (p *convPanelPlan) panelWords() int { return p.allTerms * p.width }

func (p *convPanelPlan) listTerms() {
	for phase := range p.phases.product() {
		sees, weights := p.termOffsets(phase)
		p.sees, p.weights, p.allTerms = append(p.sees, sees), append(p.weights, weights), p.allTerms+len(sees)
	}
	if p.made == graph.ConvW {
		for term, sees := range p.sees[0] {
			p.placedTerms = append(p.placedTerms, sees, term*p.width)
		}
	}
}

// resultsOf returns the block of the result that the phases of a tile make together.
func (p *convPanelPlan) resultsOf(first, extent convIndex) (_, _ convIndex) {
	if p.made == graph.ConvX {
		for d, phases := range p.phases {
			first[d] *= phases
			extent[d] = min(extent[d]*phases, p.call.Dims[p.epilogue.dims[boxDims[d]]]-first[d])
		}
	}
	return first, extent
}

func (p *convPanelPlan) listPositions() {
	p.positions = map[convIndex][][]int{}
	for tile := range p.tiles.product() {
		if _, extent := p.resultsOf(p.place(tile)); p.positions[extent] == nil {
			for phase := range p.sees {
				p.positions[extent] = append(p.positions[extent], p.positionsIn(extent, p.phases.unravel(phase)))
			}
		}
	}
}

// positionsIn lists those that lead to one phase of a block of results.
func (p *convPanelPlan) positionsIn(extent, remainders convIndex) (list []int) {
	counts, pitches := extent, extent.pitches()
	first := remainders.dot(pitches)
	for d, phases := range p.phases {
		counts[d], pitches[d] = divUp(extent[d]-remainders[d], phases), pitches[d]*phases
	}
	for i := range counts.product() {
		position := counts.unravel(i)
		if list = append(list, position.dot(p.pitches)); p.made != graph.ConvW {
			list = append(list, (first+position.dot(pitches))*p.width)
		}
	}
	return list
}
