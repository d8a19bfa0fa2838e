package cpu

import (
	"fmt"
	"slices"

	"github.com/gocompile/gocompile/codegen"
)

// tilesJob asks for a rectangle of register tiles: out = a·b + earlier + addend. Strides count elements.
type tilesJob[T int | value] struct {
	a, aStride        T // see gemmView
	b, bStride, bStep T
	rows, vectors     T
	steps             T

	out, outStride         T
	earlier, earlierStride T // sums over earlier slices of K, or 0
	addend, addendStride   T // or 0
	rounding               T // of the sums of pairs, before the addend
	streams                T // 1 if out is whole cache lines, to be stored past the caches

	// The list of addresses that are still to be prefetched, and how many bytes of it to take at a time.
	ahead, aheadEnd, burst T
}

func (j *tilesJob[T]) words() []*T {
	return []*T{
		&j.a, &j.aStride, &j.b, &j.bStride, &j.bStep, &j.rows, &j.vectors, &j.steps,
		&j.out, &j.outStride, &j.earlier, &j.earlierStride, &j.addend, &j.addendStride, &j.rounding, &j.streams,
		&j.ahead, &j.aheadEnd, &j.burst,
	}
}

// The values of a tilesJob's rounding.
const (
	notRounded   = iota
	roundedInF32 // to bf16, and widened again
	storedAsBF16
)

// tileShape is the size of a microkernel.
type tileShape struct{ rows, vectors int }

const (
	// sumsInFlight is the fewest independent sums that keep the multipliers busy.
	sumsInFlight = 8

	// unrolledSteps lie between the branches of the largest microkernel. Counting takes a tenth of its
	// instructions otherwise, and of its speed where two threads share a core.
	unrolledSteps = 4

	// amxRowsAtOnce of a tile's sums are stored between bursts of the next tile's steps.
	amxRowsAtOnce = 4
)

// defineTiles returns the routine that performs a tilesJob. It depends only on how A is staged.
func (g *gemm) defineTiles() Routine {
	symbol := fmt.Sprint("product_tiles_", g.a.panel, g.suffix)
	if g.tiles != nil {
		symbol += g.tiles.suffix
	}
	return Routine{symbol, []codegen.Type{wordsType}, func(f *codegen.Func) {
		var job tilesJob[value]
		loadJob(f.Params[0], job.words())
		largest, registers := g.tile, g.tiles.open(f)
		wide, rest := job.vectors.DivMod(f.Int(largest.vectors))
		wideEnd := wide.Times(g.tileColumns)
		f.Loop(f.Int(0), job.rows, g.tileRows, func(row value) {
			tiles := func(shape tileShape, begin, end value) {
				name := fmt.Sprintf("tiles_%dx%d", shape.rows, shape.vectors*g.Lanes)
				args, emit := []value{f.Params[0], row, begin, end}, microkernel.rowOfTiles
				if g.tiles != nil {
					args, emit = append(args, registers.state), microkernel.rowOfAMXTiles
				}
				f.Outline(name, args, func(f *codegen.Func) {
					emit(microkernel{Func: f, gemm: g, address: f.Params[0], row: f.Params[1]}, shape, f.Params[2], f.Params[3])
				})
			}
			f.If(wide.Gt(f.Int(0)), func() {
				f.IfElse(job.rows.Sub(row).Le(f.Int(g.shortRows)),
					func() { tiles(tileShape{g.shortRows, largest.vectors}, f.Int(0), wideEnd) },
					func() { tiles(largest, f.Int(0), wideEnd) })
			})
			for vectors := 1; vectors < largest.vectors; vectors++ {
				f.If(rest.Eq(f.Int(vectors)), func() { tiles(tileShape{g.tileRows, vectors}, wideEnd, wideEnd.Plus(1)) })
			}
		})
		f.If(g.streams(job), func() { g.awaitStreams(f) })
	}}
}

