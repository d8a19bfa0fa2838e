package cpu

import (
	"math"

	"github.com/gocompile/gocompile/codegen"
	"github.com/gocompile/gocompile/graph"
	"github.com/gocompile/gocompile/graph/kernel"
)

// reduction is the schedule of a Loop kernel that reduces.
//
// Vectors run along one dimension. If it is a reduced one, each lane folds a share of the row, and
// the lanes are folded at the end. If it is a kept one, each lane has a row to itself.
//
// A task is a tile of the kept space. Where one pass suffices, and rows may be too few to share out,
// the reduced space is cut into chunks as well: phase 0 leaves each chunk's partial results in the
// workspace, and phase 1 folds them in order.
type reduction struct {
	kept, reduced space
	passes        []kernel.Pass
	rowStores     []kernel.Store
	saved         []savedValue
	chunked       bool
}

// The own words of a reduction's block.
const (
	keptTileWords  = 0
	chunkWords     = 2
	keptTilesWord  = 4
	chunkCountWord = 5
	savesWord      = 6 // the bytes of saved values
)

// partialSlotSize is the bytes for each lane of a partial result, whatever its type.
const partialSlotSize = 8

func planReduction(k *kernel.Kernel) reduction {
	firstReduced, lane := k.Rank-k.Reduced, k.Contiguous()
	if k.ShortRows {
		lane = min(lane, firstReduced-1)
	}
	r := reduction{kept: spaceOf(0, firstReduced, lane), reduced: spaceOf(firstReduced, k.Rank, lane)}
	r.passes, r.rowStores = k.Passes()
	r.saved = savedValues(k, r.passes)
	r.chunked = len(r.passes) == 1 && (firstReduced == 0 || lane < firstReduced)
	return r
}

func (t Target) bindReduction(c kernel.Call) Binding {
	r := planReduction(c.Kernel)
	kept, reduced := r.kept.extent(c.Dims), r.reduced.extent(c.Dims)
	chunk := reduced
	if r.chunked {
		// A chunk is long enough that its partial results are a small part of the traffic.
		const leastPoints, mostChunks = 64, 1024
		chunk = reduced.cut(max(leastPoints, taskElements/kept.points(), reduced.points()/mostChunks))
	}
	tile := kept.cut(taskElements / chunk.points())
	tiles, chunks, saved := kept.tiles(tile), reduced.tiles(chunk), t.savedBytes(r, reduced)

	cost := t.vectors(tile) * t.vectors(chunk) * vectorCost(c.Kernel)
	b := Binding{
		Block:   newBlock(c, tile.rows, tile.columns, chunk.rows, chunk.columns, tiles, chunks, saved),
		Scratch: saved,
		Phases:  []Phase{{Tasks: tiles * chunks, Cost: cost}, {}},
	}
	if chunks > 1 {
		folds, lanes := len(r.passes[0].Folds), t.keptLanes(r)
		b.Workspace = chunks * kept.rows * divUp(kept.columns, lanes) * lanes * folds * partialSlotSize
		b.Phases[1] = Phase{Tasks: tiles, Cost: t.vectors(tile) * float64(chunks*folds)}
	}
	return b
}

// keptLanes returns how many rows are reduced side by side.
func (t Target) keptLanes(r reduction) int {
	if r.kept.lane == noLanes {
		return 1
	}
	return t.Lanes
}

// reducer emits a reduction.
type reducer struct {
	*frame
	reduction
	target Target
}

func (t Target) generateReduction(k *kernel.Kernel) Routine {
	return t.defineLoop(k, func(f *frame) {
		r := reducer{f, planReduction(k), t}
		w := walker{f, t, codegen.Stored(r.rowStores)}
		for _, p := range r.passes {
			w.wanted = append(w.wanted, p.Needs(r.k)...)
		}
		body := f.body()
		body.Hoist(w.wanted...)
		f.forTasks(func(task value) {
			if r.chunked {
				r.chunkTask(w, body, task)
				return
			}
			w.walk(body, f.tile(r.kept, keptTileWords, task), func(b *codegen.Body, _, _ value) {
				for i, p := range r.passes {
					r.supply(b, p, r.run(b, i, f.whole(r.reduced)))
				}
				b.Store(r.rowStores...)
			})
		})
	})
}

