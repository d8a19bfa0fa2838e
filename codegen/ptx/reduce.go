package ptx

import (
	"math"

	"github.com/gocompile/gocompile/codegen"
	"github.com/gocompile/gocompile/graph"
	"github.com/gocompile/gocompile/graph/kernel"
)

// reduction is the schedule of a Loop that reduces. A team of threads, from one to a whole block, takes
// each row. Its members fold every so-manyth part of the row, and then combine their totals.
//
// Where rows are contiguous, a team is consecutive threads and patches lie along the row. Where a kept
// dimension is, consecutive threads take consecutive rows, and a patch is several rows.
//
// As with a [mapping], the code depends on the kernel alone.
type reduction struct {
	k             *kernel.Kernel
	kept, reduced numbering
	columns       bool // patches lie along kept[0], rather than reduced[0]
	wide          patch
	passes        []kernel.Pass
	rowStores     []kernel.Store
}

func newReduction(k *kernel.Kernel) reduction {
	r, lane := reduction{k: k}, k.Contiguous()
	r.passes, r.rowStores = k.Passes()
	order := numbering{lane}
	for d := k.Rank - 1; d >= 0; d-- {
		if d != lane {
			order = append(order, d)
		}
	}
	for _, d := range order {
		if k.Kept().Has(d) {
			r.kept = append(r.kept, d)
		} else {
			r.reduced = append(r.reduced, d)
		}
	}
	lanes := 8
	if r.columns = k.Kept().Has(lane); r.columns {
		lanes = 4 // each has totals of its own
	}
	r.wide = patchAlong(k, lane, lanes)
	return r
}

// The blocks that keep a GPU busy, and the patches that make it worth a thread's while to join a team. They
// are constants because the order of a sum follows from them.
const (
	busyBlocks    = 512
	memberPatches = 4
)

// team returns the threads for each row of c.
func (r reduction) team(c kernel.Call) int {
	length := r.reduced.count(c, nil)
	if !r.columns {
		return min(loopThreads, ceilPowerOfTwo(ceilDiv(length, memberPatches*r.wide.points())))
	}
	// Teams lie side by side as far as memory is contiguous, and across a warp at most unless rows abound.
	across := min(loopThreads, ceilPowerOfTwo(ceilDiv(c.Dims[r.kept[0]], r.wide.points())))
	if r.rows(c) < busyBlocks*loopThreads {
		across = min(across, warpSize)
	}
	return min(loopThreads/across, ceilPowerOfTwo(ceilDiv(length, memberPatches)))
}

// rows returns about how many teams c takes, if it is aligned.
func (r reduction) rows(c kernel.Call) int {
	if r.columns {
		return ceilDiv(r.kept.count(c, nil), r.wide.points())
	}
	return r.kept.count(c, nil)
}

// run returns how many consecutive elements of a row go to one member. It takes no account of addresses,
// so a sum has the same order whether or not its operands are aligned.
func (r reduction) run(c kernel.Call) int {
	n, lanes := c.Dims[r.reduced[0]], r.wide.lanes(r.reduced[0])
	if n%lanes == 0 || r.kept.count(c, nil) == 1 && len(r.reduced) == 1 {
		return lanes
	}
	return 1
}

// reduceRows appends one grid in which a team does each whole row. A piece's record is its count of kept
// patches, log2 of its team, whether it is wide, its rows' length, log2 of their run, the kept radices, the
// reduced ones in points and in patches, and its call.
func (b *binder) reduceRows(calls []kernel.Call) {
	r := newReduction(calls[0].Kernel)
	var pieces []piece
	for _, whole := range calls {
		team, run := r.team(whole), r.run(whole)
		add := func(c kernel.Call, wide bool) {
			p := r.wide[:flag(wide)*len(r.wide)]
			rows := r.kept.count(c, p)
			pieces = append(pieces, piece{ceilDiv(rows*team, loopThreads), func(t *Table) {
				t.putInts(rows, ceilLog2(team), flag(wide), r.reduced.count(c, nil), ceilLog2(run))
				t.putRadices(r.kept, c, p)
				t.putRadices(r.reduced, c, nil)
				t.putRadices(r.reduced, c, p)
				t.putCall(c)
			}})
		}
		for _, c := range r.kept.countable(whole) {
			if r.columns {
				vectorise(c, r.wide, add)
			} else {
				add(c, run > 1 && r.wide.aligned(c))
			}
		}
	}
	code := Code{Symbol: symbol("reduce", r.k, 0), Threads: loopThreads, SharedBytes: teamSharedBytes, body: r.generate}
	b.launchPieces(code, pieces, calls)
}

// reducer emits a reduction.
type reducer struct {
	reduction
	team
	wideRows        codegen.Value // whether the piece may use patches
	length, runBits codegen.Value // of a row; the length is 0 for a team that has none
	points, patches radices
}

