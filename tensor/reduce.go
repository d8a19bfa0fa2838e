package tensor

import (
	"math"
	"slices"

	"github.com/gocompile/gocompile/graph"
	"github.com/gocompile/gocompile/trace"
)

// KeepDims, given among a reduction's dimensions, keeps those with size 1 rather than drop them, so
// that the result broadcasts against the operand: x.Sub(x.Mean(-1, KeepDims)).
const KeepDims = math.MinInt

// Sum adds up the given dimensions, or all if none is given, and drops them. Booleans and integers
// are summed as I64.
func (t *Tensor) Sum(dims ...int) *Tensor {
	if total := t.overSelection("Sum", dims, func(r *trace.Recorder, x node, set graph.Axes, _ node) node { return sum(r, x, set) }); total != nil {
		return total
	}
	return t.reduce("Sum", dims, sum)
}

func sum(r *trace.Recorder, x node, set graph.Axes) node {
	if !x.DType.IsFloat() {
		x = r.Cast(x, I64)
	}
	return fold(r, graph.Sum, x, set)
}

// Mean averages over the given dimensions, or all if none is given, and drops them. It takes floats.
func (t *Tensor) Mean(dims ...int) *Tensor {
	floats("Mean", t)
	ofReal := func(r *trace.Recorder, x node, set graph.Axes, count node) node {
		total := sum(r, x, set)
		return r.Apply(graph.Div, total, spread(r, r.Cast(count, x.DType), total))
	}
	if average := t.overSelection("Mean", dims, ofReal); average != nil {
		return average
	}
	return t.reduce("Mean", dims, mean)
}

// Max returns the largest element over the given dimensions, or all if none is given, and drops them.
// Elements that tie share the gradient equally.
func (t *Tensor) Max(dims ...int) *Tensor { return t.extreme("Max", graph.ReduceMax, dims) }

// Min is [Tensor.Max] for the smallest element.
func (t *Tensor) Min(dims ...int) *Tensor { return t.extreme("Min", graph.ReduceMin, dims) }

func (t *Tensor) extreme(name string, op graph.Op, dims []int) *Tensor {
	return t.reduce(name, dims, func(r *trace.Recorder, x node, set graph.Axes) node {
		return fold(r, op, nonEmpty(r, x, set), set)
	})
}

// ArgMax returns the index of the first largest element along dim, and drops that dimension. NaN
// counts as the largest.
func (t *Tensor) ArgMax(dim int) *Tensor { return t.firstExtreme("ArgMax", graph.ReduceMax, dim) }

// ArgMin is [Tensor.ArgMax] for the smallest element. NaN counts as the smallest.
func (t *Tensor) ArgMin(dim int) *Tensor { return t.firstExtreme("ArgMin", graph.ReduceMin, dim) }

func (t *Tensor) firstExtreme(name string, op graph.Op, dim int) *Tensor {
	axis(name, dim, max(t.in(name).Rank(), 1))
	return t.reduce(name, []int{dim}, func(r *trace.Recorder, x node, set graph.Axes) node {
		x = nonEmpty(r, x, set)
		line := graph.Layout{Shape: x.Shape, Strides: make([]int, x.Rank())}
		for d, size := range x.Shape {
			if set.Has(d) && size > 1 {
				line.Strides[d] = 1
			}
		}
		index := r.View(r.Emit(graph.Iota, graph.Type{Shape: []int{count(x, set)}}, graph.Attr{}), line)
		attains := r.Apply(graph.Eq, x, spread(r, fold(r, op, x, set), x))
		attains = r.Apply(graph.Or, attains, not(r, r.Apply(graph.Eq, x, x)))
		return fold(r, graph.ReduceMin, r.Apply(graph.Where, attains, index, r.Const(index.Type, 1<<62)), set)
	})
}

// Softmax returns exp(t), normalised to add up to 1 along dim.
func (t *Tensor) Softmax(dim int) *Tensor { return t.normalise("Softmax", graph.Softmax, dim) }

// LogSoftmax returns the logarithm of [Tensor.Softmax], without overflow.
func (t *Tensor) LogSoftmax(dim int) *Tensor { return t.normalise("LogSoftmax", graph.LogSoftmax, dim) }

