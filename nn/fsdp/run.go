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

// unshard returns the whole weights, connected to the gradients of their shards.
func (u *Unit) unshard(shards []*trace.Tensor) []*trace.Tensor {
	wholes := make([]*trace.Tensor, len(shards))
	if u.replicated {
		for i, replica := range shards {
			wholes[i] = replica.Detach()
		}
	} else {
		trace.NoGrad(func() { wholes = u.gather(shards) })
	}

	var values, trained []*trace.Tensor
	for i, shard := range shards {
		if shard.RequiresGrad() {
			values, trained = append(values, wholes[i]), append(trained, shard)
		}
	}
	connected := trace.Unshard(u.label, values, trained)
	for i, shard := range shards {
		if shard.RequiresGrad() {
			wholes[i], connected = connected[0], connected[1:]
		}
		wholes[i] = wholes[i].Shaped(shard.WholeShape())
	}
	return wholes
}

// gather returns the weights with all their rows, from one collective.
func (u *Unit) gather(shards []*trace.Tensor) []*trace.Tensor {
	encodings, counts := make([]trace.Encoding, len(shards)), make([]int, len(shards))
	var parts []*trace.Tensor
	send := func() *trace.Tensor {
		var rows []int
		for i, shard := range shards {
			encodings[i] = u.encodingOf(shard)
			own := encodings[i].Encode(shard)
			parts, counts[i] = append(parts, own...), len(own)
			rows = append(rows, slices.Repeat(shard.Sharding().Stacked()[:1], len(own))...)
		}
		parts = trace.GatherRows(u.label, u.regather, parts, rows)
		return nil
	}
	if u.keepGathered {
		send()
	} else {
		trace.Checkpoint(send) // what a backward pass needs of it, it gathers again
	}

	wholes := make([]*trace.Tensor, len(shards))
	for i, shard := range shards {
		wholes[i], parts = convert(encodings[i].Decode(parts[:counts[i]]), shard.DType()), parts[counts[i]:]
	}
	return wholes
}

func (u *Unit) encodingOf(w *trace.Tensor) trace.Encoding {
	products := trace.Autocast()
	switch {
	case w.Encoding() != nil:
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
