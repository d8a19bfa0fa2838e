package ptx

import (
	"slices"

	"github.com/gocompile/gocompile/codegen"
	"github.com/gocompile/gocompile/graph"
	"github.com/gocompile/gocompile/graph/kernel"
)

// The pipelined kernel keeps one block on each multiprocessor, whose warps have three roles.
//
//   - One thread, the producer, claims tiles, and has TMA fill a ring of stages, each with one step of K of both
//     factors. The ring runs on from tile to tile.
//   - Two warpgroups, the consumers, each multiply 64 of a tile's rows with wgmma. They hand their sums over in
//     shared memory, and go straight on to the next tile.
//   - The other warps, the finishers, apply the epilogue meanwhile.
//
// Shared memory holds
//
//	stages | sums | the queue of tiles | the barriers of the sums | those of the stages

const (
	pipelineBytes = 227 << 10
	maxStages     = 8

	// A row of sums takes at most sumsRowBytes. Its padding, in elements, spreads eight rows over the banks.
	sumsRowBytes, sumsPadding = 512, 8

	// What a consumer needs beside its sums, and a finisher beside its epilogue.
	loopRegisters, walkRegisters = 32, 24
)

// crew is how a block's warps and registers are shared out. The consumers are its last warps.
type crew struct {
	helpers int // warps: the producer's, and the finishers
	// The registers of a thread at first, and then in each role.
	start, consumer, helper int
}

// crewFor returns that of tiles of some columns. The assembler takes the widest wgmma only in a block that starts
// with enough registers for it, which leaves room for one warpgroup of helpers.
func (p product) crewFor(columns int) crew {
	const registerFile = 64 << 10
	groups := 1 + flag(columns < 4*stripColumns)
	c := crew{helpers: groups * warpgroupSize / warpSize, consumer: columns/2*(1+flag(p.promotes())) + loopRegisters}
	c.start = registerFile / c.threads() &^ 7
	c.helper = (c.start*(groups+2) - 2*c.consumer) / groups &^ 7
	return c
}

func (c crew) threads() int   { return tileThreads + c.helpers*warpSize }
func (c crew) finishers() int { return c.helpers - 1 }

// hidesEpilogue reports whether c's sums are long enough for three finishers to keep up with.
func hidesEpilogue(c kernel.Call) bool {
	const leastDepth, depthPerInstruction = 768, 48
	p := productOf(c.Kernel)
	depth := c.Dims[p.K]
	if p.raggedDepth() {
		depth /= c.Dims[0]
	}
	return depth >= leastDepth+depthPerInstruction*instructions(c.Kernel)
}

// pipelinedGEMM launches c, whose factors are loads that suit TMA, as a part of the original call.
func (b *binder) pipelinedGEMM(c, original kernel.Call) {
	p := productOf(c.Kernel)
	widest := sumsRowBytes / p.Body[p.handedOver()].DType.Size()
	if p.promotes() || !hidesEpilogue(c) {
		widest = 2 * stripColumns
	}
	var v gemmVariant
	for columns, fits := b.tileWidth(c, widest), false; columns >= stripColumns && !fits; columns /= 2 {
		v.columns = columns
		v.epilogue, fits = planEpilogue(c, p.crewFor(columns).helper-walkRegisters)
	}
	var table Table
	table.putCall(c)
	for _, x := range p.panels(v.columns) {
		table.putMap(locationOf(c, x.operand), x.tensorMap(c))
	}
	table.putCounters()
	b.launch(Code{
		Symbol:      symbol(p.Kind.String()+"_wgmma", c.Kernel, v),
		Threads:     p.crewFor(v.columns).threads(),
		SharedBytes: pipelineBytes,
		body:        func(t *thread) { t.pipelinedGEMM(p, v) },
	}, min(mostTiles(c, v.columns), b.Multiprocessors), table, original)
}

// handedOver returns the value that consumers hand to finishers: the sum, or the half that it is rounded to
// if the epilogue uses nothing else of it.
func (p product) handedOver() kernel.Value {
	var users []kernel.Value
	for v, in := range p.Body {
		if slices.Contains(in.Args, p.Sum) {
			users = append(users, kernel.Value(v))
		}
	}
	stored := slices.ContainsFunc(p.Stores, func(s kernel.Store) bool { return s.Value == p.Sum })
	if len(users) == 1 && !stored && p.Body[users[0]].Op == graph.Cast && graph.IsHalf(p.Body[users[0]].DType) {
		return users[0]
	}
	return p.Sum
}

// promotes reports whether each step's sums are added up outside the tensor cores, which keep too few bits of
// a sum of float8 products.
func (p product) promotes() bool { return graph.IsFloat8(p.operand(p.Factors[0]).DType) }

// pipeline is the pipelined kernel under construction.
type pipeline struct {
	*thread
	product
	gemmVariant
	crew
	a, b     panel
	sumType  codegen.Elem  // in shared memory
	sums     codegen.Value // their address
	queue    tileQueue
	stages   ring
	handover ring // of one buffer, the sums
}

