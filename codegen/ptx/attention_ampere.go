package ptx

import (
	"slices"

	"github.com/gocompile/gocompile/codegen"
	"github.com/gocompile/gocompile/graph/kernel"
)

// Ampere's sweeps have no producer. Each of eight warps owns 16 of the tile's rows, and all of them copy the next
// step into one of two stages while they work on the other. mma.sync leaves its sums where wgmma does, so
// all that happens between the products is Hopper's code. An operand's rows lie in shared memory as a slab.

func (s *sweep) ampereShape(k *kernel.Kernel) sweepShape {
	g := sweepShape{sweep: s, width: max(halvesDepth, ceilPowerOfTwo(k.HeadDim)), step: cellSize, stages: 2}
	for g.sharedBytes() > ampereSharedBytes {
		g.step /= 2
	}
	return g
}

// ampereSweep appends one, whose table ends with the start and the strides of each operand.
func (a *attentionBinder) ampereSweep(s *sweep, arrays map[int]headArray) {
	g, table, aligned := s.ampereShape(a.Kernel), a.table(), a.rows.aligned
	for _, operand := range slices.Concat(s.held, s.streamed) {
		table.putPointer(arrays[operand].Location)
		table.putInts(arrays[operand].Strides...)
	}
	a.launch(Code{
		Symbol: symbol(s.name+"_mma", a.Kernel, aligned), Threads: tileThreads, SharedBytes: g.sharedBytes(), Products: s.products(),
		body: attending(a.Kernel, func(a attender) {
			m := mmaSweep{sweepShape: g, aligned: aligned}
			m.tile = a.enterInOrder(s, sweepTileRows)
			m.attender = a
			w := ampereWarp{sweepConsumer{m, groupRow(a.warp())}}
			w.compute(w)
		}),
	}, a.tileCount(s.own, sweepTileRows), table, a.Call)
}

// ampereWarp emits a warp's part of a sweep. Four warps skip or mask a step together, as a warpgroup would.
type ampereWarp struct{ sweepConsumer }

func (w ampereWarp) heldSlab(i int) slab {
	return slab{w.heldAt(i), sweepTileRows, 2 * w.width, false}
}

func (w ampereWarp) streamSlab(stream int, stage codegen.Value) slab {
	return slab{w.streamAt(stream, stage), w.step, 2 * w.width, false}
}

// rowsFrom returns the rows of the table's ith operand, in a's head, from the first on along a dimension.
func (w ampereWarp) rowsFrom(a attender, i, dim int, first codegen.Value) window {
	const words = 5
	args := reader{start: a.table, word: a.extra.word + i*words}
	from := window{start: args.int(), pitch: args.int(), end: a.size(dim).Sub(first), bytes: a.i32(2 * a.k.HeadDim)}
	from.start = from.start.Add(first.Convert(codegen.I64).Mul(from.pitch))
	for d, index := range slices.Backward(a.head[:]) {
		if stride := args.int(); slices.Contains(headDims(dim), d) {
			from.start = from.start.Add(index.Convert(codegen.I64).Mul(stride))
		}
	}
	return from
}

// fetch starts to fill a stage with a step, if there is one.
func (w ampereWarp) fetch(steps *stepCursor, stage codegen.Value) {
	w.If(steps.holds(), func() {
		a, first, _ := steps.step()
		for i := range w.streamed {
			w.fill(w.streamSlab(i, stage), w.rowsFrom(a, len(w.held)+i, w.other, first))
		}
		if w.sweep == keySweep {
			w.fill(slab{w.statisticsAt(stage), 1, w.statisticsBytes(), false}, window{
				start: a.statistics(first).Address(codegen.Global), pitch: w.Int(0),
				end: w.i32(1), bytes: a.size(w.other).Sub(first).Min(w.i32(w.step)).Times(8),
			})
		}
	})
	w.commitCopies()
}

func (w ampereWarp) consume(visit func(s sweepStep)) {
	for i := range w.held {
		w.fill(w.heldSlab(i), w.rowsFrom(w.attender, i, w.own, w.tile.first))
	}
	steps := w.steps(w.sweep, w.tile, stretch{w.tile.first.Add(w.offset), mmaRows}, w.step)
	stage := w.Var(w.i32(0))
	w.fetch(steps, stage.Get())
	w.While(steps.holds, func() {
		s := sweepStep{stage: stage.Get()}
		s.attender, s.first, s.class = steps.step()
		steps.advance()
		stage.Set(s.stage.Xor(w.i32(1)))
		// After this barrier the step's stage is full, and no warp reads the other any more.
		w.awaitCopies(0)
		w.sync()
		w.fetch(steps, stage.Get())
		w.If(w.has(s.class, includesSome), func() { visit(s) })
	})
	w.awaitCopies(0)
}

func (w ampereWarp) average(out []*codegen.Var, weigh weigher) {
	w.consume(func(s sweepStep) {
		weights, decay := weigh(s, w.project(s)[0])
		assign(out, w.decayed(valuesOf(out), decay))
		w.blend(s, 1, [][]*codegen.Var{out}, w.pairs(w.half(), weights))
	})
}

// featureFragments is how many fragments cover the features of a row.
func (w ampereWarp) featureFragments() int { return ceilDiv(w.k.HeadDim, halvesDepth) }

func (w ampereWarp) project(s sweepStep) (products [][]codegen.Value) {
	for i := range w.held {
		sums := w.Vars(w.step/2, w.float(0))
		for deep := range w.featureFragments() {
			own := w.fragment(w.heldSlab(i), sideA, w.index().Shr(w.i32(5)).Times(warpRows), 0, deep)
			w.multiplyAcross(sums, own, w.streamSlab(i, s.stage), deep)
		}
		products = append(products, valuesOf(sums))
	}
	return products
}

func (w ampereWarp) blend(s sweepStep, firstStream int, results [][]*codegen.Var, factors []codegen.Value) {
	for i, sums := range results {
		rows := w.streamSlab(firstStream+i, s.stage)
		rows.transposed = true
		for deep := range w.step / halvesDepth {
			w.multiplyAcross(sums[:w.featureFragments()*fragmentSums], factors[:4], rows, deep)
			factors = factors[4:]
		}
	}
}

// multiplyAcross adds to the sums a fragment times as many of a slab's, at one depth, as they have columns for.
func (w ampereWarp) multiplyAcross(sums []*codegen.Var, a []codegen.Value, b slab, deep int) {
	for past := range len(sums) / fragmentSums {
		multiplyFragments(w.k.Operands[kernel.Q].DType, sums[past*fragmentSums:], a, w.fragment(b, sideB, w.i32(0), past, deep))
	}
}
