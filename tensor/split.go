package tensor

import (
	"fmt"
	"slices"

	"github.com/gocompile/gocompile/graph"
	"github.com/gocompile/gocompile/trace"
)

// Chunk returns views of up to n equal parts along dim. The last may be smaller.
func (t *Tensor) Chunk(n, dim int) []*Tensor {
	x := t.in("Chunk")
	size := x.Dim(axis("Chunk", dim, x.Rank()))
	if n < 1 {
		trace.Failf("Chunk: %d parts", n)
	}
	if size == 0 {
		return slices.Repeat([]*Tensor{t}, n)
	}
	var parts []*Tensor
	for start, each := 0, (size-1)/n+1; start < size; start += each {
		parts = append(parts, t.Narrow(dim, start, min(each, size-start)))
	}
	return parts
}

// SplitEvery returns views of consecutive parts of the given size along dim. The last may be smaller.
func (t *Tensor) SplitEvery(size, dim int) []*Tensor {
	length := t.Dim(axis("SplitEvery", dim, t.in("SplitEvery").Rank()))
	if size < 0 || size == 0 && length > 0 {
		trace.Failf("SplitEvery: parts of size %d", size)
	}
	parts := []*Tensor{t.Narrow(dim, 0, min(size, length))}
	for start := size; start < length; start += size {
		parts = append(parts, t.Narrow(dim, start, min(size, length-start)))
	}
	return parts
}

// SplitInto returns views of consecutive parts along dim, whose sizes must add up to its own. They are
// plain views: for sizes that change from call to call, see [Tensor.Split].
func (t *Tensor) SplitInto(sizes []int, dim int) []*Tensor {
	length := t.Dim(axis("SplitInto", dim, t.in("SplitInto").Rank()))
	parts, start := make([]*Tensor, 0, len(sizes)), 0
	for _, size := range sizes {
		if size < 0 || size > length-start {
			break
		}
		parts, start = append(parts, t.Narrow(dim, start, size)), start+size
	}
	if len(parts) < len(sizes) || start != length {
		trace.Failf("SplitInto: the sizes %v are negative or do not add up to %d", sizes, length)
	}
	return parts
}

// Unbind returns a view of each index along dim, without that dimension.
func (t *Tensor) Unbind(dim int) []*Tensor {
	x := t.in("Unbind")
	parts := make([]*Tensor, x.Dim(axis("Unbind", dim, x.Rank())))
	for i := range parts {
		parts[i] = t.Select(dim, i)
	}
	return parts
}

// Split returns views of consecutive groups of t's rows, with the given sizes. These may add up to
// fewer rows than t has.
//
// Operations that treat rows apart turn a piece into another: elementwise ones, in place too, products
// by a matrix from either side, [Einsum], indexing by a piece, and views, reductions and concatenations in
// other dimensions. [Cat] of all the pieces along dimension 0 gives as many rows as t has, with zeros past
// the last group. In a compiled function, a loop that does this, or that gives each piece to
// [Tensor.IndexAdd], becomes grouped matrix products, and new sizes need no new plan.
func (t *Tensor) Split(sizes []int) []*Tensor {
	x := splittable("Split", t, len(sizes))
	left := x.Dim(0)
	for _, size := range sizes {
		if size < 0 || size > left {
			trace.Failf("Split: the sizes %v are negative or add up to more than the %d rows", sizes, x.Dim(0))
		}
		left -= size
	}
	return wrapped(x.Split(slices.Clone(sizes), nil))
}

// SplitBy is [Tensor.Split] with the sizes in an integer vector. They stay on the device, so in a
// compiled function it is no break, until something needs the number of rows in a piece.
func (t *Tensor) SplitBy(counts *Tensor) []*Tensor {
	sizes := integers("SplitBy", counts)
	if sizes.Rank() != 1 {
		trace.Failf("SplitBy: the counts have the shape %v, and must be a vector", sizes.Shape())
	}
	x := splittable("SplitBy", t, sizes.Dim(0))
	rows := x.Dim(0)

	r := trace.Begin("SplitBy", sizes)
	n, one := r.Cast(r.Read(sizes), I64), graph.Type{DType: I64}
	whole := func(op graph.Op) node { return r.Reshape(r.Emit(op, graph.Type{}, graph.Attr{Axes: graph.Axis(0)}, n)) }
	least, most := whole(graph.ReduceMin), r.Apply(graph.Max, whole(graph.Sum), whole(graph.ReduceMax)) // the sum may wrap
	r.Emit(graph.Check, graph.Type{}, graph.Attr{Text: negativeCount}, r.Apply(graph.Le, r.Const(one, 0), least), least)
	r.Emit(graph.Check, graph.Type{}, graph.Attr{Text: tooManyRows}, r.Apply(graph.Le, most, r.Scalar(one, graph.Bits(rows))), most)
	return wrapped(x.Split(nil, r.Result(n)))
}

