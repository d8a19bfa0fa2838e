package cpu

import (
	"unsafe"

	"github.com/gocompile/gocompile/graph"
	"github.com/gocompile/gocompile/graph/kernel"
)

// panelRun performs the tasks of a convPanelPlan.
type panelRun struct {
	*convRun
	p *convPanelPlan
}

func (p *convPanelPlan) perform(w *Worker, t Tasks) {
	r := panelRun{w.convolving(&p.convPlan, t), p}
	for task := t.Begin; task < t.End; task++ {
		switch {
		case p.made != graph.ConvW && t.Phase == 0:
			r.packWeights(task)
		case p.made != graph.ConvW:
			r.makeImages(task)
		case t.Phase == 0:
			r.sumFilters(task)
		default:
			r.finishFilters(task)
		}
	}
}

func (r panelRun) panel() int { return int(r.Scratch) + r.p.panelOffset*f32Size }
func (r panelRun) lines() int { return int(r.Scratch) + r.p.linesOffset*f32Size }

// packWeights packs one panel, for all phases.
func (r panelRun) packWeights(panel int) {
	rows, group := blocks{r.rows.total, r.p.width}.take(panel)
	strides, to := r.call.Args[r.weights].Strides, r.inWorkspace(panel*r.p.panelWords())
	from := r.address(r.weights, group*strides[kernel.ConvGroupDim]+rows.begin*strides[r.rowsDim])
	for _, terms := range r.p.weights {
		r.invoke(convPackWeights, from, strides[r.rowsDim], rows.size(), addressOf(unsafe.SliceData(terms)), len(terms), to)
		to += len(terms) * r.p.width * f32Size
	}
}

// multiply takes rows as pairs of offsets: into the staged tile, and into the sums.
func (r panelRun) multiply(rows, terms []int, panel, sums int, adds bool) {
	r.panelJob = panelJob[int]{
		seen: int(r.Scratch), rows: addressOf(unsafe.SliceData(rows)), rowCount: len(rows) / 2,
		terms: addressOf(unsafe.SliceData(terms)), termCount: len(terms), panel: panel, sums: sums, adds: asWord(adds),
	}
	r.invoke(convPanels, addressOf(&r.panelJob))
}

// toLines transposes so many steps of a panel.
func (r panelRun) toLines(panel, steps int) {
	r.transposeJob = transposeJob[int]{panel, r.p.width, steps, r.p.width, r.lines(), 1, r.p.lineStride}
	r.invoke(convTranspose, addressOf(&r.transposeJob))
}

// linesBox returns the box of some rows, whose lines hold a dense block of positions.
func (r panelRun) linesBox(group, rows interval, first, extent convIndex) convBox {
	return blockBox(group, rows, first, extent, 0, r.p.lineStride, extent.pitches())
}

// makeImages performs a task of y or x.
func (r panelRun) makeImages(task int) {
	rows, task := r.rows.take(task)
	group, tile := r.groups.take(task)
	first, extent := r.place(tile)
	r.stage(first, extent, group, interval{0, r.channels.total})
	first, extent = r.p.resultsOf(first, extent)
	positions := r.p.positions[extent]
	for strip := range rows.pieces(r.p.width) {
		weights := r.inWorkspace((group.begin*divUp(r.rows.total, r.p.width) + strip.begin/r.p.width) * r.p.panelWords())
		for phase, terms := range r.p.sees {
			r.multiply(positions[phase], terms, weights, r.panel(), false)
			weights += len(terms) * r.p.width * f32Size
		}
		r.toLines(r.panel(), extent.product())
		box := r.linesBox(group, strip, first, extent)
		r.evaluate(convFinishRows, &r.interleaved, &box, r.lines())
	}
}

// sumFilters sums a block of w over one split of the tiles.
func (r panelRun) sumFilters(task int) {
	group, rows, channels, sums := r.filterBlock(task/r.splits, task%r.splits)
	tiles, terms := r.tilesOf(task%r.splits), r.p.placedTerms[:2*channels.size()*r.window.product()]
	for tile := tiles.begin; tile < tiles.end; tile++ {
		first, extent := r.place(tile)
		r.stage(first, extent, group, channels)
		positions := r.p.positions[extent][0]
		for strip := range rows.pieces(r.p.width) {
			box := r.linesBox(group, strip, first, extent)
			r.evaluate(convStageY, &r.y, &box, r.lines())
			zero(r.lines()+strip.size()*r.p.lineStride*f32Size, (r.p.width-strip.size())*r.p.lineStride) // or they might be denormal
			r.transposeJob = transposeJob[int]{r.lines(), r.p.lineStride, r.p.width, len(positions), r.panel(), 1, r.p.width}
			r.invoke(convTranspose, addressOf(&r.transposeJob))
			r.multiply(terms, positions, r.panel(), sums+(strip.begin-rows.begin)*r.p.allTerms*f32Size, tile > tiles.begin)
		}
	}
}

// finishFilters adds up the splits of a block of w, in order, and applies the epilogue.
func (r panelRun) finishFilters(block int) {
	group, rows, channels, sums := r.addSplits(block)
	for strip := range rows.pieces(r.p.width) {
		r.toLines(sums+(strip.begin-rows.begin)*r.p.allTerms*f32Size, r.p.allTerms)
		r.finishFilterSums(r.lines(), group, strip, channels)
	}
}
