package ptx

import (
	"slices"

	"github.com/gocompile/gocompile/codegen"
	"github.com/gocompile/gocompile/graph/kernel"
)

// sweepConsumer emits a warpgroup's part of a sweep on the tensor cores. Scores and results are wgmma's
// sums, so a thread has two rows, and shares each with the other lanes of its quad.
type sweepConsumer struct {
	mmaSweep
	offset codegen.Value // of its rows in the tile
}

const quadLanes = 4

// rowOf returns which of the thread's rows sum i is in.
func (sweepConsumer) rowOf(i int) int { return i / 2 % 2 }

// row returns the index of one of the thread's rows.
func (c sweepConsumer) row(r int) codegen.Value {
	warp, quad := c.index().And(c.i32(warpgroupSize-1)).Shr(c.i32(5)), c.lane().Shr(c.i32(2))
	return c.tile.first.Add(c.offset).Add(warp.Times(16)).Add(quad).Plus(8 * r)
}

// column returns that of sum i.
func (c sweepConsumer) column(i int) codegen.Value {
	return c.index().And(c.i32(quadLanes - 1)).Times(2).Plus(i/4*8 + i%2)
}

func (c sweepConsumer) half() codegen.Elem { return codegen.ElemOf(c.k.Operands[kernel.Q].DType) }

func (c sweepConsumer) product() mma {
	return mma{c.k.Operands[kernel.Q].DType, c.k.Operands[kernel.Q].DType}
}

func (c sweepConsumer) truth(holds bool) codegen.Value {
	return c.FromBits(codegen.Bool.Scalar(), uint64(flag(holds)))
}

// consume visits the steps in which the warpgroup has any position, while their stages are full.
func (c sweepConsumer) consume(visit func(s sweepStep)) {
	c.forStages(stretch{c.tile.first.Add(c.offset), mmaRows}, func(s sweepStep) {
		c.full(s.stage).wait(s.parity)
		c.If(c.has(s.class, includesSome), func() { visit(s) })
		c.empty(s.stage).arrive()
	})
}

// average adds to out the values' rows, weighted as weigh says. A step's weights are multiplied while the next
// step's are worked out, so its stage is released one step late.
func (c sweepConsumer) average(out []*codegen.Var, weigh weigher) {
	none, results := c.i32(-1), [][]*codegen.Var{out}
	held, pairs := c.Var(none), c.Vars(c.step/4, c.i32(0)) // the stage whose weights wait, and those or else zeros
	flush := func() {
		c.If(held.Get().Ne(none), func() {
			c.blend(sweepStep{stage: held.Get()}, 1, results, valuesOf(pairs))
			c.empty(held.Get()).arrive()
			held.Set(none)
			assign(pairs, slices.Repeat([]codegen.Value{c.i32(0)}, len(pairs)))
		})
	}
	c.forStages(stretch{c.tile.first.Add(c.offset), mmaRows}, func(s sweepStep) {
		c.full(s.stage).wait(s.parity)
		c.IfElse(c.has(s.class, includesSome), func() {
			behind := held.Get().Ne(none)
			products := c.startProjecting(s)
			sums := c.startBlending(behind.Select(held.Get(), s.stage), 1, valuesOf(out), valuesOf(pairs))
			weights, decay := weigh(s, c.awaitProducts(1, products))
			// This returns at once. Its branch keeps the assembler from moving the next wait ahead of the weights.
			c.full(s.stage).wait(s.parity)
			done := c.awaitProducts(0, slices.Concat(sums, weights))
			c.If(behind, func() { c.empty(held.Get()).arrive() })
			assign(out, c.decayed(done[:len(sums)], decay))
			assign(pairs, c.pairs(c.half(), done[len(sums):]))
			held.Set(s.stage)
		}, func() {
			flush()
			c.empty(s.stage).arrive()
		})
	})
	flush()
}

// project returns the dot products of the rows of each held operand with those of its streamed one, side
// by side. The features are their depth, which runs along a panel's rows and then on to the next panel.
func (c sweepConsumer) project(s sweepStep) [][]codegen.Value {
	return slices.Collect(slices.Chunk(c.awaitProducts(0, c.startProjecting(s)), c.step/2))
}

func (c sweepConsumer) startProjecting(s sweepStep) []codegen.Value {
	swizzle, n := 2*c.panel, c.step/2
	sums := slices.Collect(slices.Chunk(c.fenceProducts(slices.Repeat([]codegen.Value{c.float(0)}, n*len(c.held))), n))
	for i := range sums {
		own := matrix{descriptor: describe(c.heldAt(i).Add(c.offset.Times(swizzle)), 16, 8*swizzle, swizzle)}
		other := matrix{descriptor: describe(c.streamAt(i, s.stage), 16, 8*swizzle, swizzle)}
		for feature := 0; feature < c.k.HeadDim; feature += halvesDepth {
			bytes := func(rows int) int { return feature/c.panel*rows*swizzle + 2*(feature%c.panel) }
			sums[i] = c.product().start(sums[i], own.skip(bytes(sweepTileRows)), other.skip(bytes(c.step)), c.truth(feature > 0))
		}
	}
	c.commitProducts()
	return slices.Concat(sums...)
}

// blend adds to each of the results the rows of a streamed operand, from the first on, weighted by its
// share of the factors, which are pairs of halves. The step's rows are the depth, so it is transposed.
func (c sweepConsumer) blend(s sweepStep, firstStream int, results [][]*codegen.Var, factors []codegen.Value) {
	all := slices.Concat(results...)
	assign(all, c.awaitProducts(0, c.startBlending(s.stage, firstStream, valuesOf(all), factors)))
}