func (t *Tensor) normalise(name string, op graph.Op, dim int) *Tensor {
	x := floats(name, t)
	set := axes(name, []int{dim}, x.Rank())
	return along(x, set, func(x *trace.Tensor) *trace.Tensor {
		r := trace.Begin(name, x)
		return r.Result(r.Emit(op, graph.Type{}, graph.Attr{Axes: set}, r.Read(x)))
	})
}

// RMSNorm returns t / sqrt(mean(t²) + eps), with the mean over the last dimension.
func (t *Tensor) RMSNorm(eps float64) *Tensor {
	x := floats("RMSNorm", t)
	set := graph.Axis(axis("RMSNorm", -1, x.Rank()))
	if x.IsPiece() {
		// Pieces are grouped only through operands that have rows, which the one epsilon has not.
		wide := t.To(graph.Wide(x.DType()))
		return wide.Mul(wide.Square().Mean(-1).AddScalar(eps).Rsqrt().Unsqueeze(-1)).To(x.DType())
	}
	r := trace.Begin("RMSNorm", x)
	wide := widened(r, r.Read(x))
	epsilon := r.Scalar(graph.Type{DType: wide.DType}, graph.FloatBits(wide.DType, eps))
	return (*Tensor)(r.Result(narrowed(r, r.Emit(graph.RMSNorm, graph.Type{}, graph.Attr{Axes: set}, wide, epsilon), x.DType())))
}

// reduce applies a formula that folds dims to size 1, and drops them unless told to keep them.
func (t *Tensor) reduce(name string, dims []int, formula func(*trace.Recorder, node, graph.Axes) node) *Tensor {
	x := t.in(name)
	set, keep := reducedAxes(name, dims, x.Rank())
	return along(x, set, func(x *trace.Tensor) *trace.Tensor {
		var kept []int
		for d, size := range x.Shape() {
			if !set.Has(d) {
				kept = append(kept, size)
			} else if keep {
				kept = append(kept, 1)
			}
		}
		r := trace.Begin(name, x)
		return r.ResultAs(narrowed(r, formula(r, widened(r, r.Read(x)), set), x.DType()), kept)
	})
}

// reducedAxes returns what a reduction's dimensions name, and whether they ask to keep those.
func reducedAxes(name string, dims []int, rank int) (set graph.Axes, keep bool) {
	if at := slices.Index(dims, KeepDims); at >= 0 {
		dims, keep = slices.Concat(dims[:at], dims[at+1:]), true
	}
	if len(dims) == 0 {
		return graph.AllAxes(rank), keep
	}
	return axes(name, dims, rank), keep
}

func fold(r *trace.Recorder, op graph.Op, x node, set graph.Axes) node {
	return r.Emit(op, graph.Type{}, graph.Attr{Axes: set}, x)
}

func mean(r *trace.Recorder, x node, set graph.Axes) node {
	sum := fold(r, graph.Sum, x, set)
	return r.Apply(graph.Div, sum, splat(r, sum, float64(count(x, set))))
}

// stretch broadcasts x to a shape.
func stretch(r *trace.Recorder, x node, shape ...int) node {
	return r.View(x, graph.RowMajor(x.Shape).Expand(shape))
}

// spread broadcasts x to like's shape.
func spread(r *trace.Recorder, x, like node) node { return stretch(r, x, like.Shape...) }

// count returns how many elements of x fold into each result.
func count(x node, set graph.Axes) int {
	n := 1
	for d, size := range x.Shape {
		if set.Has(d) {
			n *= size
		}
	}
	return n
}

func nonEmpty(r *trace.Recorder, x node, set graph.Axes) node {
	if count(x, set) == 0 {
		r.Failf("a tensor of shape %v has no element to choose", x.Shape)
	}
	return x
}

// floats, integers and numbers return t as an operand that must have such a dtype.
func floats(op string, t *Tensor) *trace.Tensor {
	if !t.in(op).DType().IsFloat() {
		trace.Failf("%s: needs floats, not %s", op, t.DType())
	}
	if graph.IsFloat8(t.DType()) {
		trace.Failf("%s: "+trace.OnlyStored, op, t.DType())
	}
	return t.in(op)
}

func integers(op string, t *Tensor) *trace.Tensor {
	if !t.in(op).DType().IsInt() {
		trace.Failf("%s: needs integers, not %s", op, t.DType())
	}
	return t.in(op)
}

func numbers(op string, t *Tensor) *trace.Tensor {
	if t.in(op).DType() == Bool {
		trace.Failf("%s: not defined on bool", op)
	}
	return t.in(op)
}
