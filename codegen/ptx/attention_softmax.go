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

// attend is the online softmax. A lane sums its own weights, and a quad adds those up at the end.
func (c sweepConsumer) attend(on tensorCores) {
	scale, never := c.scale(), c.float(math.Inf(-1))
	highest, total, out := c.Vars(2, never), c.Vars(2, c.float(0)), c.Vars(c.width/2, c.float(0))
	// It passes over a NaN, which reaches the results through its weight.
	higher := func(x, y codegen.Value) codegen.Value { return compute(codegen.F32, "max.f32 $0, $1, $2;", x, y) }
	on.consume(func(s sweepStep) {
		scores := c.update(s, on.project(s), func(p sumPosition, x []codegen.Value) { x[0] = c.score(p.body, x[0].Mul(scale)) })[0]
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
		on.blend(s, 1, [][]*codegen.Var{out}, c.pairs(c.half(), weights))
	})
	for r := range highest {
		factor, lse := c.normalise(highest[r].Get(), c.across(quadLanes, total[r].Get(), codegen.Value.Add))
		c.store(kernel.Out, r, out, factor)
		c.If(c.column(0).Eq(c.i32(0)).And(c.row(r).Lt(c.size(kernel.QueryDim))), func() { c.rowStart(kernel.LSE, c.row(r)).Store(lse) })
	}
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
