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
	const maxInstructions = 512 // in the unrolled loop
	p := productOf(c.Kernel)
	e = epilogue{lanes: 1, rows: warpRows / 2}
	if p.alignsVectors(c) {
		e.lanes = stripLanes
	}
	for e.rows > 1 && (p.registers(e) > registers || e.rows*e.lanes*len(p.Body) > maxInstructions) {
		e.rows /= 2
	}
	if p.registers(e) > registers {
		return epilogue{1, 1}, false
	}
	return e, true
}

// alignsVectors reports whether the epilogue can take whole, aligned vectors of all its contiguous operands.
func (p product) alignsVectors(c kernel.Call) bool {
	for i, arg := range c.Args {
		if arg.Strides[p.n] != 1 || !p.InMemory(i) || i == p.Body[p.factors[1].value].Operand {
			continue
		}
		for d, stride := range arg.Strides {
			if d != p.n && stride%stripLanes != 0 {
				return false
			}
		}
		if arg.Offset%stripLanes != 0 {
			return false
		}
	}
	return c.Dims[p.n]%stripLanes == 0
}

// registers estimates what an epilogue needs: each operand's address and stride, the loads of all its
// points, and the most values of one row of them that are alive at once.
func (p product) registers(e epilogue) int {
	words := func(v kernel.Value) int { return ceilDiv(p.Body[v].DType.Size(), 4) }
	lastUse := make([]int, len(p.Body))
	for v, in := range p.Body {
		for _, arg := range in.Args {
			lastUse[arg] = v
		}
	}
	for _, s := range p.Stores {
		lastUse[s.Value] = len(p.Body)
	}
	loaded, alive, peak := 0, 0, 0
	dying := make([]int, len(p.Body)+1)
	for v := p.sum; int(v) < len(p.Body); v++ {
		switch op := p.Body[v].Op; {
		case op == graph.Input:
			loaded += words(v)
		case op != graph.Const:
			alive += words(v) - dying[v]
			dying[lastUse[v]] += words(v)
			peak = max(peak, alive)
		}
	}
	return 4*(len(p.Operands)-2) + e.lanes*(e.rows*loaded+2*peak)
}

// finish applies the epilogue to a warp's rows of a tile, given deposit, which writes the sums of the ith
// strip. The strips of all the tile's warps start at an address.
func (t *thread) finish(p product, e epilogue, at tile, columns int, warp, strips codegen.Value, deposit func(i int, to strip)) {
	dims, _ := t.args().call(p.Kernel)
	upTo := func(limit int, begin, end codegen.Value) codegen.Value {
		return end.Sub(begin).Min(end.Const(float64(limit))).Convert(codegen.I32)
	}
	at.row = at.row.Add(warp.Times(warpRows).Convert(at.row.Elem))
	rows, width := upTo(warpRows, at.row, at.rowEnd), upTo(columns, at.column, dims[p.n].Convert(at.column.Elem))
	sums := strip{strips.Add(warp.Times(stripBytes))}
	half, place := t.index().Shr(t.i32(4)).And(t.i32(1)), t.index().And(t.i32(halfWarp-1))

	t.If(rows.Gt(t.i32(0)), func() {
		t.forRange(t.i32(0), width, stripColumns, func(left codegen.Value) {
			for i := range columns / stripColumns {
				t.If(left.Eq(t.i32(i*stripColumns)), func() { deposit(i, sums) })
			}
			t.syncWarp()
			t.forRange(t.i32(0), t.i32(stripColumns), halfWarp*e.lanes, func(first codegen.Value) {
				column := first.Add(place.Times(e.lanes))
				t.If(left.Add(column).Lt(width), func() {
					t.forRange(half, rows, 2*e.rows, func(row codegen.Value) {
						_, body := t.args().call(p.Kernel)
						span := codegen.Span{Dim: p.n, Lanes: e.lanes}
						body = at.within(body).Across(at.column.Convert(codegen.I64).Add(left.Add(column).Convert(codegen.I64)), span)
						t.finishRows(p, e, body.Move(p.m, at.row.Convert(codegen.I64)), row, rows, func(row codegen.Value) codegen.Value {
							return sums.at(row, column).LoadAligned(e.lanes)
						})
					})
				})
			})
			t.syncWarp()
		})
	})
}

// finishRows performs the stores of every other row from first on. All loads come before all stores, so a row
// past the end can stand for the first one over again, and needs no branch.
func (t *thread) finishRows(p product, e epilogue, body *codegen.Body, first, end codegen.Value, sum func(row codegen.Value) codegen.Value) {
	body.Hoist(codegen.Stored(p.Stores)...)
	rows, points := make([]codegen.Value, e.rows), make([]*codegen.Body, e.rows)
	for i := range points {
		if rows[i] = first.Plus(2 * i); i > 0 {
			rows[i] = rows[i].Lt(end).Select(rows[i], first)
		}
		points[i] = body.At(p.m, rows[i].Convert(codegen.I64))
		for v := p.sum; int(v) < len(p.Body); v++ {
			if p.Body[v].Op == graph.Input {
				points[i].Value(v)
			}
		}
	}
	for i, point := range points {
		point.Supply(p.sum, sum(rows[i]))
		point.Store(p.Stores...)
	}
}

// syncWarp waits for the warp's other lanes, and orders their accesses to shared memory.
func (t *thread) syncWarp() { do(t.Func, "bar.warp.sync -1;") }
