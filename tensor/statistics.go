package tensor

import (
	"math"

	"github.com/gocompile/gocompile/graph"
	"github.com/gocompile/gocompile/trace"
)

// This file holds the reductions that are built from others. They take dimensions as [Tensor.Sum] does.

// Var returns the sum of the squared deviations from the mean, over the number of elements less the
// correction: 1 for a sample's variance, which is PyTorch's default, and 0 for a population's.
func (t *Tensor) Var(correction float64, dims ...int) *Tensor {
	floats("Var", t)
	return t.reduce("Var", dims, func(r *trace.Recorder, x node, set graph.Axes) node {
		return variance(r, x, set, correction)
	})
}

// Std returns the square root of [Tensor.Var]. Where it is zero, so is its gradient.
func (t *Tensor) Std(correction float64, dims ...int) *Tensor {
	floats("Std", t)
	return t.reduce("Std", dims, func(r *trace.Recorder, x node, set graph.Axes) node {
		return r.Apply(graph.Sqrt, flatAtZero(r, variance(r, x, set, correction)))
	})
}

func variance(r *trace.Recorder, x node, set graph.Axes, correction float64) node {
	deviation := r.Apply(graph.Sub, x, spread(r, mean(r, x, set), x))
	sum := fold(r, graph.Sum, r.Apply(graph.Mul, deviation, deviation), set)
	return r.Apply(graph.Div, sum, splat(r, sum, max(0, float64(count(x, set))-correction)))
}

// flatAtZero returns x, whose zeros take no gradient. A root's slope there is infinite.
func flatAtZero(r *trace.Recorder, x node) node {
	return r.Apply(graph.Where, isZero(r, x), r.Const(x.Type, 0), x)
}

// Norm returns the vector norm sum(|t|^p)^(1/p). A p of 0 counts the elements that are not zero, and
// an infinite one gives the largest or the smallest magnitude. A norm of zero has a gradient of zero.
func (t *Tensor) Norm(p float64, dims ...int) *Tensor {
	floats("Norm", t)
	return t.reduce("Norm", dims, func(r *trace.Recorder, x node, set graph.Axes) node {
		if p < 0 || math.IsInf(p, 1) {
			nonEmpty(r, x, set)
		}
		switch p {
		case 0:
			return fold(r, graph.Sum, stepwise(r, r.Cast(r.Cast(x, Bool), x.DType), x), set)
		case 1:
			return fold(r, graph.Sum, r.Apply(graph.Abs, x), set)
		case 2:
			return r.Apply(graph.Sqrt, flatAtZero(r, fold(r, graph.Sum, r.Apply(graph.Mul, x, x), set)))
		case math.Inf(1):
			return fold(r, graph.ReduceMax, r.Apply(graph.Abs, x), set)
		case math.Inf(-1):
			return fold(r, graph.ReduceMin, r.Apply(graph.Abs, x), set)
		}
		sum := fold(r, graph.Sum, r.Apply(graph.Pow, flatAtZero(r, r.Apply(graph.Abs, x)), splat(r, x, p)), set)
		return r.Apply(graph.Pow, flatAtZero(r, sum), splat(r, sum, 1/p))
	})
}

// LogSumExp returns log(sum(exp(t))) without overflow, as floats.
func (t *Tensor) LogSumExp(dims ...int) *Tensor {
	return t.reduce("LogSumExp", dims, func(r *trace.Recorder, x node, set graph.Axes) node {
		x = r.Cast(x, floating(x.DType))
		shift := fold(r, graph.ReduceMax, r.Apply(graph.Detach, x), set)
		shift = r.Apply(graph.Where, isFinite(r, shift), shift, r.Const(shift.Type, 0))
		sum := fold(r, graph.Sum, r.Apply(graph.Exp, r.Apply(graph.Sub, x, spread(r, shift, x))), set)
		return r.Apply(graph.Add, r.Apply(graph.Log, sum), shift)
	})
}

// All returns whether no element is false or zero.
func (t *Tensor) All(dims ...int) *Tensor { return t.quantify("All", graph.ReduceMin, dims) }

// Any returns whether some element is neither false nor zero.
func (t *Tensor) Any(dims ...int) *Tensor { return t.quantify("Any", graph.ReduceMax, dims) }

func (t *Tensor) quantify(name string, op graph.Op, dims []int) *Tensor {
	return t.reduce(name, dims, func(r *trace.Recorder, x node, set graph.Axes) node {
		return fold(r, op, r.Cast(x, Bool), set)
	})
}
