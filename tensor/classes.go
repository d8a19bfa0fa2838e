package tensor

import (
	"cmp"
	"slices"

	"github.com/gocompile/gocompile/graph"
	"github.com/gocompile/gocompile/trace"
)

// This file holds the operations on integers that name classes. One out of range is an error.

// Bincount returns how often each of the integers 0 to n-1 occurs in t, as I64. Any other is an error.
func (t *Tensor) Bincount(n int) *Tensor { return t.counts("Bincount", n) }

func (t *Tensor) counts(op string, n int) *Tensor {
	x, shape := integers(op, t), trace.CheckShape(op, I64, []int{n})
	r := trace.Begin(op, x)
	return (*Tensor)(r.ResultAs(occurrences(r, checked(r, op, x, n), n), shape))
}

// occurrences returns a column with how often a vector names each of n classes.
func occurrences(r *trace.Recorder, index node, n int) node {
	ones := r.Const(graph.Type{DType: I64, Shape: []int{index.Len(), 1}}, 1)
	return r.Apply(graph.ScatterAdd, r.Const(graph.Type{DType: I64, Shape: []int{n, 1}}, 0), index, ones)
}

// BincountWeighted is [Tensor.Bincount], but adds up the weights, which have t's shape. The sums are
// F32 if those are, and otherwise F64.
func (t *Tensor) BincountWeighted(weights *Tensor, n int) *Tensor {
	const op = "BincountWeighted"
	x, w, bins := integers(op, t), weights.in(op), graph.Type{DType: F64, Shape: trace.CheckShape(op, F64, []int{n, 1})}
	if !slices.Equal(x.Shape(), w.Shape()) {
		trace.Failf("%s: weights of shape %v for a tensor of %v", op, w.Shape(), x.Shape())
	}
	if w.DType() == F32 {
		bins.DType = F32
	}
	r := trace.Begin(op, x, w)
	sums := r.Apply(graph.ScatterAdd, r.Const(bins, 0), checked(r, op, x, n), r.Cast(r.ReadReshaped(w, t.Len(), 1), bins.DType))
	return (*Tensor)(r.ResultAs(sums, bins.Shape[:1]))
}

// OneHot returns I64s with a new last dimension of n classes: 1 at the one that t names, and else 0.
func (t *Tensor) OneHot(n int) *Tensor {
	x := integers("OneHot", t)
	positive("OneHot", n)
	shape := trace.CheckShape("OneHot", I64, append(t.Shape(), n))
	r := trace.Begin("OneHot", x)
	named := stretch(r, r.Reshape(r.Cast(checked(r, "OneHot", x, n), I64), t.Len(), 1), t.Len(), n)
	classes := spread(r, r.Emit(graph.Iota, graph.Type{Shape: []int{n}}, graph.Attr{}), named)
	return (*Tensor)(r.ResultAs(r.Cast(r.Apply(graph.Eq, named, classes), I64), shape))
}

// EmbeddingOptions changes how [Embedding] learns. The zero value is PyTorch's default.
type EmbeddingOptions struct {
	// Padding names a row that gets no gradient. A negative one counts from the end.
	Padding *int
	// ScaleByFrequency divides each row's gradient by how often the ids name it.
	ScaleByFrequency bool
	// With a MaxNorm, the named rows whose norm is larger are first scaled down to it, in place.
	// NormOrder is the p of [Tensor.Norm], and 0 means 2.
	MaxNorm, NormOrder float64
}

// Embedding returns the rows of weight [V, D] that the integer ids [...] name, as [..., D].
func Embedding(weight, ids *Tensor, o EmbeddingOptions) *Tensor {
	const op = "Embedding"
	table, at := weight.in(op), integers(op, ids)
	if table.Rank() != 2 {
		trace.Failf("%s: the weight has the shape %v, where [V D] is needed", op, table.Shape())
	}
	size, shape := table.Dim(0), trace.CheckShape(op, table.DType(), append(ids.Shape(), table.Dim(1)))
	if o.Padding != nil && (*o.Padding < -size || *o.Padding >= size) {
		trace.Failf("%s: the padding row %d is out of range for size %d", op, *o.Padding, size)
	}
	if o.MaxNorm != 0 {
		o.limitNorms(weight, ids)
	}
	r := trace.Begin(op, table, at)
	index := checked(r, op, at, size)
	rows := r.Apply(graph.Gather, r.Read(table), index)
	if o.ScaleByFrequency && rows.DType.IsFloat() {
		wide := widened(r, rows)
		counts := r.Apply(graph.Gather, occurrences(r, index, size), index)
		rows = r.Cast(r.Apply(graph.Attach, wide, r.Apply(graph.Div, wide, spread(r, r.Cast(counts, wide.DType), wide))), rows.DType)
	}
	if o.Padding != nil {
		column := r.Reshape(index, index.Len(), 1)
		isPadding := r.Apply(graph.Eq, column, splat(r, column, float64((*o.Padding+size)%size)))
		rows = r.Apply(graph.Where, spread(r, isPadding, rows), r.Apply(graph.Detach, rows), rows)
	}
	return (*Tensor)(r.ResultAs(rows, shape))
}

func (o EmbeddingOptions) limitNorms(weight, ids *Tensor) {
	floats("Embedding", weight)
	NoGrad(func() {
		named := ids.counts("Embedding", weight.Dim(0)).To(Bool).Unsqueeze(1)
		norms := weight.Norm(cmp.Or(o.NormOrder, 2), 1, KeepDims)
		factors := norms.AddScalar(1e-7).Reciprocal().Scale(o.MaxNorm)
		weight.MulInPlace(Where(named.And(norms.Gt(ScalarFor(norms, o.MaxNorm))), factors, Scalar(1)))
	})
}
