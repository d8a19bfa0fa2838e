package ptx

import (
	"math"
	"slices"

	"github.com/gocompile/gocompile/codegen"
	"github.com/gocompile/gocompile/graph/kernel"
)

// This file holds what a consumer computes between its products. It rounds weights and their gradients
// to halves, which is where its results depart from those of the plain sweeps.

// tensorCores is what differs between the generations. The methods are described at those of [sweepConsumer].
type tensorCores interface {
	consume(visit func(s sweepStep))
	average(out []*codegen.Var, weigh weigher)
	project(s sweepStep) [][]codegen.Value
	blend(s sweepStep, firstStream int, results [][]*codegen.Var, factors []codegen.Value)
}

func (c sweepConsumer) compute(on tensorCores) {
	if c.sweep == forwardSweep {
		c.attend(on)
	} else {
		c.differentiate(on)
	}
}

// weigher turns a step's products into weights, and gives the factor by which each row's earlier weights decay.
type weigher func(s sweepStep, products []codegen.Value) (weights, decay []codegen.Value)

// attend is the online softmax. A lane sums its own weights, and a quad adds those up at the end.
//
// A scale between 0 and 1 keeps the order of the scores and their range. So the highest is found before it is
// applied, and it is folded into the one FMA that takes a product to its weight's exponent.
func (c sweepConsumer) attend(on tensorCores) {
	scale, never, one := c.scale(), c.float(math.Inf(-1)), c.float(1)
	folds := c.truth(!changesScores(c.k)).And(scale.Ge(c.float(0x1p-20))).And(scale.Le(one))
	folded := folds.Select(scale, one)
	toExponent := folded.Mul(c.float(math.Log2E))
	highest, total, out := c.Vars(2, never), c.Vars(2, c.float(0)), c.Vars(c.width/2, c.float(0))
	// It passes over a NaN, which reaches the results through its weight.
	higher := func(x, y codegen.Value) codegen.Value { return compute(codegen.F32, "max.f32 $0, $1, $2;", x, y) }
	on.average(out, func(s sweepStep, products []codegen.Value) (weights, decay []codegen.Value) {
		scaled := c.variables(products)
		c.If(folds.Not(), func() {
			assign(scaled, c.update(s, [][]codegen.Value{products}, func(p sumPosition, x []codegen.Value) { x[0] = c.score(p.body, x[0].Mul(scale)) })[0])
		})
		scores := valuesOf(scaled)
		scores = c.mask(s, scores, func(i int, included func(int) codegen.Value) codegen.Value {
			return included(i).Select(scores[i], never)
		})

		peak, base := valuesOf(highest), make([]codegen.Value, 2)
		for i, score := range scores {
			peak[c.rowOf(i)] = higher(peak[c.rowOf(i)], score)
		}
		for r := range peak {
			before := highest[r].Get()
			highest[r].Set(c.across(quadLanes, peak[r], higher))
			base[r] = c.baseline(highest[r].Get())
			decay = append(decay, exp2(before.Sub(base[r]).Mul(toExponent)))
			total[r].Set(total[r].Get().Mul(decay[r]))
		}
		for i, exponent := range c.exponents(scores, base, toExponent) {
			weights = append(weights, exp2(exponent))
			total[c.rowOf(i)].Set(total[c.rowOf(i)].Get().Add(weights[i]))
		}
		return weights, decay
	})
	for r := range highest {
		factor, lse := c.normalise(highest[r].Get().Mul(folded), c.across(quadLanes, total[r].Get(), codegen.Value.Add))
		c.store(kernel.Out, r, out, factor)
		c.If(c.column(0).Eq(c.i32(0)).And(c.row(r).Lt(c.size(kernel.QueryDim))), func() { c.rowStart(kernel.LSE, c.row(r)).Store(lse) })
	}
}

// exponents returns (score - its row's base) · factor, by one FMA each. That rounds the base's product, which is
// harmless while it is small. A row with a large one has it subtracted first.
func (c sweepConsumer) exponents(scores, base []codegen.Value, factor codegen.Value) []codegen.Value {
	const largest = 256
	zero, shifted := c.float(0), c.variables(scores)
	var large, bias [2]codegen.Value
	for r := range base {
		product := base[r].Mul(factor)
		large[r] = product.Abs().Gt(c.float(largest))
		bias[r] = large[r].Select(zero, product.Neg())
	}
	c.If(c.anyLane(large[0].Or(large[1])), func() {
		for i, x := range shifted {
			x.Set(x.Get().Sub(large[c.rowOf(i)].Select(base[c.rowOf(i)], zero)))
		}
	})
	exponents := valuesOf(shifted)
	for i, x := range exponents {
		exponents[i] = x.MulAdd(factor, bias[c.rowOf(i)])
	}
	return exponents
}

// decayed returns the sums, each times its row's factor.
func (c sweepConsumer) decayed(sums, decay []codegen.Value) (scaled []codegen.Value) {
	for i, sum := range sums {
		scaled = append(scaled, sum.Mul(decay[c.rowOf(i)]))
	}
	return scaled
}

// differentiate is either sweep of the backward pass. It turns q·k and dOut·v into dS and P.
func (c sweepConsumer) differentiate(on tensorCores) {
	scale, results := c.scale(), [][]*codegen.Var{c.Vars(c.width/2, c.float(0))}
	var statistics func(s sweepStep, p sumPosition) []codegen.Value
	if c.sweep == querySweep {
		byRow := [][]codegen.Value{c.loadRun(c.statistics(c.row(0)), 2), c.loadRun(c.statistics(c.row(1)), 2)}
		statistics = func(_ sweepStep, p sumPosition) []codegen.Value { return byRow[c.rowOf(p.i)] }
	} else {
		results, statistics = append(results, c.Vars(c.width/2, c.float(0))), c.stagedStatistics
	}
	on.consume(func(s sweepStep) {
		gradients := c.update(s, on.project(s), func(p sumPosition, x []codegen.Value) {
			score, query := c.score(p.body, x[0].Mul(scale)), statistics(s, p)
			weight := c.weight(score, query[0])
			x[0], x[1] = c.scoreGradient(p.body, weight, x[1], query[1]), weight
			if changesScores(c.k) {
				excluded := c.isExcluded(score)
				x[0], x[1] = excluded.Select(c.float(0), x[0]), excluded.Select(c.float(0), x[1])
			}
		})
		pairs, n := c.pairs(c.half(), slices.Concat(gradients[:len(results)]...)), c.step/4
		factors := c.mask(s, pairs, func(i int, included func(int) codegen.Value) codegen.Value {
			sum, none := 2*(i%n), c.i32(0)
			return pairs[i].And(included(sum).Select(c.i32(0xffff), none).Or(included(sum+1).Select(c.i32(^0xffff), none)))
		})
		on.blend(s, 0, results, factors)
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

// stagedStatistics returns those of a position's query, in the keys' sweep. One load serves two columns.
func (c sweepConsumer) stagedStatistics(s sweepStep, p sumPosition) []codegen.Value {
	first := c.statisticsAt(s.stage).Add(p.offset.Add(c.column(0)).Times(8)).In(codegen.Shared, codegen.F32)
	return c.loadRun(first.Skip(p.i/4*16), 4)[p.i%2*2:]
}
