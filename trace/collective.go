package trace

import (
	"github.com/gocompile/gocompile/graph"
	"github.com/gocompile/gocompile/runtime/ranks"
)

// This file records the operations that all ranks perform together.

// Collective records one collective over several tensors. The name is for errors, and the attributes
// are those that package graph gives the operation.
func Collective(name string, op graph.Op, attr graph.Attr, parts ...*Tensor) []*Tensor {
	if len(parts) == 0 {
		return nil
	}
	r := Begin(name, parts...)
	return r.results(r.Emit(op, graph.Type{}, attr, r.readAll(parts)...), len(parts))
}

func (r *Recorder) readAll(tensors []*Tensor) []*graph.Node {
	r.function.together.Store(true)
	nodes := make([]*graph.Node, len(tensors))
	for i, t := range tensors {
		nodes[i] = r.Read(t)
	}
	return nodes
}

// AllReduce returns the sum over the ranks of each tensor, from one collective.
func AllReduce(parts ...*Tensor) []*Tensor {
	return Collective("AllReduce", graph.AllReduce, graph.Attr{}, parts...)
}

// AllMax is [AllReduce] for the maximum.
func AllMax(parts ...*Tensor) []*Tensor {
	return Collective("AllMax", graph.AllMax, graph.Attr{}, parts...)
}

// GatherRows returns the tensors of which each shard is this rank's rows, given how many rows they
// have. It is one all-gather, through which no gradient flows.
func GatherRows(label string, again graph.Flags, shards []*Tensor, rows []int) []*Tensor {
	size := ranks.Current().Size
	padded := make([]*Tensor, len(shards))
	for i, shard := range shards {
		padded[i] = shard.Detach()
		if missing := graph.ChunkRows(rows[i], size) - shard.Dim(0); missing > 0 {
			r := Begin("AllGather", shard)
			zeros := graph.Type{DType: shard.DType(), Shape: graph.Resized(shard.Shape(), 0, missing)}
			padded[i] = r.Result(r.Apply(graph.Concat, r.Read(padded[i]), r.Const(zeros, 0)))
		}
	}
	wholes := Collective("AllGather", graph.AllGather, graph.Attr{Index: size, Flags: again, Text: label}, padded...)
	for i, whole := range wholes {
		wholes[i] = whole.View(whole.Layout().Narrow(0, 0, rows[i]))
	}
	return wholes
}

const unshard = "Unshard"

// Unshard returns the wholes as tensors whose gradients are summed over the ranks, in one collective,
// and flow to the shards. These must all be sharded alike: see [Sharding].
func Unshard(label string, wholes, shards []*Tensor) []*Tensor {
	if len(shards) == 0 {
		return nil
	}
	attr, s := graph.Attr{Text: label}, shards[0].Sharding()
	if !s.Replicated {
		attr.Index = ranks.Current().Size
	}
	if s.Offloaded {
		attr.Flags = graph.ToHost
	}
	r := Begin(unshard, wholes...)
	return r.results(r.Emit(graph.Unshard, graph.Type{}, attr, append(r.readAll(wholes), r.readAll(shards)...)...), len(shards))
}

// replica returns the variable of a replicated weight that is used on its own, and not through [Unshard]. The
// gradient of this use is summed over the ranks too, or the replicas would drift apart.
func (r *Recorder) replica(variable *graph.Node) *graph.Node {
	r.function.together.Store(true)
	attr := graph.Attr{Text: "a replicated weight that is used outside its unit's Run"}
	return r.numbered(graph.Result, graph.Type{}, 0, r.Emit(graph.Unshard, graph.Type{}, attr, r.Apply(graph.Detach, variable), variable))
}

// Vote makes a check that has failed on any rank fail on all, before any of them changes a tensor
// from outside the compiled call. In eager mode, it waits until all ranks have come this far.
func Vote() {
	if w := ranks.Current(); w.Size > 1 {
		r := Begin("Vote")
		r.function.together.Store(true)
		r.Apply(graph.Vote, r.Scalar(graph.Type{DType: graph.I64}, graph.Bits(w.Rank)))
		r.End()
	}
}

// checkRegathers fails if a prepared graph's backward pass needs weights that it was told it would not.
func checkRegathers(g *graph.Graph) {
	for _, n := range g.Nodes {
		if n.Op == graph.AllGather && n.Region < 0 && n.Flags == graph.RegatherNever && g.Live()[n.ID] {
			panic(errorAt("Backward: it needs the weights of "+n.Text+", which SetUnshardInBackward(false) says that it does not", n.Pos))
		}
	}
}
