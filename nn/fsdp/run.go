package fsdp

import (
	"slices"

	"github.com/gocompile/gocompile/graph"
	"github.com/gocompile/gocompile/tensor"
	"github.com/gocompile/gocompile/trace"
)

// Run returns fn's result. While fn runs, the unit's weights are whole. A backward pass through the
// result gives each shard its rows of the gradients' sum over the ranks; a rank that does not use a
// weight adds zeros. Writing to a weight within fn does not change its shard.
//
// Outside a compiled function, fn's operations still form one graph, as those of [tensor.Checkpoint] do.
func (u *Unit) Run(fn func() *tensor.Tensor) *tensor.Tensor {
	// An enclosing unit may have gathered a tied weight already.
	weights := slices.DeleteFunc(slices.Clone(u.weights), func(w *trace.Tensor) bool { return w.Sharding() == nil })
	shards := make([]trace.Tensor, len(weights))
	for i, w := range weights {
		shards[i] = *w
	}
	return (*tensor.Tensor)(trace.Region(func() *trace.Tensor {
		defer func() {
			for i, w := range weights {
				*w = shards[i]
			}
		}()
		for i, whole := range u.unshard(weights) {
			*weights[i] = *whole
		}
		result := (*trace.Tensor)(fn())
		if slices.Contains(weights, result) { // that pointer is about to stand for the shard again
			return new(*result)
		}
		return result
	}))
}

// unshard returns the whole weights, connected to the gradients of their shards. Those are summed in two stages,
// and an [Accumulation] can stop them ahead of either:
//
//	whole ── reduce-scatter within a replica ──▶ shard ── all-reduce over the replicas ──▶ shard
func (u *Unit) unshard(shards []*trace.Tensor) (wholes []*trace.Tensor) {
	if len(shards) == 0 {
		return nil
	}
	trace.NoGrad(func() { wholes = u.wholes(shards) })
	var values, trained []*trace.Tensor
	for i, shard := range shards {
		if shard.RequiresGrad() {
			values, trained = append(values, wholes[i]), append(trained, shard)
		}
	}
	s, connected := u.stages(shards[0].Sharding()), trained
	switch {
	case u.holdsWholes():
		connected = u.deferred.collect(trained, values)
	case s.overReplicas != nil && u.deferred != nil:
		connected = u.deferred.collect(trained, trained)
	case s.overReplicas != nil:
		detached := make([]*trace.Tensor, len(trained))
		for i, shard := range trained {
			detached[i] = shard.Detach()
		}
		connected = trace.Unshard(*s.overReplicas, detached, trained)
	}
	if s.withinReplica != nil && !u.holdsWholes() {
		connected = trace.Unshard(*s.withinReplica, values, connected)
	}
	for i, shard := range shards {
		if shard.RequiresGrad() {
			wholes[i], connected = connected[0], connected[1:]
		}
		if !u.ofExperts {
			wholes[i] = wholes[i].Shaped(shard.WholeShape())
		}
	}
	return wholes
}

// stages has the attributes of each collective that sums a unit's gradients, or nil for one that is not needed.
type stages struct{ withinReplica, overReplicas *graph.Attr }

func (u *Unit) stages(of *trace.Sharding) (s stages) {
	var last *graph.Attr
	if !u.replicated {
		last = &graph.Attr{Text: u.label, Among: u.among, Index: u.among.Len(Size())}
		s.withinReplica = last
	}
	if u.replicated || of.Replicas() > 1 {
		last = &graph.Attr{Text: u.label, Among: world().Group(of.Replicas(), of.Shards())}
		s.overReplicas = last
	}
	if of.Offloaded {
		last.Flags = graph.ToHost
	}
	return s
}

// wholes returns the weights as Run has them, with no gradient.
func (u *Unit) wholes(shards []*trace.Tensor) []*trace.Tensor {
	var all []gathered
	switch {
	case !u.gathers(shards[0]):
	case u.holdsWholes():
		all = u.deferred.held(u, shards)
	case u.keepGathered:
		all = u.gather(shards)
	default:
		trace.Checkpoint(func() *trace.Tensor { // what a backward pass needs of it, it gathers again
			all = u.gather(shards)
			return nil
		})
	}
	wholes := make([]*trace.Tensor, len(shards))
	for i, shard := range shards {
		switch {
		case all != nil:
			wholes[i] = convert(all[i].Decode(all[i].parts), shard.DType())
		case u.replicated:
			wholes[i] = shard.Detach()
		default:
			wholes[i] = shard.Detach().PadRows(u.rowsOf(shard))
		}
	}
	return wholes
}

// gathers reports whether a weight has to be brought from other ranks, or from host memory.
func (u *Unit) gathers(shard *trace.Tensor) bool {
	return !u.replicated && (u.among.Size != 1 || shard.Sharding().Offloaded)
}

// rowsOf returns the rows that a weight has within Run. Every rank has room for as many experts as the first.
func (u *Unit) rowsOf(shard *trace.Tensor) int {
	s := shard.Sharding()
	if u.ofExperts {
		return graph.ChunkRows(s.Stacked()[0], s.Shards()) * u.among.Len(Size())
	}
	return s.Stacked()[0]
}

// gathered is a weight in the form in which it has travelled.
type gathered struct {
	trace.Encoding
	parts []*trace.Tensor
}

// gather is one collective.
func (u *Unit) gather(shards []*trace.Tensor) []gathered {
	all := make([]gathered, len(shards))
	var parts []*trace.Tensor
	var rows []int
	for i, shard := range shards {
		encoding := u.encodingOf(shard)
		all[i] = gathered{encoding, encoding.Encode(shard)}
		parts, rows = append(parts, all[i].parts...), append(rows, slices.Repeat([]int{u.rowsOf(shard)}, len(all[i].parts))...)
	}
	parts = trace.GatherRows(graph.Attr{Text: u.label, Among: u.among, Flags: u.regather}, parts, rows)
	for _, g := range all {
		parts = parts[copy(g.parts, parts):]
	}
	return all
}

func (u *Unit) encodingOf(w *trace.Tensor) trace.Encoding {
	products := trace.Autocast()
	switch {
	case w.Encoding() != nil && !u.ofExperts: // it decodes all the rows
		return w.Encoding()
	case graph.IsHalf(products) && w.DType() == graph.F32 && w.Rank() > 1 && !slices.Contains(u.exact, w):
		return as(products)
	}
	return as(w.DType())
}

// as is the encoding that is just a dtype.
type as graph.DType

func (dtype as) Encode(shard *trace.Tensor) []*trace.Tensor {
	return []*trace.Tensor{convert(shard, graph.DType(dtype))}
}

func (as) Decode(parts []*trace.Tensor) *trace.Tensor { return parts[0] }

func convert(t *trace.Tensor, dtype graph.DType) *trace.Tensor {
	return (*trace.Tensor)((*tensor.Tensor)(t).To(dtype))
}
