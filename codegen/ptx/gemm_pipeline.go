package ptx

import (
	"github.com/gocompile/gocompile/codegen"
	"github.com/gocompile/gocompile/graph"
	"github.com/gocompile/gocompile/graph/kernel"
)

// The pipelined kernel keeps one block on each multiprocessor. One thread of its first warpgroup, the producer,
// has TMA fill a ring of stages, each with one step of K of both factors. The two other warpgroups, the
// consumers, each multiply 64 of the tile's rows with wgmma. The ring runs on from tile to tile, so the next
// tile's factors arrive during an epilogue. Shared memory holds
//
//	stages | strips | a barrier for each stage that it is full | and one that it is empty

const (
	ringBytes       = 192 << 10
	maxStages       = ringBytes / ((tileRows + stripColumns) * lineBytes)
	pipelineThreads = warpgroupSize + tileThreads
	pipelineBytes   = tileAlignment + ringBytes + tileWarps*stripBytes + 2*8*maxStages

	// The block starts with 168 registers a thread, and shares them out again.
	producerRegisters, consumerRegisters = 40, 232
	// loopRegisters is what a consumer needs beside its sums and its epilogue.
	loopRegisters = 32
)

// pipelinedGEMM launches c, whose factors are loads that suit TMA, as a part of the original call.
func (b *binder) pipelinedGEMM(c, original kernel.Call) {
	p, widest := productOf(c.Kernel), 4*stripColumns
	if p.promotes() {
		widest /= 2
	}
	var v gemmVariant
	for columns, fits := b.tileWidth(c, widest), false; columns >= stripColumns && !fits; columns /= 2 {
		v.columns = columns
		v.epilogue, fits = planEpilogue(c, consumerRegisters-loopRegisters-columns/2)
	}
	var table Table
	table.putCall(c)
	for _, x := range p.panels(v.columns) {
		table.putMap(locationOf(c, x.operand), x.tensorMap(c))
	}
	b.launch(Code{
		Symbol:      symbol(p.Kind.String()+"_wgmma", c.Kernel, v),
		Threads:     pipelineThreads,
		SharedBytes: pipelineBytes,
		body:        func(t *thread) { t.pipelinedGEMM(p, v) },
	}, min(mostTiles(c, v.columns), b.Multiprocessors), table, original)
}

// promotes reports whether each step's sums are added up outside the tensor cores, which keep too few bits of
// a sum of float8 products.
func (p product) promotes() bool { return graph.IsFloat8(p.operand(p.Factors[0]).DType) }

// pipeline is the pipelined kernel under construction.
type pipeline struct {
	*thread
	product
	gemmVariant
	a, b         panel
	stages       int
	ring, strips codegen.Value
	full, empty  mbarrier
	stage, phase *codegen.Var // where this thread is in the ring, and the parity of its lap
}

func (t *thread) pipelinedGEMM(p product, v gemmVariant) {
	panels := p.panels(v.columns)
	g := &pipeline{thread: t, product: p, gemmVariant: v, a: panels[0], b: panels[1], ring: t.tiles()}
	g.stages, g.strips = ringBytes/g.stageBytes(), g.ring.Plus(ringBytes)
	g.full = mbarrier{g.strips.Plus(tileWarps * stripBytes)}
	g.empty = g.full.at(t.i32(g.stages))
	g.stage, g.phase = t.Var(t.i32(0)), t.Var(t.i32(0))

	leads := t.index().Eq(t.i32(0))
	t.If(leads, func() {
		for i := range g.stages {
			g.full.at(t.i32(i)).init(1)
			g.empty.at(t.i32(i)).init(tileWarps)
		}
		t.publish()
	})
	t.sync()
	warp := uniform(t.index().Shr(t.i32(5))).Plus(-warpgroupSize / warpSize)
	t.IfElse(warp.Lt(t.i32(0)), func() {
		t.shrinkRegisters(producerRegisters)
		t.If(leads, g.produce)
	}, func() {
		t.growRegisters(consumerRegisters)
		t.forTiles(p, v.columns, codegen.I32, func(at tile) { g.consume(at, warp) })
	})
}

func (g *pipeline) stageBytes() int { return g.a.bytes() + g.b.bytes() }

