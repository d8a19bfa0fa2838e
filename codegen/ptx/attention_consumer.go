package ptx

import (
	"math"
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

// project returns the dot products of the rows of each held operand with those of its streamed one, side
// by side. The features are their depth, which runs along a panel's rows and then on to the next panel.
func (c sweepConsumer) project(s sweepStep) [][]codegen.Value {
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
	return slices.Collect(slices.Chunk(c.awaitProducts(0, slices.Concat(sums...)), n))
}

// blend adds to each of the results the rows of its streamed operand, weighted by its factors, which are
// pairs of halves. The step's rows are the depth, so the operand is transposed.
func (c sweepConsumer) blend(s sweepStep, results [][]*codegen.Var, streams []int, factors [][]codegen.Value) {
	const depthPairs = 4
	all, swizzle := slices.Concat(results...), 2*c.panel
	fenced := c.fenceProducts(append(valuesOf(all), slices.Concat(factors...)...))
	sums, pairs := slices.Collect(slices.Chunk(fenced[:len(all)], c.width/2)), fenced[len(all):]
	for i, stream := range streams {
		rows := matrix{describe(c.streamAt(stream, s.stage), c.step*swizzle, 8*swizzle, swizzle), true}
		for row := 0; row < c.step; row += halvesDepth {
			sums[i] = c.product().startFromRegisters(sums[i], pairs[:depthPairs], rows.skip(row*swizzle), c.truth(true))
			pairs = pairs[depthPairs:]
		}
	}
	c.commitProducts()
	assign(all, c.awaitProducts(0, slices.Concat(sums...)))
}

// positions returns a function that gives the body which computes the score of sum i in a step.
func (c sweepConsumer) positions(s sweepStep) func(i int) *codegen.Body {
	body := s.body()
	if !changesScores(c.k) {
		return func(int) *codegen.Body { return body }
	}
	rows := []*codegen.Body{s.at(body, c.own, c.row(0)), s.at(body, c.own, c.row(1))}
	return func(i int) *codegen.Body { return s.at(rows[c.rowOf(i)], c.other, s.first.Add(c.column(i))) }
}

// mask returns values, after exclude has changed each by the mask, if the step needs that. exclude can ask
// whether the position of any sum is included. The mask's code may be long, so it runs in a loop, and
// leaves a word of bits for each row.
func (c sweepConsumer) mask(s sweepStep, values []codegen.Value, exclude func(i int, included func(sum int) codegen.Value) codegen.Value) []codegen.Value {
	masked := make([]*codegen.Var, len(values))
	for i, x := range values {
		masked[i] = c.Var(x)
	}
	c.If(c.has(s.class, excludesSome), func() {
		body, bits := s.body(), c.Vars(2, c.i32(0))
		rows := []*codegen.Body{s.at(body, c.own, c.row(0)), s.at(body, c.own, c.row(1))}
		for _, row := range rows {
			row.Hoist(c.k.Mask)
		}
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

// attend is the online softmax. A lane sums its own weights, and a quad adds those up at the end.
func (c sweepConsumer) attend() {
	scale, never := c.scale(), c.float(math.Inf(-1))
	highest, total, out := c.Vars(2, never), c.Vars(2, c.float(0)), c.Vars(c.width/2, c.float(0))
	// It passes over a NaN, which reaches the results through its weight.
	higher := func(x, y codegen.Value) codegen.Value { return compute(codegen.F32, "max.f32 $0, $1, $2;", x, y) }
	c.consume(func(s sweepStep) {
		scores := c.project(s)[0]
		position := c.positions(s)
		for i, x := range scores {
			scores[i] = c.score(position(i), x.Mul(scale))
		}
		scores = c.mask(s, scores, func(i int, included func(int) codegen.Value) codegen.Value {
			return included(i).Select(scores[i], never)
		})

		before, peak, base, decay := valuesOf(highest), valuesOf(highest), make([]codegen.Value, 2), make([]codegen.Value, 2)
		for i, score := range scores {
			peak[c.rowOf(i)] = higher(peak[c.rowOf(i)], score)
		}
		for r := range peak {
			highest[r].Set(c.across(quadLanes, peak[r], higher))
			base[r] = c.baseline(highest[r].Get())
			decay[r] = c.weight(before[r], base[r])
			total[r].Set(total[r].Get().Mul(decay[r]))
		}
		weights := make([]codegen.Value, len(scores))
		for i, score := range scores {
			r := c.rowOf(i)
			weights[i] = c.weight(score, base[r])
			total[r].Set(total[r].Get().Add(weights[i]))
		}
		for i, sum := range out {
			sum.Set(sum.Get().Mul(decay[c.rowOf(i)]))
		}
		c.blend(s, [][]*codegen.Var{out}, []int{1}, [][]codegen.Value{c.pairs(c.half(), weights)})
	})
	for r := range highest {
		factor, lse := c.normalise(highest[r].Get(), c.across(quadLanes, total[r].Get(), codegen.Value.Add))
		c.store(kernel.Out, r, out, factor)
		c.If(c.column(0).Eq(c.i32(0)).And(c.row(r).Lt(c.size(queryDim))), func() { c.rowStart(kernel.LSE, c.row(r)).Store(lse) })
	}
}

// differentiate is either sweep of the backward pass.
func (c sweepConsumer) differentiate() {
	scale, results := c.scale(), [][]*codegen.Var{c.Vars(c.width/2, c.float(0))}
	var byRow [][]codegen.Value
	if c.sweep == querySweep {
		byRow = [][]codegen.Value{c.loadRun(c.statistics(c.row(0)), 2), c.loadRun(c.statistics(c.row(1)), 2)}
	} else {
		results = append(results, c.Vars(c.width/2, c.float(0)))
	}
	c.consume(func(s sweepStep) {
		statistics := func(i int) []codegen.Value {
			if c.sweep == querySweep {
				return byRow[c.rowOf(i)]
			}
			ofPair := c.statisticsAt(s.stage).Add(c.column(0).Times(8)).In(codegen.Shared, codegen.F32).Skip(i / 4 * 16)
			return c.loadRun(ofPair, 4)[i%2*2:]
		}
		dScores, weights := c.gradients(s, scale, statistics)
		factors := slices.Concat([][]codegen.Value{dScores, weights}[:len(results)]...)
		factors = c.mask(s, factors, func(i int, included func(int) codegen.Value) codegen.Value {
			sum, none := 2*(i%len(dScores)), c.i32(0)
			return factors[i].And(included(sum).Select(c.i32(0xffff), none).Or(included(sum+1).Select(c.i32(^0xffff), none)))
		})
		c.blend(s, results, []int{0, 1}[:len(results)], slices.Collect(slices.Chunk(factors, len(dScores))))
	})
	for r := range 2 {
		if c.sweep == querySweep {
			c.store(kernel.DQ, r, results[0], scale)
		} else {
			c.store(kernel.DK, r, results[0], scale)
			c.store(kernel.DV, r, results[1], codegen.Value{})
		}
	}
}

// gradients returns a step's dS and P as pairs of halves, before the mask. statistics gives those of the
// query of sum i.
func (c sweepConsumer) gradients(s sweepStep, scale codegen.Value, statistics func(i int) []codegen.Value) (dScores, weights []codegen.Value) {
	products := c.project(s)
	position := c.positions(s)
	for first := 0; first < c.step/2; first += 2 {
		var dScore, weight [2]codegen.Value
		for j := range 2 {
			i := first + j
			body, query := position(i), statistics(i)
			score := c.score(body, products[0][i].Mul(scale))
			weight[j] = c.weight(score, query[0])
			dScore[j] = c.scoreGradient(body, weight[j], products[1][i], query[1])
			if changesScores(c.k) {
				excluded := c.isExcluded(score)
				weight[j], dScore[j] = excluded.Select(c.float(0), weight[j]), excluded.Select(c.float(0), dScore[j])
			}
		}
		dScores, weights = append(dScores, c.pairs(c.half(), dScore[:])...), append(weights, c.pairs(c.half(), weight[:])...)
	}
	return dScores, weights
}
