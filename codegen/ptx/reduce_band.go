package ptx

import (
	"slices"

	"github.com/gocompile/gocompile/codegen"
	"github.com/gocompile/gocompile/graph"
	"github.com/gocompile/gocompile/graph/kernel"
)

// A normalisation's backward pass reduces the same matrices down their columns, for its weight, and along their rows.
// One grid can do both: each team takes a band of rows, and its members keep their columns' totals in registers.
//
//	over [d, n], reduced:  dw <- sum(g·x)          over bands of [n, d]:  dx <- …;  p <- f64(g·x), summed in the band
//	over [n, d], reduced:  dx <- g - x·sum(g·x)  →  over [d, bands], reduced:  dw <- f32(sum(p))

const (
	mostTotals = 32 // of a member, each in up to two registers
	leastBand  = 4  // the partial totals of shorter bands would cost more than they save
)

// bandBlocks is the size of a grid of bands. Tests lower it.
var bandBlocks = busyBlocks

// banded is the schedule of such a grid. Its kernel is that of the rows, with the columns' folds appended.
type banded struct {
	reduction
	folds []kernel.Value
	held  int // the patches of a row that each member has
}

// BindTogether returns the grids that reduce columns while they reduce rows, if the first call reads nothing that the second does
// not, and both are large. The second must touch no memory that the first writes.
func (t Target) BindTogether(columns, rows kernel.Call) (Binding, bool) {
	r, ok := newBanded(columns, rows)
	if !ok {
		return Binding{}, false
	}
	count, length, team := rows.Dims[0], rows.Dims[1], r.team(rows)
	band := ceilDiv(count*team, bandBlocks*loopThreads)
	r.held = ceilDiv(length, team*memberPatches*r.wide.points()) * memberPatches
	if band < leastBand || len(r.folds)*r.held*r.wide.points() > mostTotals {
		return Binding{}, false
	}

	b, bands := binder{Target: t}, ceilDiv(count, band)
	var table Table
	table.putInts(count, ceilLog2(team), band, length/r.wide.points())
	table.putCall(rows)
	passes, stores := columns.Kernel.Passes()
	last := newExcerpt(columns, nil, func(at kernel.Access) kernel.Access { return strided(at, at.Strides[0], 0) })
	for _, v := range passes[0].Folds {
		in := columns.Kernel.Body[v]
		partial := b.array(in.Accumulator(), bands, length)
		table.putPointer(Location{Workspace, partial.Offset * in.Accumulator().Size()})
		last.copies[v] = last.cast(last.apply(in.Op, last.input(in.Accumulator(), strided(partial, 1, length))), in.DType)
	}
	last.perform(stores)
	code := Code{Symbol: symbol("reduce_bands", r.k, r.held), Threads: loopThreads, SharedBytes: teamSharedBytes, body: r.generate}
	b.launch(code, ceilDiv(bands*team, loopThreads), table, rows)
	b.bind(last.call([]int{length, bands}, 1))
	return b.Binding, true
}

