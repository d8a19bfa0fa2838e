package ptx

import (
	"github.com/gocompile/gocompile/codegen"
	"github.com/gocompile/gocompile/graph"
	"github.com/gocompile/gocompile/graph/kernel"
)

// Each warp finishes its own rows of a tile, a strip at a time. The strip passes through shared memory, from
// which half a warp takes one row. So accesses are coalesced whatever the layout of the sums, and the
// epilogue's code is a loop rather than a copy for each register.

const (
	stripRowBytes = 4 * stripColumns
	stripBytes    = warpRows * stripRowBytes
	halfWarp      = warpSize / 2
	stripLanes    = stripColumns / halfWarp
)

// strip is a warp's rows of sums in shared memory.
type strip struct{ address codegen.Value }

// at returns a pointer to a sum. Runs of 32 bytes change places from row to row, so that four rows of a
// column are in different banks.
func (s strip) at(row, column codegen.Value) codegen.Value {
	swizzled := column.Times(4).Xor(row.And(row.Const(3)).Times(32))
	return s.address.Add(row.Times(stripRowBytes)).Add(swizzled).In(codegen.Shared, codegen.F32)
}

// epilogue is how many points a thread has under way at once, which hides the latency of their loads.
type epilogue struct{ lanes, rows int }

// planEpilogue returns the largest epilogue for c that needs at most some registers, and whether there is one.
func planEpilogue(c kernel.Call, registers int) (e epilogue, fits bool) {
	p := productOf(c.Kernel)
	e = epilogue{lanes: 1, rows: warpRows / 2}
	if c.Dims[p.N]%stripLanes == 0 && (patch{{p.N, stripLanes}}).aligned(c) {
		e.lanes = stripLanes
	}
	for e.rows > 1 && (p.registers(e) > registers || e.rows*e.lanes*instructions(p.Kernel) > mostInstructions) {
		e.rows /= 2
	}
	if p.registers(e) > registers {
		return epilogue{1, 1}, false
	}
	return e, true
}

// loads returns the instructions by which the epilogue reads memory. In a call from [withFactors], those are
// the ones after the sum.
func (p product) loads() (loads []kernel.Value) {
	for v := p.Sum; int(v) < len(p.Body); v++ {
		if p.Body[v].Op == graph.Input {
			loads = append(loads, v)
		}
	}
	return loads
}

// registers estimates what an epilogue needs. The assembler works out every row's addresses early, and all loads
// are under way at once, but the arithmetic goes about two rows at a time.
func (p product) registers(e epilogue) int {
	const perOperand, perBatchDim, perAddress = 4, 8, 2
	registers := perBatchDim * p.M
	for i, o := range p.Operands {
		if o.Moves().Has(p.K) {
			continue
		}
		if registers += perOperand; o.Steps[p.N] == kernel.Any {
			registers += perAddress * e.rows * e.lanes
		} else if isStored(p.Kernel, i) {
			registers += perAddress * e.rows
		}
	}
	for _, v := range p.loads() {
		registers += e.rows * e.lanes * p.words(v)
	}
	return registers + 2*e.lanes*p.mostAlive()
}

func (p product) words(v kernel.Value) int { return ceilDiv(p.Body[v].DType.Size(), 4) }

// mostAlive returns the most words of the values that the epilogue computes which one point holds at once.
func (p product) mostAlive() (most int) {
	lastUse := make([]int, len(p.Body))
	for v, in := range p.Body {
		for _, arg := range in.Args {
			lastUse[arg] = v
		}
	}
	for _, s := range p.Stores {
		lastUse[s.Value] = len(p.Body)
	}
	alive, dying := 0, make([]int, len(p.Body)+1)
	for v := p.Sum; int(v) < len(p.Body); v++ {
		if op := p.Body[v].Op; op != graph.Input && op != graph.Const {
			alive += p.words(v) - dying[v]
			dying[lastUse[v]] += p.words(v)
			most = max(most, alive)
		}
	}
	return most
}