// streams returns whether a job's stores bypass the caches.
func (g *gemm) streams(job tilesJob[value]) value {
	if !g.canStream() {
		return job.streams.Func().Const(codegen.Bool.Scalar(), 0)
	}
	return job.streams.Ne(job.streams.Const(0))
}

// microkernel is one tile of a job, whose sums stay in registers.
type microkernel struct {
	*codegen.Func
	*gemm
	address     value // of the job
	row, column value
	sums        [][]*codegen.Var
}

// job loads the job's words anew, which keeps them out of the registers until they are needed.
func (m microkernel) job() (job tilesJob[value]) {
	loadJob(m.address.Opaque(), job.words())
	return job
}

// rowOfTiles emits the tiles that begin at m's row, and at columns in [begin, end).
func (m microkernel) rowOfTiles(shape tileShape, begin, end value) {
	g, row, job := m.gemm, m.row, m.job()
	a := gemmMatrix{job.a.PointerTo(codegen.F32), job.aStride}
	aRows := a.rowsFrom(row, shape.rows, job.rows)
	if g.a.panel > 1 {
		_, within := row.DivMod(m.Int(g.a.panel))
		first := a.row(row.Sub(within)).At(within)
		for i := range aRows {
			aRows[i] = first.Skip(i)
		}
	}
	m.Loop(begin, end, g.tileColumns, func(column value) {
		m.column, m.sums = column, make([][]*codegen.Var, shape.rows)
		for i := range m.sums {
			m.sums[i] = m.Vars(shape.vectors, m.Const(codegen.F32.Vector(g.Lanes), 0))
		}
		m.multiply(shape, aRows)
		m.store()
	})
}

// multiply adds, at each step, the outer product of a column of A and a row of B.
func (m microkernel) multiply(shape tileShape, aRows []value) {
	job := m.job()
	unrolled := 1
	if shape == m.tile {
		unrolled = unrolledSteps
	}
	// With these in registers, B's pointer moves once for all the unrolled steps.
	distances := []value{m.Int(0)}
	for step := range unrolled {
		distances = append(distances, job.bStep.Times((step+1)*f32Size).Opaque())
	}
	b := m.Var(job.b.Add(m.column.Mul(job.bStride).Times(f32Size)).PointerTo(codegen.I8))
	steps := func(first value, count int) {
		for step := range count {
			start, bRow := b.Get().At(distances[step]).PointerTo(codegen.F32), make([]value, shape.vectors)
			for j := range bRow {
				bRow[j] = start.Skip(j*m.Lanes).LoadVector(m.Lanes, value{})
			}
			for i, row := range m.sums {
				a := aRows[i].At(first.Times(m.a.panel)).Skip(step * m.a.panel).Load().Splat(m.Lanes)
				for j, sum := range row {
					sum.Set(m.multiplyAdd(a, bRow[j], sum.Get()))
				}
			}
		}
		b.Set(b.Get().At(distances[count]).Opaque())
	}
	whole := job.steps.And(m.Int(-unrolled))
	m.For(m.Int(0), whole, m.stepsPerBurst(), func(done value) {
		m.prefetchBurst()
		m.Loop(done.Opaque(), done.Plus(m.stepsPerBurst()).Min(whole).Opaque(), unrolled, func(k value) { steps(k, unrolled) })
	})
	if unrolled > 1 {
		m.For(whole, job.steps, 1, func(k value) { steps(k, 1) })
	}
}

