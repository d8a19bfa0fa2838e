package tensor

import (
	"github.com/gocompile/gocompile/graph"
	"github.com/gocompile/gocompile/trace"
)

// ArgSort returns the indices that put t in ascending order along dim. Equal elements keep their
// order, and NaN comes last.
func (t *Tensor) ArgSort(dim int) *Tensor {
	d := axis("ArgSort", dim, t.in("ArgSort").Rank())
	x := t.Transpose(d, -1).in("ArgSort")
	r := trace.Begin("ArgSort", x)
	shape, last := x.Shape(), x.Rank()-1
	order := r.Apply(graph.ArgSort, r.ReadReshaped(x, graph.Len(shape[:last]), shape[last]))
	return (*Tensor)(r.ResultAs(order, shape)).Transpose(d, -1)
}

// TopK returns the k largest elements along dim, largest first, and their indices. Of equal elements
// the first is taken, and NaN counts as the largest.
func (t *Tensor) TopK(k, dim int) (values, indices *Tensor) {
	x := t.in("TopK")
	d := axis("TopK", dim, x.Rank())
	size := x.Dim(d)
	if k < 0 || k > size {
		trace.Failf("TopK: %d of %d elements", k, size)
	}
	if k == 1 {
		indices = t.ArgMax(d).Unsqueeze(d)
	} else {
		// Sorting the reversed elements and reading that backwards puts the first of equals first.
		indices = Scalar(size - 1).Sub(t.Detach().Flip(d).ArgSort(d).Narrow(d, size-k, k).Flip(d))
	}
	at := indices.in("TopK")
	r := trace.Begin("TopK", x, at)
	return gather(r, x, d, r.Read(at)), indices
}