// ofWarp returns the part of a tile that starts at a warp's first row.
func (at tile) ofWarp(warp codegen.Value) tile {
	at.row = at.row.Add(warp.Times(warpRows).Convert(at.row.Elem))
	return at
}

// corner returns the first point of a tile, with its operands read anew so that no register holds them meanwhile.
func (t *thread) corner(p product, at tile) *site {
	s := t.args().site(p.Kernel)
	for d, index := range at.batch {
		s = s.at(d, index)
	}
	return s.at(p.M, at.row).at(p.N, at.column)
}

// extent returns the rows and the columns of a warp's part of a tile, as i32. There may be no rows.
func (t *thread) extent(p product, at tile, columns int) (height, width codegen.Value) {
	upTo := func(limit int, begin, end codegen.Value) codegen.Value {
		return end.Convert(begin.Elem).Sub(begin).Min(begin.Const(float64(limit))).Convert(codegen.I32)
	}
	return upTo(warpRows, at.row, at.rowEnd), upTo(columns, at.column, t.args().site(p.Kernel).size(p.N))
}

// finish applies the epilogue to a warp's rows of a tile, given deposit, which writes the sums of the ith
// strip. The strips of all the tile's warps start at an address.
func (t *thread) finish(p product, e epilogue, at tile, columns int, warp, strips codegen.Value, deposit func(i int, to strip)) {
	at, sums := at.ofWarp(warp), strip{strips.Add(warp.Times(stripBytes))}
	height, width := t.extent(p, at, columns)
	t.If(height.Gt(t.i32(0)), func() {
		t.forRange(t.i32(0), width, stripColumns, func(left codegen.Value) {
			for i := range columns / stripColumns {
				t.If(left.Eq(t.i32(i*stripColumns)), func() { deposit(i, sums) })
			}
			t.syncWarp()
			t.finishStrip(p, e, at, left, height, width, p.Sum, sums.at)
			t.syncWarp()
		})
	})
}

// finishStrip applies the epilogue to the strip that starts at a column of a warp's rows. The pointers that
// place returns lead to one instruction's values there.
func (t *thread) finishStrip(p product, e epilogue, at tile, left, height, width codegen.Value, given kernel.Value, place func(row, column codegen.Value) codegen.Value) {
	half, lane := t.index().Shr(t.i32(4)).And(t.i32(1)), t.index().And(t.i32(halfWarp-1))
	t.forRange(lane.Times(e.lanes), width.Sub(left).Min(t.i32(stripColumns)), halfWarp*e.lanes, func(column codegen.Value) {
		t.forRange(half, height, 2*e.rows, func(row codegen.Value) {
			top := t.corner(p, at).at(p.N, left.Add(column)).fork(patch{{p.N, e.lanes}})
			p.finishRows(e, top, row, height, given, func(row codegen.Value) codegen.Value { return place(row, column).LoadAligned(e.lanes) })
		})
	})
}

// finishRows performs the stores of every other row below top, from first on. All loads come before all stores,
// so a row past the end can do the first one over again. With no branch between them, the rows' latencies overlap.
func (p product) finishRows(e epilogue, top *site, first, end codegen.Value, given kernel.Value, sums func(row codegen.Value) codegen.Value) {
	fetch := func(s *site, byRow bool) {
		for _, v := range p.loads() {
			if e.rows > 1 && s.varies[v].Has(p.M) == byRow {
				s.value(v, 0)
			}
		}
	}
	fetch(top, false)
	rows, patches := make([]codegen.Value, e.rows), make([]*site, e.rows)
	for i := range rows {
		if rows[i] = first.Plus(2 * i); i > 0 {
			rows[i] = rows[i].Lt(end).Select(rows[i], first)
		}
		patches[i] = top.at(p.M, rows[i])
		fetch(patches[i], true)
	}
	for i, s := range patches {
		vector := sums(rows[i])
		for lane := range e.lanes {
			s.supply(given, lane, vector.Lane(lane))
		}
		s.perform(p.Stores)
	}
}

// syncWarp waits for the warp's other lanes, and orders their accesses to shared memory.
func (t *thread) syncWarp() { do(t.Func, "bar.warp.sync -1;") }
