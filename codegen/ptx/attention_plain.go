package ptx

import (
	"math"

	"github.com/gocompile/gocompile/codegen"
	"github.com/gocompile/gocompile/graph/kernel"
)

// The plain sweeps compute in f32, whatever the dtype, and round only their results. Each thread keeps
// its share of one of the tile's rows in registers, and meets the other rows one at a time, from shared
// memory. It branches round an excluded position, so what that holds does not matter.

// plainStep returns how many rows of each streamed operand are in shared memory at once.
func (l rowLayout) plainStep() int {
	const mostFloats = 4096
	rows := cellSize
	for rows > 1 && rows*l.lanes*l.features > mostFloats {
		rows /= 2
	}
	return rows
}

// sweepPlainly appends a sweep over all rows, or one that repairs those which the tensor cores got wrong.
func (a *attentionBinder) sweepPlainly(s *sweep, repair bool) {
	name, tiles := s.name+"_plain", a.tileCount(s.own, a.rows.tileRows())
	blocks := tiles
	if repair {
		// It seldom has anything to do, which few blocks find out soonest.
		name, blocks = s.name+"_repair", min(tiles, 4*a.Multiprocessors)
	}
	code := a.rows.holding(symbol(name, a.Kernel, a.rows), a.Kernel, func(h rowHolder) {
		if repair {
			h.repair(s)
			return
		}
		tile, row := h.enterTile(h.block(), s.own)
		plainSweep{h, s, tile, row}.run(row.Lt(h.size(s.own)))
	})
	code.SharedBytes = 4 * len(s.streamed) * a.rows.plainStep() * a.rows.lanes * a.rows.features
	if !repair {
		code.Products = s.products()
	}
	a.launch(code, blocks, a.table(), a.Call)
}

// plainSweep emits the work on one tile.
type plainSweep struct {
	rowHolder
	*sweep
	tile stretch
	row  codegen.Value
}

// run computes the thread's row, and stores it if it is wanted.
func (p plainSweep) run(wanted codegen.Value) {
	if p.sweep == forwardSweep {
		p.attend(wanted)
	} else {
		p.differentiate(wanted)
	}
}

// meeting is the position at which the thread's row meets another.
type meeting struct {
	attender
	body     *codegen.Body
	other    codegen.Value // the row
	inStep   codegen.Value // its place in its step
	included codegen.Value // by the mask
}

// forMeetings visits the rows that any in the warp may see. prepare runs before each step's.
func (p plainSweep) forMeetings(prepare func(a attender, first codegen.Value), visit func(m meeting)) {
	p.forSteps(p.sweep, p.tile, p.tile, p.plainStep(), func(a attender, first, class codegen.Value) {
		prepare(a, first)
		row := a.at(a.body(), p.own, p.row)
		row.Hoist(a.k.Mask, a.k.Score)
		a.forRange(a.i32(0), a.size(p.other).Sub(first).Min(a.i32(p.plainStep())), 1, func(i codegen.Value) {
			other := first.Add(i)
			body, included := row.At(p.other, other.Convert(codegen.I64)), a.Var(a.Const(codegen.Bool.Scalar(), 1))
			a.If(a.has(class, excludesSome), func() { included.Set(body.Fork().Value(a.k.Mask)) })
			a.If(a.anyLane(included.Get()), func() { visit(meeting{a, body, other, i, included.Get()}) })
		})
	})
}

// staged returns a pointer to the lane's i-th feature of a step's row of a streamed operand.
func (p plainSweep) staged(stream int, row codegen.Value, i int) codegen.Value {
	start := row.Plus(stream * p.plainStep()).Times(p.lanes * p.features).Add(p.firstFeature())
	return p.SharedMemory().Add(start.Times(4)).In(codegen.Shared, codegen.F32).Skip(i * p.lanes)
}

