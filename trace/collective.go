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
// have. It is one all-gather, with those attributes, through which no gradient flows.
func GatherRows(attr graph.Attr, shards []*Tensor, rows []int) []*Tensor {
	attr.Index = attr.Among.Len(ranks.Current().Size)
	padded := make([]*Tensor, len(shards))
	for i, shard := range shards {
		padded[i] = shard.Detach().PadRows(graph.ChunkRows(rows[i], attr.Index))
	}
	wholes := Collective("AllGather", graph.AllGather, attr, padded...)
	for i, whole := range wholes {
		wholes[i] = whole.View(whole.Layout().Narrow(0, 0, rows[i]))
	}
	return wholes
}

// PadRows returns t, followed by zeros if it has fewer than some rows.
func (t *Tensor) PadRows(rows int) *Tensor {
	if t.Dim(0) >= rows {
		return t
	}
	r := Begin("PadRows", t)
	zeros := graph.Type{DType: t.DType(), Shape: graph.Resized(t.Shape(), 0, rows-t.Dim(0))}
	return r.Result(r.Apply(graph.Concat, r.Read(t), r.Const(zeros, 0)))
}

const unshard = "Unshard"

// Unshard returns the wholes as tensors whose gradients are summed over the ranks, in one collective,
// and flow to the shards. The attributes are those of a [graph.Unshard].
func Unshard(attr graph.Attr, wholes, shards []*Tensor) []*Tensor {
	if len(shards) == 0 {
		return nil
	}
	r := Begin(unshard, wholes...)
	return r.results(r.Emit(graph.Unshard, graph.Type{}, attr, append(r.readAll(wholes), r.readAll(shards)...)...), len(shards))
}

// A Tally collects a gradient as a leaf does, but has no value of its own to take memory.
type Tally struct {
	leaf  leaf
	dtype graph.DType
}

// NewTally returns one for gradients that are like some tensor, and sharded if that is.
func NewTally(like *Tensor) *Tally {
	return &Tally{leaf{shape: like.Shape(), sharding: like.Sharding()}, like.DType()}
}

// Collect returns value as a tensor whose gradient flows to the tally.
func (t *Tally) Collect(value *Tensor) *Tensor {
	if value = value.Detach(); current().noGrad {
		return value
	}
	r := Begin("Accumulate", value)
	x := r.Read(value)
	variable := r.numbered(graph.Variable, graph.Type{}, len(r.sinks), r.Const(x.Type, 0))
	r.sinks = append(r.sinks, sink{leaf: &t.leaf})
	return r.Result(r.Apply(graph.Attach, x, variable))
}

// Take returns what has been collected since the last call, which is zeros if no gradient has come.
func (t *Tally) Take() (grad *Tensor) {
	if t.leaf.change(func() { grad, t.leaf.grad = t.leaf.grad, nil }); grad == nil {
		return Full(t.dtype, t.leaf.shape, 0)
	}
	return grad
}

// AddGrad adds to a leaf's gradient a term that nothing else refers to.
func (t *Tensor) AddGrad(term *Tensor) {
	if !term.IsWhole() {
		r := Begin("Accumulate", term)
		term = r.Result(r.Read(term))
	}
	t.ownLeaf().accumulate(term)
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
