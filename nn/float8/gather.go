package float8

import (
	"github.com/gocompile/gocompile/graph"
	"github.com/gocompile/gocompile/trace"
)

// gathering is the [trace.Encoding] of a tensorwise weight. All ranks know its scale, so each casts only
// its own rows, and sends a byte for each element. The product then takes those bytes as they are.
type gathering struct {
	*weight
	layers *Layers
}

const gatherOp = "float8 all-gather"

func (g gathering) Encode(shard *trace.Tensor) []*trace.Tensor {
	if !g.isFresh() {
		// The others are stale too, as a rule. One all-reduce serves them all, and the backward pass.
		trace.Once(func() { g.layers.refresh(true) })
	}
	first, _ := g.held()
	r := trace.Begin(gatherOp, shard)
	amax := knownAmax{g.amax.all, g.amax.at + first}.over(r, shard.Shape())
	return []*trace.Tensor{r.Result(graph.ToFloat8(r, r.Read(shard), amax, graph.E4M3))}
}

func (g gathering) Decode(parts []*trace.Tensor) *trace.Tensor {
	r := trace.Begin(gatherOp, parts[0])
	return r.Result(graph.FromFloat8(r, r.Read(parts[0]), g.amax.over(r, parts[0].Shape())))
}