func (t *thread) pipelinedGEMM(p product, v gemmVariant) {
	panels := p.panels(v.columns)
	g := &pipeline{thread: t, product: p, gemmVariant: v, crew: p.crewFor(v.columns), a: panels[0], b: panels[1]}
	g.sumType = codegen.ElemOf(p.Body[p.handedOver()].DType)
	sumsBytes := tileRows * g.sumsPitch()
	stages := min(maxStages, (pipelineBytes-tileAlignment-sumsBytes-queueBytes-(1+maxStages)*ringBarrierBytes)/g.stageBytes())
	g.sums = t.tiles().Plus(stages * g.stageBytes())
	g.queue = t.tileQueue(g.sums.Plus(sumsBytes), p.M)
	barriers := g.sums.Plus(sumsBytes + queueBytes)
	g.handover, g.stages = t.ring(barriers, 1), t.ring(barriers.Plus(ringBarrierBytes), stages)

	leads := t.index().Eq(t.i32(0))
	t.If(leads, func() {
		g.queue.init(1, tileWarps+g.finishers())
		g.stages.init(1, tileWarps)
		g.handover.init(tileWarps, g.finishers())
		t.publish()
	})
	t.sync()
	warp := uniform(t.index().Shr(t.i32(5)))
	t.IfElse(warp.Lt(t.i32(g.helpers)), func() {
		t.setRegisters(g.start, g.helper)
		t.IfElse(warp.Eq(t.i32(0)), func() { t.If(leads, g.produce) }, func() {
			g.queue.forEach(func(at tile) { g.finish(at, warp.Plus(-1)) })
		})
	}, func() {
		t.setRegisters(g.start, g.consumer)
		g.queue.forEach(func(at tile) { g.consume(at, warp.Plus(-g.helpers)) })
	})
}

func (g *pipeline) stageBytes() int { return g.a.bytes() + g.b.bytes() }
func (g *pipeline) sumsPitch() int  { return (g.columns + sumsPadding) * g.sumType.Size() }

// sumAt returns a pointer to a place in the tile's sums.
func (g *pipeline) sumAt(row, column codegen.Value) codegen.Value {
	return g.sums.Add(row.Times(g.sumsPitch())).Add(column.Times(g.sumType.Size())).In(codegen.Shared, g.sumType)
}

// forSteps takes a stage of the ring for each of a tile's steps of K. If there are any, it then calls drain.
func (g *pipeline) forSteps(at tile, step func(depth, a, b codegen.Value), drain func()) {
	g.If(at.depth.Lt(at.depthEnd), func() {
		depth := g.Var(at.depth)
		if g.raggedDepth() && (!g.a.transposed || !g.b.transposed) { // a box starts on an aligned address
			depth.Set(at.depth.And(g.i32(-Alignment)))
		}
		g.Do(func() codegen.Value {
			a := g.tiles().Add(g.stages.slot.Get().Times(g.stageBytes()))
			step(depth.Get(), a, a.Plus(g.a.bytes()))
			g.stages.advance()
			depth.Set(depth.Get().Plus(g.a.lineElements()))
			return depth.Get().Lt(at.depthEnd)
		})
		drain()
	})
}

func (g *pipeline) produce() {
	args := g.args()
	args.call(g.Kernel)
	mapOfA, mapOfB := args.tensorMap(), args.tensorMap()
	mapOfA.acquire()
	mapOfB.acquire()
	g.claimTiles(g.product, g.columns, args.counters(), func(at tile) {
		g.queue.push(at)
		g.forSteps(at, func(depth, a, b codegen.Value) {
			full := g.stages.full.at(g.stages.slot.Get())
			g.stages.awaitEmpty()
			full.expect(g.stageBytes())
			g.a.load(mapOfA, a, full, at.batch, at.row, depth)
			g.b.load(mapOfB, b, full, at.batch, at.column, depth)
		}, func() {})
	})
	g.queue.close()
}

// consume computes a warp's rows of a tile, and hands them over.
func (g *pipeline) consume(at tile, warp codegen.Value) {
	sums := g.Vars(g.columns/2, g.Const(codegen.F32.Scalar(), 0))
	multiply := g.accumulate
	if g.promotes() {
		multiply = g.promote
	}
	g.IfElse(at.row.Add(groupRow(warp)).Lt(at.rowEnd), func() { multiply(at, warp, sums) }, func() {
		// A warpgroup with no rows leaves the tensor cores to the other.
		g.forSteps(at, func(depth, a, b codegen.Value) {
			g.receive(at, depth, a, b)
			g.syncWarp() // a lane that fell a lap behind would miss its phase
			g.release(g.stages.slot.Get())
		}, func() {})
	})

	lane := g.index().And(g.i32(warpSize - 1))
	first := g.sumAt(warp.Times(warpRows).Add(lane.Shr(g.i32(2))), lane.And(g.i32(3)).Times(2))
	g.handover.awaitEmpty()
	for j := 0; j < len(sums); j += 2 {
		g.storeRun(first.Skip(j/2%2*8*(g.columns+sumsPadding)+j/4*8), valuesOf(sums[j:j+2]), codegen.Value{})
	}
	g.syncWarp()
	g.signal(g.handover.full)
	g.handover.advance()
}