func (c sweepConsumer) startBlending(stage codegen.Value, firstStream int, all, factors []codegen.Value) []codegen.Value {
	const depthPairs = 4
	swizzle, fenced := 2*c.panel, c.fenceProducts(slices.Concat(all, factors))
	sums, pairs := slices.Collect(slices.Chunk(fenced[:len(all)], c.width/2)), fenced[len(all):]
	for i := range sums {
		rows := matrix{describe(c.streamAt(firstStream+i, stage), c.step*swizzle, 8*swizzle, swizzle), true}
		for row := 0; row < c.step; row += halvesDepth {
			sums[i] = c.product().startFromRegisters(sums[i], pairs[:depthPairs], rows.skip(row*swizzle), c.truth(true))
			pairs = pairs[depthPairs:]
		}
	}
	c.commitProducts()
	return slices.Concat(sums...)
}

// sumPosition is where a sum lies: it is sum i of a run that starts so many columns into the step.
type sumPosition struct {
	body   *codegen.Body // fit to compute its score
	offset codegen.Value
	i      int
}

// update returns a step's products after change, which gets those of one position, has replaced each.
// A change of the scores may be long, so it runs in a loop. Registers have no index: each pass takes a
// run of sums from the front, and puts its results at the back.
func (c sweepConsumer) update(s sweepStep, products [][]codegen.Value, change func(p sumPosition, x []codegen.Value)) [][]codegen.Value {
	body, n := s.body(), c.step/2
	run, bodyAt := n, func(sumPosition) *codegen.Body { return body }
	if changesScores(c.k) {
		rows := c.rowBodies(s, c.k.Score)
		run, bodyAt = 8, func(p sumPosition) *codegen.Body {
			return s.at(rows[c.rowOf(p.i)], c.other, s.first.Add(p.offset).Add(c.column(p.i)))
		}
	}
	sums := c.variables(slices.Concat(products...))
	c.forRange(c.i32(0), c.i32(c.step), 2*run, func(offset codegen.Value) {
		queues := slices.Collect(slices.Chunk(valuesOf(sums), n))
		for i := range run {
			p, x := sumPosition{offset: offset, i: i}, make([]codegen.Value, len(queues))
			for j, queue := range queues {
				x[j] = queue[0]
			}
			p.body = bodyAt(p)
			change(p, x)
			for j, queue := range queues {
				queues[j] = append(queue[1:], x[j])
			}
		}
		assign(sums, slices.Concat(queues...))
	})
	return slices.Collect(slices.Chunk(valuesOf(sums), n))
}

// rowBodies returns the kernel's body at each of the thread's rows, with what can be had there of a value.
func (c sweepConsumer) rowBodies(s sweepStep, wanted kernel.Value) (rows [2]*codegen.Body) {
	body := s.body()
	for r := range rows {
		rows[r] = s.at(body, c.own, c.row(r))
		rows[r].Hoist(wanted)
	}
	return rows
}

func (c sweepConsumer) variables(initial []codegen.Value) []*codegen.Var {
	vars := make([]*codegen.Var, len(initial))
	for i, x := range initial {
		vars[i] = c.Var(x)
	}
	return vars
}

// mask returns values, after exclude has changed each by the mask, if the step needs that. exclude can ask
// whether the position of any sum is included. The mask's code may be long, so it runs in a loop, and
// leaves a word of bits for each row.
func (c sweepConsumer) mask(s sweepStep, values []codegen.Value, exclude func(i int, included func(sum int) codegen.Value) codegen.Value) []codegen.Value {
	masked := c.variables(values)
	c.If(c.has(s.class, excludesSome), func() {
		rows, bits := c.rowBodies(s, c.k.Mask), c.Vars(2, c.i32(0))
		c.forRange(c.i32(0), c.i32(c.step/quadLanes), 2, func(bit codegen.Value) {
			for i := range 4 {
				other, r := s.first.Add(bit.Times(quadLanes)).Add(c.column(i)), c.rowOf(i)
				included := s.at(rows[r], c.other, other).Value(c.k.Mask).And(other.Lt(c.size(c.other)))
				bits[r].Set(bits[r].Get().Or(included.Convert(codegen.I32).Shl(bit.Plus(i % 2))))
			}
		})
		for i, x := range masked {
			x.Set(exclude(i, func(sum int) codegen.Value { return c.has(bits[c.rowOf(sum)].Get(), 1<<(sum/4*2+sum%2)) }))
		}
	})
	return valuesOf(masked)
}

// store writes one of the thread's rows of a result, with [rowHolder.store]'s factor.
func (c sweepConsumer) store(operand, r int, sums []*codegen.Var, factor codegen.Value) {
	count := 1 + flag(c.aligned)
	c.If(c.row(r).Lt(c.size(c.own)), func() {
		start := c.rowStart(operand, c.row(r)).At(c.column(0).Convert(codegen.I64))
		for i := 0; i < len(sums); i += count {
			feature := i/4*8 + i%2
			write := func() { c.storeRun(start.Skip(feature), valuesOf(sums[i:i+count]), factor) }
			switch {
			case c.rowOf(i) != r:
			case feature+2*(quadLanes-1) < c.k.HeadDim:
				write()
			case feature < c.k.HeadDim:
				c.If(c.column(i).Lt(c.i32(c.k.HeadDim)), write)
			}
		}
	})
}
