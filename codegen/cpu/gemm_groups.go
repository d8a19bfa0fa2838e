package cpu

import "sort"

// The sizes of a product's groups are known only when it runs, and a router may give one of them nearly
// all the tokens. So a task is not a fixed group or range of rows, but an equal share of the groups' cost.

// gemmGroup is one group's part of a grouped product.
type gemmGroup struct {
	batch       int
	rows, depth interval
	cost        interval // within that of all groups, counted in indices of the ragged dimension
}

// groupCost is what it takes to read a group's weights from memory, or to write their gradient.
const groupCost = 24

// readGroups lists the groups. Rows that are left after the last form one more, which sums over nothing.
func (r *gemmRun) readGroups() {
	r.groups = r.groups[:0]
	g, all := gemmGroup{rows: r.whole(r.a.dim), depth: r.whole(r.depthDim)}, r.whole(r.ragged)
	own := &g.depth
	if r.raggedRows() {
		own = &g.rows
	}
	add := func(size int) {
		*own = all.from(own.end, min(max(size, 0), all.end))
		if g.rows.size() > 0 {
			g.cost = interval{g.cost.end, g.cost.end + own.size() + groupCost}
			r.groups = append(r.groups, g)
		}
	}
	*own = interval{}
	for g.batch = range r.call.Dims[0] {
		add(loadWord(int(r.block[0]) + g.batch*r.call.Args[0].Strides[0]*wordSize))
	}
	if r.raggedRows() {
		g.depth = interval{}
		add(all.end)
	}
}

// groupRow is a row of one of the listed groups, or the end of its rows.
type groupRow struct{ group, row int }

// cut returns where a task begins. Tasks that share a group each stage its B, so none gets only a few of its rows.
func (r *gemmRun) cut(rowTask int) groupRow {
	last := len(r.groups) - 1
	cost := r.groups[last].cost.end * rowTask / r.rowTasks
	at := sort.Search(last, func(i int) bool { return cost < r.groups[i].cost.end })
	g := &r.groups[at]
	pieces := max(1, g.rows.size()/r.taskRows)
	nearest := ((cost-g.cost.begin)*pieces + g.cost.size()/2) / g.cost.size()
	return groupRow{at, min(g.rows.begin+roundUpTo(g.rows.size()*nearest/pieces, r.rowUnit()), g.rows.end)}
}

// addGroups lists the slices of some columns, from one cut to another.
func (r *gemmRun) addGroups(columns interval, from, to groupRow) {
	for at := from.group; at <= to.group; at++ {
		g := r.groups[at]
		if at == from.group {
			g.rows.begin = from.row
		}
		if at == to.group {
			g.rows.end = to.row
		}
		r.addBlock(gemmBlock{batch: g.batch, rows: g.rows, columns: columns, depth: g.depth})
	}
}