// stage brings a step of the streamed operands into shared memory.
func (p plainSweep) stage(a attender, first codegen.Value) {
	p.attender = a
	p.sync()
	p.forRange(p.rowInTile(), p.size(p.other).Sub(first).Min(p.i32(p.plainStep())), p.tileRows(), func(row codegen.Value) {
		for stream, operand := range p.streamed {
			features := p.load(operand, first.Add(row))
			for i := 0; i < p.features; i += rowPiece {
				p.storeRun(p.staged(stream, row, i), features[i:i+rowPiece], codegen.Value{})
			}
		}
	})
	p.sync()
}

func (p plainSweep) fetch(stream int, m meeting) (features []codegen.Value) {
	for i := 0; i < p.features; i += rowPiece {
		features = append(features, p.loadRun(p.staged(stream, m.inStep, i), rowPiece)...)
	}
	return features
}

func (plainSweep) accumulate(sums []*codegen.Var, factor codegen.Value, features []codegen.Value) {
	for i, sum := range sums {
		sum.Set(factor.MulAdd(features[i], sum.Get()))
	}
}

// attend is the online softmax: it keeps the query's highest score so far, and the sums of weights and of
// weighted values relative to that.
func (p plainSweep) attend(wanted codegen.Value) {
	query, scale := p.load(kernel.Q, p.row), p.scale()
	highest, total, out := p.Var(p.float(math.Inf(-1))), p.Var(p.float(0)), p.Vars(p.features, p.float(0))
	p.forMeetings(p.stage, func(m meeting) {
		score := p.score(m.body, p.dot(query, p.fetch(0, m)).Mul(scale))
		p.If(m.included.And(p.isExcluded(score).Not()), func() {
			p.If(score.Gt(highest.Get()), func() {
				decay := p.weight(highest.Get(), score)
				for _, sum := range append([]*codegen.Var{total}, out...) {
					sum.Set(sum.Get().Mul(decay))
				}
				highest.Set(score)
			})
			weight := p.weight(score, highest.Get())
			total.Set(total.Get().Add(weight))
			p.accumulate(out, weight, p.fetch(1, m))
		})
	})
	p.If(wanted, func() {
		factor, lse := p.normalise(highest.Get(), total.Get())
		p.store(p.rowStart(kernel.Out, p.row), valuesOf(out), factor)
		p.If(p.leads(kernel.QueryDim, p.row), func() { p.rowStart(kernel.LSE, p.row).Store(lse) })
	})
}

// differentiate is either sweep of the backward pass. In both, the first held and streamed operands
// give the score, and the second give the weight's gradient.
func (p plainSweep) differentiate(wanted codegen.Value) {
	first, second, scale := p.load(p.held[0], p.row), p.load(p.held[1], p.row), p.scale()
	dFirst, dValue := p.Vars(p.features, p.float(0)), p.Vars(p.features, p.float(0))
	var statistics []codegen.Value
	if p.sweep == querySweep {
		statistics = p.loadRun(p.statistics(p.row), 2)
	}
	p.forMeetings(p.stage, func(m meeting) {
		if p.sweep == keySweep {
			statistics = p.loadRun(m.statistics(m.other), 2)
		}
		x, y := p.fetch(0, m), p.fetch(1, m)
		score, dWeight := p.score(m.body, p.dot(first, x).Mul(scale)), p.dot(second, y)
		p.If(m.included.And(p.isExcluded(score).Not()), func() {
			weight := p.weight(score, statistics[0])
			p.accumulate(dFirst, p.scoreGradient(m.body, weight, dWeight, statistics[1]), x)
			if p.sweep == keySweep {
				p.accumulate(dValue, weight, y)
			}
		})
	})
	p.If(wanted, func() {
		if p.sweep == querySweep {
			p.store(p.rowStart(kernel.DQ, p.row), valuesOf(dFirst), scale)
			return
		}
		p.store(p.rowStart(kernel.DK, p.row), valuesOf(dFirst), scale)
		p.store(p.rowStart(kernel.DV, p.row), valuesOf(dValue), codegen.Value{})
	})
}
