package cpu

// An epilogue that scatters may add any two rows to the same place, and must do so in their order. So a task
// takes some columns of every row. If those would be too narrow to multiply well, the tasks that multiply are
// as usual, and leave their sums in the workspace for a later phase to scatter.

// planScatter makes either choice, once the tasks have been chosen. Both give the same bits.
func (g *gemmBinder) planScatter() {
	threads := g.threads()
	if g.scattersLater = g.n < 2*g.tileColumns*threads && threads > 1; g.scattersLater {
		return
	}
	unit := g.Lanes
	if g.b.mode == stageShared {
		unit = g.tileColumns
	}
	blocks := roundUpTo(divUp(g.n, g.blockColumns), threads)
	g.blockColumns = roundUpTo(divUp(g.n, blocks), unit)
	g.rowTasks, g.columnBlocks = 1, divUp(g.n, g.blockColumns)
}

// scatteredColumns is how many a task of the later phase takes.
func (p *gemmPlan) scatteredColumns() int { return roundUpTo(divUp(p.n, p.threads()), lineOfF32) }

// scatterSums performs a task of the later phase.
func (r *gemmRun) scatterSums(task int) {
	r.readGroups()
	columns := r.whole(r.b.dim).piece(task, r.scatteredColumns())
	for _, g := range r.groups {
		r.evaluate(finishRoutine, &r.epilogue, g.batch, g.rows, columns, r.splitSums(0, 0).at(g.rows.begin, columns.begin))
	}
}