func (r reduction) generate(t *thread) {
	record, block := t.piece()
	rows, team := record.int32(), t.team(record.int32(), r.columns)
	row := team.number(block)
	t.If(team.needed(row.Lt(rows)), func() {
		e := reducer{reduction: r, team: team, wideRows: record.bool()}
		e.length, e.runBits = row.Lt(rows).Select(record.int32(), t.i32(0)), record.int32()
		indices := record.radices(r.kept).indices(row.Min(rows.Plus(-1)))
		e.points, e.patches = record.radices(r.reduced), record.radices(r.reduced)
		origin := record.site(r.k)
		path := func(p patch) { e.row(r.kept.place(origin.fork(p), indices), e.walk) }
		if r.columns && len(r.wide) > 0 {
			t.IfElse(e.wideRows, func() { path(r.wide) }, func() { path(nil) })
		} else {
			path(nil)
		}
	})
}

// row emits all the work on the rows at s.
func (r reducer) row(s *site, walk func(s *site, pass int, totals []total)) {
	for pass, p := range r.passes {
		s.hoist(p.Needs(r.k), r.reduced.dims())
		var totals []total
		for range s.patch.points() {
			for _, v := range p.Folds {
				totals = append(totals, r.total(r.k.Body[v]))
			}
		}
		walk(s, pass, totals)
		r.combine(totals)
		for i, total := range totals {
			v := p.Folds[i%len(p.Folds)]
			s.supply(v, i/len(p.Folds), total.Get().Convert(codegen.ElemOf(r.k.Body[v].DType)))
		}
	}
	r.If(r.member.Eq(r.i32(0)).And(r.length.Gt(r.i32(0))), func() { s.fork(s.patch).perform(r.rowStores) })
}

// walk emits a member's share of a pass.
func (r reducer) walk(s *site, pass int, totals []total) {
	p := r.passes[pass]
	// sweep visits the patches of a shape whose numbers are number(first), number(first+step), ...
	sweep := func(shape patch, in radices, first, step, end codegen.Value, number func(codegen.Value) codegen.Value) {
		unrolled := shape.unrolled(r.k)
		r.ForBy(first, end, step.Times(unrolled), func(i codegen.Value) {
			r.unroll(i, step, end, unrolled, func(steps []codegen.Value) func(int) {
				sites := make([]*site, len(steps))
				for i, step := range steps {
					sites[i] = in.place(s.fork(shape), in.indices(number(step)))
					sites[i].fetch(p.Needs(r.k), r.reduced.dims())
				}
				return func(i int) { r.visit(sites[i], p, totals) }
			})
		})
	}
	same := func(i codegen.Value) codegen.Value { return i }
	if r.columns || len(r.wide) == 0 {
		sweep(s.patch, r.points, r.member, r.size(), r.length, same)
		return
	}
	// The elements that this member has in the given number of whole runs.
	share := func(runs codegen.Value) codegen.Value {
		return runs.Sub(r.member).Add(r.size()).Plus(-1).Shr(r.sizeBits).Shl(r.runBits)
	}
	runs := r.length.Shr(r.runBits)
	patches, rest := r.wideRows.Select(runs, r.i32(0)), r.length.Sub(runs.Shl(r.runBits))
	sweep(r.wide, r.patches, r.member, r.size(), patches, same)
	hasRest := runs.And(r.size().Plus(-1)).Eq(r.member)
	sweep(nil, r.points, share(patches), r.i32(1), share(runs).Add(hasRest.Select(rest, r.i32(0))), func(i codegen.Value) codegen.Value {
		run := i.Shr(r.runBits)
		return run.Shl(r.sizeBits).Add(r.member).Sub(run).Shl(r.runBits).Add(i)
	})
}

// visit emits a pass's work on one patch.
func (r reducer) visit(s *site, p kernel.Pass, totals []total) {
	for point := range s.patch.points() {
		for i, v := range p.Folds {
			totals[s.patch.project(point, r.k.Kept())*len(p.Folds)+i].add(s.value(r.k.Body[v].Args[0], point))
		}
	}
	s.perform(p.Stores)
}

// total is a reduction under way.
type total struct {
	*codegen.Var
	op graph.Op // the elementwise one
}

func (t *thread) total(in kernel.Instr) total {
	op, identity := graph.Add, 0.0
	switch {
	case in.Op == graph.ReduceMax && in.DType == graph.Bool:
		op = graph.Or
	case in.Op == graph.ReduceMax:
		op, identity = graph.Max, math.Inf(-1)
	case in.Op == graph.ReduceMin:
		op, identity = graph.Min, math.Inf(1)
	}
	dtype := in.Accumulator()
	return total{t.Var(t.FromBits(codegen.ElemOf(dtype).Scalar(), uint64(graph.FloatBits(dtype, identity)))), op}
}

func (t total) add(x codegen.Value) {
	e := t.Get().Elem
	t.Set(codegen.Apply(t.op, e, x.Convert(e), t.Get()))
}
