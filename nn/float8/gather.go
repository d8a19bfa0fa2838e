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

// byRows is the [trace.Encoding] of a rowwise weight, whose inputs lie along its dimension summed, -1 or -2. A rank has
// all the inputs of an output, so it needs no other to find that scale, which it sends along. The forward product gets the
// bytes that it would have made. The backward one scales along the other side, and so rounds a weight a second time.
type byRows struct{ summed int }

func (e byRows) Encode(shard *trace.Tensor) []*trace.Tensor {
	dtype := rowwiseType(shard.DType())
	r := trace.Begin(gatherOp, shard)
	sizes := r.Apply(graph.Abs, r.Cast(r.ReadAs(shard, dtype, shard.Shape()), graph.F32))
	largest := r.Emit(graph.ReduceMax, graph.Type{}, graph.Attr{Axes: graph.Axis(shard.Rank() + e.summed)}, sizes)
	amax := r.Result(r.Apply(graph.Max, largest, r.Const(largest.Type, graph.LeastAmax)))

	r = trace.Begin(gatherOp, shard, amax)
	return []*trace.Tensor{r.Result(graph.ToFloat8(r, r.ReadAs(shard, dtype, shard.Shape()), r.ReadAs(amax, graph.F32, shard.Shape()), graph.E4M3)), amax}
}

func (byRows) Decode(parts []*trace.Tensor) *trace.Tensor {
	r := trace.Begin(gatherOp, parts...)
	return r.Result(graph.FromFloat8(r, r.Read(parts[0]), r.ReadAs(parts[1], graph.F32, parts[0].Shape())))
}