var (
	negativeCount = fmt.Sprintf("SplitBy: a count is %s", graph.Culprit)
	tooManyRows   = fmt.Sprintf("SplitBy: the counts add up to %s, more than the tensor's rows", graph.Culprit)
)

func splittable(op string, t *Tensor, groups int) *trace.Tensor {
	x := t.in(op)
	if x.Rank() == 0 || groups == 0 {
		trace.Failf("%s: cannot cut a tensor of shape %v into %d groups", op, x.Shape(), groups)
	}
	return x
}

// Cat joins tensors along dim. Their other dimensions must agree, but as in PyTorch, an empty vector
// fits anywhere.
func Cat(dim int, tensors ...*Tensor) *Tensor { return cat("Cat", dim, tensors) }

// Stack joins tensors of one shape along a new dimension dim.
func Stack(dim int, tensors ...*Tensor) *Tensor {
	parts := make([]*Tensor, len(tensors))
	for i, t := range tensors {
		parts[i] = t.Unsqueeze(axis("Stack", dim, t.in("Stack").Rank()+1))
	}
	return cat("Stack", dim, parts)
}

func cat(op string, dim int, tensors []*Tensor) *Tensor {
	if len(tensors) == 0 {
		trace.Failf("%s: no tensors", op)
	}
	parts, dtype := make([]*trace.Tensor, len(tensors)), Bool
	for _, t := range tensors {
		dtype = graph.Promote(dtype, t.in(op).DType())
	}
	for i, t := range tensors {
		parts[i] = t.To(dtype).in(op)
	}
	if slices.ContainsFunc(parts, func(x *trace.Tensor) bool { return x.Rank() > 1 }) {
		parts = slices.DeleteFunc(parts, isEmptyVector)
	} else if !slices.ContainsFunc(parts, func(x *trace.Tensor) bool { return !isEmptyVector(x) }) {
		dim = 0
	}
	rank := parts[0].Rank()
	d := axis(op, dim, rank)

	concatenate := func(parts []*trace.Tensor) *trace.Tensor {
		checkFit(op, parts, d, 0)
		r := trace.Begin(op, parts...)
		args := make([]node, len(parts))
		for i, part := range parts {
			args[i] = r.Read(part)
		}
		return r.Result(r.Emit(graph.Concat, graph.Type{}, graph.Attr{Index: d}, args...))
	}
	if d == 1 && !slices.ContainsFunc(parts, func(x *trace.Tensor) bool { return !x.IsTransposedPiece() }) {
		for i, part := range parts {
			parts[i] = part.TransposePiece()
		}
		return cat(op, 0, wrapped(parts)).T()
	}
	if checkFit(op, parts, d, 1); d == 0 {
		if joined, ok := trace.Join(parts); ok {
			return (*Tensor)(joined)
		}
	} else if !slices.ContainsFunc(parts, func(x *trace.Tensor) bool { return !x.IsPiece() }) {
		return byRows(rank, parts, concatenate)
	}
	return (*Tensor)(concatenate(parts))
}

func isEmptyVector(x *trace.Tensor) bool { return x.Rank() == 1 && !x.IsPiece() && x.Dim(0) == 0 }

// checkFit panics unless the parts agree in all dimensions from one on, but for d.
func checkFit(op string, parts []*trace.Tensor, d, from int) {
	for _, x := range parts[1:] {
		fits := x.Rank() == parts[0].Rank()
		for i := from; fits && i < x.Rank(); i++ {
			fits = i == d || x.Dim(i) == parts[0].Dim(i)
		}
		if !fits {
			trace.Failf("%s: shapes %v and %v differ in more than dimension %d", op, parts[0].Shape(), x.Shape(), d)
		}
	}
}
