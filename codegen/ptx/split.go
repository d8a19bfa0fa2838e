package ptx

import (
	"slices"

	"github.com/gocompile/gocompile/graph"
	"github.com/gocompile/gocompile/graph/kernel"
)

// Rows that are too few to keep the GPU busy, and long, are cut into chunks. That takes no code of its
// own: each pass becomes two loops, whose results pass through the workspace.
//
//	over [n], reduced:                over [chunks, n/chunks], reduced:  p <- sum(f64(x·x))
//	  y <- x / sum(x·x)         →     over [chunks], reduced:            s <- f32(sum(p))
//	                                  over [n]:                          y <- x / s

// The sizes of a split, which like a team's must not depend on the GPU.
const (
	splitBlocks  = 4096 // what it aims for
	chunkPatches = 16   // for each member, at least
	leastChunks  = 4
)

// reductions appends the grids for calls of a Loop that reduces.
func (b *binder) reductions(calls []kernel.Call) {
	r := newReduction(calls[0].Kernel)
	var whole, divided []kernel.Call
	var stages [][]kernel.Call
	for _, c := range calls {
		chunks := r.chunks(c)
		if chunks < leastChunks {
			whole = append(whole, c)
			continue
		}
		divided = append(divided, c)
		for i, stage := range b.split(r, c, chunks) {
			if i == len(stages) {
				stages = append(stages, nil)
			}
			stages[i] = append(stages[i], stage...)
		}
	}
	if len(whole) > 0 {
		b.reduceRows(whole)
	}
	b.inStages(divided, func() {
		for i, stage := range stages {
			for _, alike := range byKernel(stage) {
				if i%2 == 0 && alike[0].Kernel.Reduced > 0 {
					b.reduceRows(alike)
				} else {
					b.loops(alike)
				}
			}
		}
	})
}

// chunks returns into how many a row of c is best cut.
func (r reduction) chunks(c kernel.Call) int {
	team, length := r.team(c), r.reduced.count(c, nil)
	blocks := ceilDiv(r.rows(c)*team, loopThreads)
	switch {
	case length > mostIndices:
		return splitBlocks
	case blocks >= busyBlocks:
		return 1
	}
	return min(splitBlocks/blocks, length/(team*chunkPatches*r.wide.lanes(r.reduced[0])))
}

// split returns two stages for each pass of c, each of independent calls.
func (b *binder) split(r reduction, c kernel.Call, chunks int) (stages [][]kernel.Call) {
	kept, dim := c.Dims[:len(r.kept)], r.reduced.longest(c)
	unit := r.wide.lanes(dim) * r.wide.lanes(dim) // keeps chunks aligned, to whole lines
	length := min(c.Dims[dim], ceilDiv(c.Dims[dim], chunks*unit)*unit)
	chunks = ceilDiv(c.Dims[dim], length)

	still := make([]int, len(r.reduced))
	results := map[kernel.Value]kernel.Access{} // of the folds so far, over the kept dimensions
	passes := r.passes
	if len(passes) == 0 {
		passes = []kernel.Pass{{}}
	}
	for i, p := range passes {
		first := newExcerpt(c, results, func(at kernel.Access) kernel.Access {
			strides := slices.Concat(at.Strides, still)[:len(c.Dims)]
			if len(p.Folds) > 0 {
				strides = slices.Insert(strides, 0, length*strides[dim])
			}
			return strided(at, strides...)
		})
		second := newExcerpt(c, results, func(at kernel.Access) kernel.Access {
			return strided(at, slices.Concat(at.Strides[:len(kept)], []int{0})...)
		})
		first.perform(p.Stores)
		for _, v := range p.Folds {
			in, wide := r.k.Body[v], r.k.Body[v].Accumulator()
			partial := b.array(wide, slices.Concat([]int{chunks}, kept)...)
			first.store(first.apply(in.Op, first.cast(first.value(in.Args[0]), wide)), strided(partial, slices.Concat(partial.Strides, still)...))
			partials := second.input(wide, strided(partial, slices.Concat(partial.Strides[1:], partial.Strides[:1])...))
			second.copies[v] = second.cast(second.apply(in.Op, partials), in.DType)
			if i+1 < len(passes) {
				results[v] = b.array(in.DType, kept...)
				second.store(second.copies[v], second.place(results[v]))
			}
		}
		if i == 0 && len(p.Folds) == 0 || len(p.Folds) > 0 && (i+1 == len(passes) || len(passes[i+1].Folds) == 0) {
			second.perform(r.rowStores)
		}

		stage := []kernel.Call{}
		switch {
		case len(p.Folds) > 0:
			all := first.call(slices.Concat([]int{chunks}, c.Dims), len(still))
			full, last := cut(all, 0, c.Dims[dim]/length)
			full.Dims[1+dim], last.Dims[1+dim] = length, c.Dims[dim]%length
			stage = []kernel.Call{full, last}[:1+last.Dims[0]]
		case len(p.Stores) > 0:
			stage = append(stage, first.call(c.Dims, 0))
		}
		if stages = append(stages, stage, nil); len(second.k.Stores) > 0 {
			stages[2*i+1] = []kernel.Call{second.call(slices.Concat(kept, []int{chunks}), 1)}
		}
	}
	return stages
}

// excerpt is a draft that takes instructions from a call.
type excerpt struct {
	draft
	from    kernel.Call
	results map[kernel.Value]kernel.Access    // where the call's reductions can be read
	place   func(kernel.Access) kernel.Access // carries an operand or a result over to the draft's space
	copies  map[kernel.Value]kernel.Value
}

func newExcerpt(from kernel.Call, results map[kernel.Value]kernel.Access, place func(kernel.Access) kernel.Access) *excerpt {
	return &excerpt{from: from, results: results, place: place, copies: map[kernel.Value]kernel.Value{}}
}

// value returns the copy of an instruction of the call.
func (e *excerpt) value(v kernel.Value) kernel.Value {
	if copied, ok := e.copies[v]; ok {
		return copied
	}
	switch in := e.from.Kernel.Body[v]; {
	case in.Op.IsReduction():
		e.copies[v] = e.input(in.DType, e.place(e.results[v]))
	case in.Op == graph.Input || in.Op == graph.Iota:
		e.copies[v] = e.input(in.DType, e.place(e.from.Args[in.Operand]))
	default:
		in.Args = slices.Clone(in.Args)
		for i, arg := range in.Args {
			in.Args[i] = e.value(arg)
		}
		e.copies[v] = e.instr(in)
	}
	return e.copies[v]
}

func (e *excerpt) perform(stores []kernel.Store) {
	for _, s := range stores {
		e.store(e.value(s.Value), e.place(e.from.Args[s.Operand]))
	}
}

// byKernel groups calls that the same code serves.
func byKernel(calls []kernel.Call) (groups [][]kernel.Call) {
	places := map[string]int{}
	for _, c := range calls {
		key := c.Kernel.Key()
		if _, ok := places[key]; !ok {
			places[key], groups = len(groups), append(groups, nil)
		}
		groups[places[key]] = append(groups[places[key]], c)
	}
	return groups
}