// chunkTask emits a task of either phase of a chunked reduction. With a single chunk, phase 0 does
// it all. The workspace is [chunk][kept row][kept vector][fold][lane].
func (r reducer) chunkTask(w walker, body *codegen.Body, task value) {
	p, lanes, all := r.passes[0], r.target.keptLanes(r.reduction), r.whole(r.kept)
	chunk, tile := task.DivMod(r.own(keptTilesWord))
	part, chunks := r.tile(r.reduced, chunkWords, chunk), r.own(chunkCountWord)
	first, width := r.phase.Eq(r.Int(0)), all.endColumn.CeilDiv(lanes).Times(lanes)

	w.walk(body, r.tile(r.kept, keptTileWords, tile), func(b *codegen.Body, row, column value) {
		totals := r.accumulators(p, lanes)
		partial := func(chunk value, i int) value {
			slot := chunk.Mul(all.endRow).Add(row).Mul(width).Add(column).Times(len(totals)).Plus(i * lanes)
			return r.workspace.At(slot.Times(partialSlotSize)).PointerTo(totals[i].Get().Elem)
		}
		r.IfElse(first, func() {
			for i, result := range r.run(b.Fork(), 0, part) {
				totals[i].Set(result)
			}
		}, func() {
			r.Loop(r.Int(0), chunks, 1, func(chunk value) {
				for i, total := range totals {
					total.add(partial(chunk, i).LoadVector(lanes, value{}), value{})
				}
			})
		})
		results := make([]value, len(totals))
		for i, total := range totals {
			results[i] = total.Get()
		}
		r.IfElse(first.And(chunks.Gt(r.Int(1))), func() {
			for i, result := range results {
				partial(chunk, i).Store(result)
			}
		}, func() {
			r.supply(b, p, results)
			b.Store(r.rowStores...)
		})
	})
}

// run performs a pass over part of a row, and returns its folds before their final rounding.
func (r reducer) run(b *codegen.Body, pass int, part region) []value {
	p, lanes := r.passes[pass], r.target.Lanes
	totals, saves, width := r.accumulators(p, lanes), r.own(savesWord).Ne(r.Int(0)), part.endColumn.CeilDiv(lanes).Times(lanes)
	walker{r.frame, r.target, p.Needs(r.k)}.walk(b, part, func(b *codegen.Body, row, column value) {
		r.shareSaved(b, pass, saves, row.Mul(width).Add(column))
		var counted value
		if part.lane != noLanes {
			counted = b.Span().Mask
		}
		for i, v := range p.Folds {
			totals[i].add(b.Value(r.k.Body[v].Args[0]), counted)
		}
		b.Store(p.Stores...)
	})
	results := make([]value, len(totals))
	for i, total := range totals {
		results[i] = total.Get()
		if part.lane != noLanes {
			results[i] = results[i].Fold(total.combine)
		}
	}
	return results
}

// supply rounds the results of p, and makes them the values of its folds.
func (r reducer) supply(b *codegen.Body, p kernel.Pass, results []value) {
	for i, v := range p.Folds {
		b.Supply(v, results[i].Convert(codegen.ElemOf(r.k.Body[v].DType)))
	}
}

// accumulator is a reduction under way. Sums of f32 run in f64: that takes two registers, and so
// two independent chains of additions, and no length of row can make them drift.
type accumulator struct {
	*codegen.Var
	op       graph.Op // the elementwise one
	identity value
}

func (r reducer) accumulators(p kernel.Pass, lanes int) []accumulator {
	totals := make([]accumulator, len(p.Folds))
	for i, v := range p.Folds {
		in := r.k.Body[v]
		a, elem, identity := &totals[i], codegen.ElemOf(in.Accumulator()), graph.Bits(0)
		switch {
		case in.Op == graph.ReduceMax && elem == codegen.Bool:
			a.op = graph.Or
		case in.Op == graph.ReduceMax:
			a.op, identity = graph.Max, graph.FloatBits(in.DType, math.Inf(-1))
		case in.Op == graph.ReduceMin:
			a.op, identity = graph.Min, graph.FloatBits(in.DType, math.Inf(1))
		default:
			a.op = graph.Add
		}
		a.identity = r.FromBits(elem.Vector(lanes), uint64(identity))
		a.Var = r.Var(a.identity)
	}
	return totals
}

func (a accumulator) combine(x, y value) value { return codegen.Apply(a.op, x.Elem, x, y) }

// add folds in the lanes of x that are in mask.
func (a accumulator) add(x, mask value) {
	if a.op == graph.Add {
		x = mask.Select(x, x.Const(0))
	} else {
		x = mask.Select(x, a.identity)
	}
	a.Set(a.combine(x.Convert(a.identity.Elem), a.Get()))
}