// finish applies the epilogue to a finisher's share of a tile. They take its strips in turn.
func (g *pipeline) finish(at tile, finisher codegen.Value) {
	g.handover.awaitFull()
	strips := g.columns / stripColumns
	g.forRange(finisher, g.i32(tileWarps*strips), g.finishers(), func(number codegen.Value) {
		warp, strip := number.DivMod(g.i32(strips))
		at, left := at.ofWarp(warp), strip.Times(stripColumns)
		height, width := g.extent(g.product, at, g.columns)
		g.finishStrip(g.product, g.epilogue, at, left, height, width, g.handedOver(), func(row, column codegen.Value) codegen.Value {
			return g.sumAt(warp.Times(warpRows).Add(row), left.Add(column))
		})
	})
	g.syncWarp()
	g.signal(g.handover.empty)
	g.handover.advance()
}

// groupRow returns the first of a tile's rows that a warp's warpgroup multiplies.
func groupRow(warp codegen.Value) codegen.Value { return warp.Shr(warp.Const(2)).Times(mmaRows) }

// accumulate sums in the tensor cores. Each step's products are under way while the next step's start, so a
// stage is released one step late.
func (g *pipeline) accumulate(at tile, warp codegen.Value, sums []*codegen.Var) {
	held := g.Var(g.i32(-1))
	g.forSteps(at, func(depth, a, b codegen.Value) {
		g.receive(at, depth, a, b)
		assign(sums, g.startStep(valuesOf(sums), warp, a, b, true))
		g.awaitProducts(1, nil)
		g.If(held.Get().Ge(g.i32(0)), func() { g.release(held.Get()) })
		held.Set(g.stages.slot.Get())
	}, func() {
		assign(sums, g.awaitProducts(0, valuesOf(sums)))
		g.release(held.Get())
	})
}

// promote adds each step's products to the sums in f32. Meanwhile the other warpgroup has the tensor cores.
func (g *pipeline) promote(at tile, warp codegen.Value, sums []*codegen.Var) {
	parts := g.Vars(len(sums), g.Const(codegen.F32.Scalar(), 0))
	g.forSteps(at, func(depth, a, b codegen.Value) {
		g.receive(at, depth, a, b)
		started := g.startStep(valuesOf(parts), warp, a, b, false)
		assign(parts, g.awaitProducts(0, started))
		g.release(g.stages.slot.Get())
		for i, sum := range sums {
			sum.Set(sum.Get().Add(parts[i].Get()))
		}
	}, func() {})
}

// startStep starts a stage's products as one group, which adds to the sums or replaces them.
func (g *pipeline) startStep(sums []codegen.Value, warp, a, b codegen.Value, adds bool) []codegen.Value {
	rows, columns := g.a.matrix(a.Add(groupRow(warp).Times(lineBytes))), g.b.matrix(b)
	sums = g.fenceProducts(sums)
	for i := range lineBytes / mmaDepthBytes {
		add := g.Const(codegen.Bool.Scalar(), float64(flag(adds || i > 0)))
		sums = mma{g.a.dtype, g.b.dtype}.start(sums, rows.skip(i*g.a.mmaStride()), columns.skip(i*g.b.mmaStride()), add)
	}
	g.commitProducts()
	return sums
}

// receive waits for the stage to be full. Then the consumers together clear what it holds of other groups.
func (g *pipeline) receive(at tile, depth, a, b codegen.Value) {
	const consumersBarrier = 1
	g.stages.awaitFull()
	if !g.raggedDepth() {
		return
	}
	begin, end := at.depth.Sub(depth), at.depthEnd.Sub(depth).Min(g.i32(g.a.lineElements()))
	g.If(begin.Gt(g.i32(0)).Or(end.Lt(g.i32(g.a.lineElements()))), func() {
		consumer := g.index().Plus(-g.helpers * warpSize)
		g.a.clip(g.thread, a, consumer, begin.Max(g.i32(0)), end)
		g.b.clip(g.thread, b, consumer, begin.Max(g.i32(0)), end)
		g.publish()
		g.syncAmong(g.i32(consumersBarrier), tileThreads)
	})
}

// release tells the producer that this warp has done with a stage.
func (g *pipeline) release(stage codegen.Value) { g.signal(g.stages.empty.at(stage)) }

func valuesOf(vars []*codegen.Var) []codegen.Value {
	values := make([]codegen.Value, len(vars))
	for i, v := range vars {
		values[i] = v.Get()
	}
	return values
}

func assign(vars []*codegen.Var, values []codegen.Value) {
	for i, v := range vars {
		v.Set(values[i])
	}
}
