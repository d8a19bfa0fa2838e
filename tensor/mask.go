package tensor

import (
	"github.com/gocompile/gocompile/graph"
	"github.com/gocompile/gocompile/trace"
)

// Mask says which keys each query of [Attention] sees. It is given I64 indices of the shapes
// [B 1 1 1], [1 H 1 1], [1 1 Sq 1] and [1 1 1 Sk], and returns booleans that broadcast to [B H Sq Sk].
// Its elementwise operations become part of the attention kernel.
type Mask func(batch, head, query, key *Tensor) *Tensor

// Causal is the [Mask] that lets a query see the keys up to its own position.
func Causal(_, _, query, key *Tensor) *Tensor { return key.Le(query) }

// Chunked returns a mask that is causal within consecutive chunks of the given size.
func Chunked(size int) Mask {
	positive("Chunked", size)
	chunk := computed("Chunked", numeric, func(r *trace.Recorder, x, _, _ node) node {
		return r.Apply(graph.Div, x, r.Scalar(x.Type, graph.Bits(size)))
	})
	return func(_, _, query, key *Tensor) *Tensor { return key.Le(query).And(chunk.of(query).Eq(chunk.of(key))) }
}

// SlidingWindow returns a mask that lets a query see the last size keys, up to its own position.
func SlidingWindow(size int) Mask {
	positive("SlidingWindow", size)
	return func(_, _, query, key *Tensor) *Tensor { return key.Le(query).And(query.Sub(key).Lt(Scalar(size))) }
}

// Documents returns a mask that is causal within packed documents. The ids [B, S] say which document
// each position belongs to.
func Documents(ids *Tensor) Mask {
	if ids.in("Documents").Rank() != 2 {
		trace.Failf("Documents: the ids have the shape %v, where [B S] is needed", ids.Shape())
	}
	return func(_, _, query, key *Tensor) *Tensor {
		heads := ids.Unsqueeze(1)
		return key.Le(query).And(heads.Unsqueeze(3).Eq(heads.Unsqueeze(2)))
	}
}

func positive(op string, size int) {
	if size < 1 {
		trace.Failf("%s: a size of %d", op, size)
	}
}
