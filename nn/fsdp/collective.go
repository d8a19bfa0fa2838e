package fsdp

import (
	"github.com/gocompile/gocompile/graph"
	"github.com/gocompile/gocompile/tensor"
	"github.com/gocompile/gocompile/trace"
)

// This file holds the collectives on one tensor, which must have the same dtype and shape on all ranks.

// AllGather joins the ranks' tensors along dimension 0, in the order of the ranks.
func AllGather(t *tensor.Tensor) *tensor.Tensor {
	return collective("AllGather", graph.AllGather, graph.Attr{Index: Size()}, t)
}

// ReduceScatter sums the ranks' tensors, and gives each rank an equal share of the rows.
func ReduceScatter(t *tensor.Tensor) *tensor.Tensor {
	return collective("ReduceScatter", graph.ReduceScatter, graph.Attr{Index: Size()}, t)
}

// AllReduce returns the sum of the ranks' tensors, with the same bits on all.
func AllReduce(t *tensor.Tensor) *tensor.Tensor {
	return collective("AllReduce", graph.AllReduce, graph.Attr{}, t)
}

// AllMax returns the maximum of the ranks' tensors, element by element. No gradient flows through it.
func AllMax(t *tensor.Tensor) *tensor.Tensor {
	return collective("AllMax", graph.AllMax, graph.Attr{}, t)
}

// Broadcast returns the root's tensor on every rank.
func Broadcast(t *tensor.Tensor, root int) *tensor.Tensor {
	if root < 0 || root >= Size() {
		trace.Failf("Broadcast: there is no rank %d among %d", root, Size())
	}
	return collective("Broadcast", graph.Broadcast, broadcastFrom(root, ""), t)
}

func broadcastFrom(root int, label string) graph.Attr {
	if root == Rank() {
		return graph.Attr{Index: root, Text: label, Flags: graph.OnRoot}
	}
	return graph.Attr{Index: root, Text: label}
}

// Whole returns all of a sharded weight, or of its gradient, through which no gradient flows. It is a collective.
// Any other tensor is returned as it is, even one that was computed from a shard: gather first, and then compute.
func Whole(weight *tensor.Tensor) *tensor.Tensor {
	return (*tensor.Tensor)(operand("Whole", weight).Whole())
}

// Vote makes a check that has failed on one rank fail on all, before any changes a tensor from outside
// the compiled call. The optimizers of package optim begin their steps with it, and so should others.
func Vote() {
	world()
	trace.Vote()
}

func collective(name string, op graph.Op, attr graph.Attr, t *tensor.Tensor) *tensor.Tensor {
	world()
	return (*tensor.Tensor)(trace.Collective(name, op, attr, operand(name, t))[0])
}

func operand(op string, t *tensor.Tensor) *trace.Tensor {
	if t == nil || (*trace.Tensor)(t).IsZero() {
		trace.Failf("%s: the tensor is nil", op)
	}
	return (*trace.Tensor)(t)
}