// rowOfAMXTiles is rowOfTiles for sums in tile registers, whose state is the function's last parameter. A tile's sums
// wait on the stack, and are stored a few rows at a time while the next is multiplied.
func (m microkernel) rowOfAMXTiles(shape tileShape, begin, end value) {
	tiles, job := tileRegisters{m.tiles, m.Params[len(m.Params)-1]}, m.job()
	a := gemmMatrix{job.a.PointerTo(codegen.F32).At(m.row.Mul(job.aStride)), job.aStride}
	spilled := gemmMatrix{m.Stack(codegen.F32, shape.rows*m.tileColumns), m.Int(m.tileColumns)}
	panelOfB := func(column value) value { return job.b.PointerTo(codegen.F32).At(column.Mul(job.bStride)) }
	rows := job.rows.Sub(m.row).Min(m.Int(shape.rows))
	stored, waiting := m.Var(rows), m.Var(begin) // the rows that are done, and the column, of the spilled sums
	storeSpilled := func(most int) {
		until := stored.Get().Plus(most).Min(rows)
		m.For(stored.Get(), until, amxRowsAtOnce, func(first value) {
			part := microkernel{m.Func, m.gemm, m.address, m.row.Add(first), waiting.Get(), make([][]*codegen.Var, amxRowsAtOnce)}
			for i := range part.sums {
				for j := range shape.vectors {
					part.sums[i] = append(part.sums[i], m.Var(spilled.row(first).Skip(i*m.tileColumns+j*m.Lanes).LoadVector(m.Lanes, value{})))
				}
			}
			if m.packing == triples {
				part.unscale(spilled.row(first), a.start, panelOfB(part.column))
			}
			part.store()
		})
		stored.Set(until)
	}
	m.Loop(begin, end, m.tileColumns, func(column value) {
		b := gemmMatrix{panelOfB(column), m.Int(m.tileColumns)}
		tiles.clearSums(shape)
		m.For(m.Int(0), job.steps, m.stepsPerBurst(), func(done value) {
			m.prefetchBurst()
			m.Loop(done, done.Plus(m.stepsPerBurst()).Min(job.steps), m.stepUnit, func(step value) {
				if m.packing == triples {
					block := step.Times(m.words(triplesBlock))
					tiles.multiplyTriples(shape, a.start.At(block), b.start.At(block))
				} else {
					tiles.multiply(shape, a, b, step, streamTile)
				}
			})
			storeSpilled(amxRowsAtOnce)
		})
		storeSpilled(shape.rows)
		tiles.storeSums(shape, spilled)
		stored.Set(m.Int(0))
		waiting.Set(column)
	})
	storeSpilled(shape.rows)
}

// store ends the microkernel.
func (m microkernel) store() {
	job := m.job()
	exist := job.rows.Sub(m.row)
	forSums := func(start, stride value, elem codegen.Elem, visit func(sum *codegen.Var, address value)) {
		var from func(i int, row value)
		from = func(i int, row value) {
			for j, sum := range m.sums[i] {
				visit(sum, row.Skip(j*m.Lanes))
			}
			if i+1 < len(m.sums) {
				m.If(exist.Gt(m.Int(i+1)), func() { from(i+1, row.At(stride)) })
			}
		}
		from(0, start.PointerTo(elem).At(m.row.Mul(stride).Add(m.column)))
	}
	add := func(start, stride value) {
		m.If(start.Ne(m.Int(0)), func() {
			forSums(start, stride, codegen.F32, func(sum *codegen.Var, address value) {
				sum.Set(sum.Get().Add(address.LoadVector(m.Lanes, value{})))
			})
		})
	}
	storeF32 := func() {
		add(job.addend, job.addendStride)
		m.IfElse(m.streams(job), func() {
			forSums(job.out, job.outStride, codegen.F32, func(sum *codegen.Var, address value) { address.Stream(sum.Get()) })
		}, func() {
			forSums(job.out, job.outStride, codegen.F32, func(sum *codegen.Var, address value) { address.Store(sum.Get()) })
		})
	}

	add(job.earlier, job.earlierStride)
	if m.roundSum == nil {
		storeF32()
		return
	}
	m.IfElse(job.rounding.Eq(m.Int(storedAsBF16)), func() {
		forSums(job.out, job.outStride, codegen.BF16, func(sum *codegen.Var, address value) { address.Store(m.roundSum(sum.Get())) })
	}, func() {
		m.If(job.rounding.Eq(m.Int(roundedInF32)), func() {
			for _, sum := range slices.Concat(m.sums...) {
				sum.Set(m.roundSum(sum.Get()).Convert(codegen.F32))
			}
		})
		storeF32()
	})
}
