package fsdp

import (
	"fmt"
	"slices"
	"sync/atomic"

	"github.com/gocompile/gocompile/graph"
	"github.com/gocompile/gocompile/nn"
	"github.com/gocompile/gocompile/tensor"
	"github.com/gocompile/gocompile/trace"
)

// A Unit is weights that are gathered together, and whose gradients are reduced together: usually one
// block of a model. It is not safe for concurrent use.
type Unit struct {
	label      string // tells it from the others in the ranks' collectives, and in errors
	weights    []*trace.Tensor
	replicated bool
	among      graph.RankGroup // the ranks that gather it together
	ofExperts  bool            // they are only some of those that divide it

	deferred *deferral // during an Accumulation

	keepGathered bool
	regather     graph.Flags
	exact        []*trace.Tensor // gathered in their own dtype, even under Autocast
}

var units atomic.Int64

// Shard leaves each rank with its own rows of m's float weights, frozen or not, and returns their unit.
// It passes over the weights of the inner units. One that is tied to another unit's is gathered by both.
//
// The weights' pointers stay good, and from now on stand for the shards, but for within [Unit.Run]. Of R
// rows among N ranks each holds ⌈R/N⌉, so the last ranks may have fewer, or none. Optimizers, clipping
// and saving know this. A saved file holds whole tensors, and any number of ranks can load it.
//
// Call it on all ranks in the same order, outside compiled functions, and before making the optimizer.
func Shard(m nn.Module, inner ...*Unit) *Unit {
	u := newUnit("Shard", m, inner, false)
	for _, w := range u.weights {
		if w.Sharding() == nil {
			s, whole := trace.NewSharding(w.Shape()), *w
			w.Replace(w.OwnRows(s))
			w.SetSharding(s)
			whole.Free()
		}
	}
	return u
}

// ShardOf returns this rank's shard of the tensor that whole makes, as a frozen weight that [Shard] takes as it is.
// Whole's operations form one graph with the slicing, so the other ranks' random rows are never drawn.
func ShardOf(whole func() *tensor.Tensor) *tensor.Tensor {
	world()
	var s *trace.Sharding
	shard := trace.Region(func() *trace.Tensor {
		w := operand("ShardOf", whole())
		s = trace.NewSharding(w.Shape())
		return w.OwnRows(s)
	})
	shard.SetSharding(s)
	return (*tensor.Tensor)(shard)
}

// Replicate is [Shard] for plain data parallelism. Every rank keeps all the weights, which start as rank
// 0's. Nothing is gathered, and the gradients are all-reduced: together for the uses within a [Unit.Run], and
// one by one for any other use, which all ranks must then make.
func Replicate(m nn.Module, inner ...*Unit) *Unit {
	u := newUnit("Replicate", m, inner, true)
	trace.NoGrad(func() {
		for i, value := range trace.Collective("Replicate", graph.Broadcast, broadcastFrom(0, u.label), u.weights...) {
			w := u.weights[i]
			(*tensor.Tensor)(w).CopyFrom((*tensor.Tensor)(value))
			value.Free()
			w.SetSharding(&trace.Sharding{Shape: w.Shape(), Replicated: true})
		}
	})
	return u
}

func newUnit(op string, m nn.Module, inner []*Unit, replicated bool) *Unit {
	if trace.IsRecording() {
		trace.Failf("%s: a failed call could not undo it; call it outside the compiled function", op)
	}
	u := &Unit{label: fmt.Sprint("unit ", units.Add(1)), replicated: replicated, among: world().Shards}
	for name, weight := range nn.NamedParameters(m) {
		w := operand(op, weight)
		if !w.DType().IsFloat() || slices.ContainsFunc(inner, func(other *Unit) bool { return slices.Contains(other.weights, w) }) {
			continue
		}
		switch s := w.Sharding(); {
		case s != nil && s.Replicated != replicated:
			trace.Failf("%s: %s cannot be both sharded and replicated; name its unit as an inner one", op, name)
		case s != nil && !replicated && s.Among != u.among:
			trace.Failf("%s: %s was sharded before SetReplicas", op, name)
		case s == nil && w.Grad() != nil:
			trace.Failf("%s: %s has a gradient already", op, name)
		case !w.IsWhole() && !w.IsQuantized():
			trace.Failf("%s: %s is a view of another tensor; tie weights by sharing one *Tensor", op, name)
		case len(u.weights) == 0:
			u.label += " (" + name + ", ...)"
		}
		u.weights = append(u.weights, w)
	}
	return u
}

// SetReshardAfterForward says whether the gathered weights are freed when [Unit.Run] returns, and gathered
// again for the backward pass. They are unless this says otherwise, which trades memory for traffic.
func (u *Unit) SetReshardAfterForward(on bool) { u.keepGathered = !on }

// SetUnshardInBackward says whether the backward pass gathers the weights again. Unless it is called,
// that depends on whether the pass reads them, as an embedding's does not. With false, reading them is
// an error. True is for a unit whose branches differ, so that only some ranks would read them.
func (u *Unit) SetUnshardInBackward(on bool) {
	if u.regather = graph.RegatherNever; on {
		u.regather = graph.RegatherAlways
	}
}

// KeepPrecision has some of the unit's weights gathered in their own dtype. Within a [tensor.Autocast],
// other weights of two or more dimensions travel in its dtype, to which products round them anyway.
func (u *Unit) KeepPrecision(weights ...*tensor.Tensor) {
	for _, weight := range weights {
		w := operand("KeepPrecision", weight)
		if !slices.Contains(u.weights, w) {
			trace.Failf("KeepPrecision: the tensor is not a weight of %s", u.label)
		}
		u.exact = append(u.exact, w)
	}
}

// Offload keeps the shards in host memory, and with them their gradients and the state of an optimizer
// that has yet to take a step. A GPU then holds only the units in use, and up to 2 GiB of those that come next. On the CPU
// it changes nothing.
func (u *Unit) Offload() {
	for _, w := range u.weights {
		s := *w.Sharding()
		s.Offloaded = true
		w.SetSharding(&s)
	}
}
