package cpu

import (
	"math"
	"slices"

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
	passes        []pass
	rowStores     []kernel.Store
	chunked       bool
}

// pass is one walk over a row. It needs only the folds of earlier passes.
type pass struct {
	folds  []valueID
	stores []kernel.Store
}

// The own words of a reduction's block.
const (
	keptTileWords  = 0
	chunkWords     = 2
	keptTilesWord  = 4
	chunkCountWord = 5
)

// partialSlotSize is the bytes for each lane of a partial result, whatever its type.
const partialSlotSize = 8

func planReduction(k *kernel.Kernel) reduction {
	firstReduced, lane := k.Rank-k.Reduced, laneDimension(k)
	r := reduction{kept: spaceOf(0, firstReduced, lane), reduced: spaceOf(firstReduced, k.Rank, lane)}
	passAt := func(i int) *pass {
		for len(r.passes) <= i {
			r.passes = append(r.passes, pass{})
		}
		return &r.passes[i]
	}
	passesBefore := make([]int, len(k.Body))
	for v, in := range k.Body {
		for _, arg := range in.Args {
			passesBefore[v] = max(passesBefore[v], passesBefore[arg])
		}
		if in.Op.IsReduction() {
			p := passAt(passesBefore[v])
			p.folds = append(p.folds, valueID(v))
			passesBefore[v]++
		}
	}
	for _, s := range k.Stores {
		if movesAlongRow(k, k.Operands[s.Operand]) {
			p := passAt(passesBefore[s.Value])
			p.stores = append(p.stores, s)
		} else {
			r.rowStores = append(r.rowStores, s)
		}
	}
	r.chunked = len(r.passes) == 1 && (firstReduced == 0 || lane < firstReduced)
	return r
}

func movesAlongRow(k *kernel.Kernel, o kernel.Operand) bool {
	return codegen.Moves(o)>>(k.Rank-k.Reduced) != 0
}

// laneDimension returns the dimension along which the operands of the inner loop are most often
// contiguous and least often strided, and the last of several such.
func laneDimension(k *kernel.Kernel) int {
	merits := make([]int, k.Rank)
	for i := range k.Operands {
		if o := k.Operands[i]; k.InMemory(i) && movesAlongRow(k, o) {
			for d, step := range o.Steps {
				merits[d] += [...]int{kernel.Unit: 2, kernel.Any: -1}[step]
			}
		}
	}
	best := k.Rank - 1
	for d, merit := range slices.Backward(merits) {
		if merit > max(0, merits[best]) {
			best = d
		}
	}
	return best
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
	tiles, chunks := kept.tiles(tile), reduced.tiles(chunk)

	cost := t.vectors(tile) * t.vectors(chunk) * vectorCost(c.Kernel)
	b := Binding{
		Block:  newBlock(c, tile.rows, tile.columns, chunk.rows, chunk.columns, tiles, chunks),
		Phases: []Phase{{Tasks: tiles * chunks, Cost: cost}, {}},
	}
	if chunks > 1 {
		folds, lanes := len(r.passes[0].folds), t.keptLanes(r)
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

func (t Target) generateReduction(k *kernel.Kernel) string {
	return t.defineLoop(k, func(f *frame) {
		r := reducer{f, planReduction(k), t}
		w := walker{f, t, codegen.Stored(r.rowStores)}
		for _, p := range r.passes {
			w.wanted = append(w.wanted, r.needs(p)...)
		}
		body := f.body()
		body.Hoist(w.wanted...)
		f.forTasks(func(task value) {
			if r.chunked {
				r.chunkTask(w, body, task)
				return
			}
			w.walk(body, f.tile(r.kept, keptTileWords, task), func(b *codegen.Body, _, _ value) {
				for _, p := range r.passes {
					r.supply(b, p, r.run(b, p, f.whole(r.reduced)))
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
			for i, result := range r.run(b.Fork(), p, part) {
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

// needs returns the values that p computes at each point.
func (r reducer) needs(p pass) []valueID {
	values := codegen.Stored(p.stores)
	for _, v := range p.folds {
		values = append(values, r.k.Body[v].Args[0])
	}
	return values
}

// run performs p over part of a row, and returns its folds before their final rounding.
func (r reducer) run(b *codegen.Body, p pass, part region) []value {
	totals := r.accumulators(p, r.target.Lanes)
	walker{r.frame, r.target, r.needs(p)}.walk(b, part, func(b *codegen.Body, _, _ value) {
		var counted value
		if part.lane != noLanes {
			counted = b.Span().Mask
		}
		for i, v := range p.folds {
			totals[i].add(b.Value(r.k.Body[v].Args[0]), counted)
		}
		b.Store(p.stores...)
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
func (r reducer) supply(b *codegen.Body, p pass, results []value) {
	for i, v := range p.folds {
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

func (r reducer) accumulators(p pass, lanes int) []accumulator {
	totals := make([]accumulator, len(p.folds))
	for i, v := range p.folds {
		in := r.k.Body[v]
		a, elem, identity := &totals[i], codegen.ElemOf(in.DType), graph.Bits(0)
		switch {
		case in.Op == graph.ReduceMax && elem == codegen.Bool:
			a.op = graph.Or
		case in.Op == graph.ReduceMax:
			a.op, identity = graph.Max, graph.FloatBits(in.DType, math.Inf(-1))
		case in.Op == graph.ReduceMin:
			a.op, identity = graph.Min, graph.FloatBits(in.DType, math.Inf(1))
		case elem == codegen.F32:
			a.op, elem = graph.Add, codegen.F64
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