func newBanded(columns, rows kernel.Call) (r banded, ok bool) {
	isMatrix := func(k *kernel.Kernel) bool { return k.Kind == kernel.Loop && k.Rank == 2 && k.Reduced == 1 }
	if !isMatrix(columns.Kernel) || !isMatrix(rows.Kernel) || columns.Dims[0] != rows.Dims[1] || columns.Dims[1] != rows.Dims[0] {
		return r, false
	}
	r.reduction = newReduction(rows.Kernel)
	passes, _ := columns.Kernel.Passes()
	if len(passes) != 1 || len(passes[0].Stores) > 0 || len(r.passes) == 0 || rows.Dims[0] > mostIndices/loopThreads ||
		r.columns || r.run(rows) == 1 || !r.wide.aligned(rows) {
		return r, false
	}

	k := *rows.Kernel
	k.Body, r.k = slices.Clone(k.Body), &k
	copies := make([]kernel.Value, len(columns.Kernel.Body))
	for v, needed := range columns.Kernel.Behind(append(passes[0].Needs(columns.Kernel), passes[0].Folds...)...) {
		in := columns.Kernel.Body[v]
		switch {
		case !needed:
			continue
		case in.Op == graph.Input || in.Op == graph.Iota:
			at := columns.Args[in.Operand]
			copies[v] = kernel.Value(slices.IndexFunc(rows.Kernel.Body, func(other kernel.Instr) bool {
				if other.Op != in.Op || other.DType != in.DType {
					return false
				}
				same := rows.Args[other.Operand]
				return same.Buffer == at.Buffer && same.Offset == at.Offset && same.Strides[0] == at.Strides[1] && same.Strides[1] == at.Strides[0]
			}))
			if copies[v] < 0 {
				return r, false
			}
			continue
		case in.Op.IsReduction():
			r.folds = append(r.folds, kernel.Value(len(k.Body)))
		}
		in.Args = slices.Clone(in.Args)
		for i, arg := range in.Args {
			in.Args[i] = copies[arg]
		}
		copies[v], k.Body = kernel.Value(len(k.Body)), append(k.Body, in)
	}
	return r, true
}

// generate reads a table of the rows, log2 of the team, the rows of a band, the patches of a row, the call, and each fold's partial totals.
func (r banded) generate(t *thread) {
	record := t.args()
	count, m := record.int32(), t.team(record.int32(), false)
	band, patches, origin := record.int32(), record.int32(), record.site(r.k)
	first := m.number(t.block()).Mul(band)

	totals := make([][]total, r.held) // by patch, and then by fold and point
	for i := range totals {
		for _, v := range r.folds {
			for range r.wide.points() {
				totals[i] = append(totals[i], t.total(r.k.Body[v]))
			}
		}
	}
	// A team with no row left goes on, to meet the others at their barriers.
	t.ForBy(first, first.Add(band), t.i32(1), func(row codegen.Value) {
		e := reducer{reduction: r.reduction, team: m, length: row.Lt(count).Select(patches, t.i32(0))}
		e.row(origin.at(0, row.Min(count.Plus(-1))), func(s *site, pass int, own []total) { r.walk(e, s, pass, own, totals) })
	})

	for fold := range r.folds {
		partials := record.int()
		for i, own := range totals {
			number := m.member.Add(m.size().Times(i))
			t.If(first.Lt(count).And(number.Lt(patches)), func() {
				var lanes []codegen.Value
				for _, total := range own[fold*r.wide.points():][:r.wide.points()] {
					lanes = append(lanes, total.Get())
				}
				at := m.number(t.block()).Mul(patches).Add(number).Convert(codegen.I64)
				storeVector(partials.Add(at.Times(len(lanes)*lanes[0].Elem.Size())), lanes)
			})
		}
	}
}

// walk emits a member's share of a pass with no loop, so that each of its patches has totals of its own. The first pass adds to those.
func (r banded) walk(e reducer, s *site, pass int, own []total, totals [][]total) {
	p, unrolled := r.passes[pass], r.wide.unrolled(r.k)
	needs := p.Needs(r.k)
	if pass == 0 {
		for _, v := range r.folds {
			needs = append(needs, r.k.Body[v].Args[0])
		}
	}
	for done := 0; done < r.held; done += unrolled {
		first := e.member.Add(e.size().Times(done))
		e.If(first.Lt(e.length), func() {
			e.unroll(first, e.size(), e.length, unrolled, func(numbers []codegen.Value) func(int) {
				sites := make([]*site, len(numbers))
				for i, number := range numbers {
					sites[i] = s.fork(r.wide).at(1, number.Times(r.wide.points()))
					sites[i].fetch(needs, r.reduced.dims())
				}
				return func(i int) {
					for j := 0; pass == 0 && j < len(totals[done+i]); j++ {
						totals[done+i][j].add(sites[i].value(r.k.Body[r.folds[j/r.wide.points()]].Args[0], j%r.wide.points()))
					}
					e.visit(sites[i], p, own)
				}
			})
		})
	}
}