// forSteps takes a stage of the ring for each of a tile's steps of K. If there are any, it then calls drain.
func (g *pipeline) forSteps(at tile, step func(depth, a, b codegen.Value), drain func()) {
	g.If(at.depth.Lt(at.depthEnd), func() {
		depth := g.Var(at.depth)
		if g.raggedDepth() && (!g.a.transposed || !g.b.transposed) { // a box starts on an aligned address
			depth.Set(at.depth.And(g.i32(-Alignment)))
		}
		g.Do(func() codegen.Value {
			a := g.ring.Add(g.stage.Get().Times(g.stageBytes()))
			step(depth.Get(), a, a.Plus(g.a.bytes()))
			wraps := g.stage.Get().Eq(g.i32(g.stages - 1))
			g.stage.Set(wraps.Select(g.i32(0), g.stage.Get().Plus(1)))
			g.phase.Set(g.phase.Get().Xor(wraps.Convert(codegen.I32)))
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
	g.forTiles(g.product, g.columns, codegen.I32, func(at tile) {
		g.forSteps(at, func(depth, a, b codegen.Value) {
			full := g.full.at(g.stage.Get())
			g.empty.at(g.stage.Get()).wait(g.phase.Get().Xor(g.i32(1)))
			full.expect(g.stageBytes())
			g.a.load(mapOfA, a, full, at.batch, at.row, depth)
			g.b.load(mapOfB, b, full, at.batch, at.column, depth)
		}, func() {})
	})
}

// consume computes a warp's rows of a tile.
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
			g.release(g.stage.Get())
		}, func() {})
	})

	lane := g.index().And(g.i32(warpSize - 1))
	row, column := lane.Shr(g.i32(2)), lane.And(g.i32(3)).Times(2)
	g.finish(g.product, g.epilogue, at, g.columns, warp, g.strips, func(i int, to strip) {
		own := sums[i*stripColumns/2:][:stripColumns/2]
		for j := 0; j < len(own); j += 2 {
			pair := own[j].Get().Splat(2).Shuffle(own[j+1].Get(), 2, func(lane int) int { return 2 * lane })
			to.at(row.Plus(8*(j/2%2)), column.Plus(8*(j/4))).StoreAligned(pair)
		}
	})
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
		g.prefetch(at, warp, depth)
		g.awaitProducts(1, nil)
		g.If(held.Get().Ge(g.i32(0)), func() { g.release(held.Get()) })
		held.Set(g.stage.Get())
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
		g.prefetch(at, warp, depth)
		assign(parts, g.awaitProducts(0, started))
		g.release(g.stage.Get())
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

// prefetch asks for one row of the epilogue's loads in each of a tile's last steps. The tensor cores are idle
// during an epilogue, and all blocks reach theirs together, so it must not wait for memory.
func (g *pipeline) prefetch(at tile, warp, depth codegen.Value) {
	stepsLeft := at.depthEnd.Sub(depth).Plus(-1).Div(g.i32(g.a.lineElements()))
	g.prefetchRow(g.product, at, g.columns, warp, stepsLeft)
}

// receive waits for the stage to be full. Then the consumers together clear what it holds of other groups.
func (g *pipeline) receive(at tile, depth, a, b codegen.Value) {
	const consumersBarrier = 1
	g.full.at(g.stage.Get()).wait(g.phase.Get())
	if !g.raggedDepth() {
		return
	}
	begin, end := at.depth.Sub(depth), at.depthEnd.Sub(depth).Min(g.i32(g.a.lineElements()))
	g.If(begin.Gt(g.i32(0)).Or(end.Lt(g.i32(g.a.lineElements()))), func() {
		consumer := g.index().Plus(-warpgroupSize)
		g.a.clip(g.thread, a, consumer, begin.Max(g.i32(0)), end)
		g.b.clip(g.thread, b, consumer, begin.Max(g.i32(0)), end)
		g.publish()
		g.syncAmong(g.i32(consumersBarrier), tileThreads)
	})
}

// release tells the producer that this warp has done with a stage.
func (g *pipeline) release(stage codegen.Value) {
	g.If(g.index().And(g.i32(warpSize-1)).Eq(g.i32(0)), g.empty.at(stage).arrive)
}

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
