package tensor

import (
	"math"

	"github.com/gocompile/gocompile/graph"
	"github.com/gocompile/gocompile/trace"
)

// This file holds the operations that round, and the divisions that do. They keep the dtype.

// Floor rounds down to whole numbers.
func (t *Tensor) Floor() *Tensor { return rounding("Floor", floor).of(t) }

// Ceil rounds up to whole numbers.
func (t *Tensor) Ceil() *Tensor { return rounding("Ceil", ceil).of(t) }

// Trunc rounds towards zero to whole numbers.
func (t *Tensor) Trunc() *Tensor {
	return rounding("Trunc", func(r *trace.Recorder, x node) node {
		return r.Apply(graph.Where, isNegative(r, x), ceil(r, x), floor(r, x))
	}).of(t)
}

// Round rounds to the nearest whole numbers, and ties to the even one.
func (t *Tensor) Round() *Tensor {
	return rounding("Round", func(r *trace.Recorder, x node) node { return r.Apply(graph.Round, x) }).of(t)
}

// RoundTo rounds floats to a number of decimal places, which is negative for tens, hundreds and so on.
func (t *Tensor) RoundTo(decimals int) *Tensor {
	floats("RoundTo", t)
	there, back := graph.Mul, graph.Div
	if decimals < 0 {
		there, back = back, there
	}
	return rounding("RoundTo", func(r *trace.Recorder, x node) node {
		power := splat(r, x, math.Pow10(max(decimals, -decimals)))
		return r.Apply(back, r.Apply(graph.Round, r.Apply(there, x, power)), power)
	}).of(t)
}

// rounding applies round to floats, and leaves integers as they are.
func rounding(name string, round func(*trace.Recorder, node) node) *pointwise {
	return computed(name, numeric, func(r *trace.Recorder, x, _, _ node) node {
		if x.DType.IsInt() {
			return x
		}
		return round(r, x)
	})
}

func floor(r *trace.Recorder, x node) node { return r.Apply(graph.Floor, x) }
func ceil(r *trace.Recorder, x node) node  { return r.Apply(graph.Neg, floor(r, r.Apply(graph.Neg, x))) }

// Sign returns -1, 0 or 1, as t is negative, zero or positive. NaN gives 0.
func (t *Tensor) Sign() *Tensor {
	return computed("Sign", anyType, func(r *trace.Recorder, x, _, _ node) node {
		if x.DType == Bool {
			return x
		}
		positive := r.Cast(r.Apply(graph.Lt, r.Const(x.Type, 0), x), x.DType)
		return stepwise(r, r.Apply(graph.Where, isNegative(r, x), r.Const(x.Type, -1), positive), x)
	}).of(t)
}

// stepwise returns y as a step function of the operands, whose gradients are zero however y was computed.
func stepwise(r *trace.Recorder, y node, operands ...node) node {
	if !y.DType.IsFloat() {
		return y
	}
	sum := operands[0]
	for _, x := range operands[1:] {
		sum = r.Apply(graph.Add, sum, x)
	}
	return r.Apply(graph.Attach, y, floor(r, sum))
}

// FloorDiv returns t / other, rounded down. It goes by the exact remainder, so 1 by 0.1 is 9. Dividing
// integers by zero is an error.
func (t *Tensor) FloorDiv(other *Tensor) *Tensor {
	return division("FloorDiv", t, other, func(r *trace.Recorder, x, y, _ node) node {
		q, rest := r.Apply(graph.Div, x, y), fmod(r, x, y)
		if x.DType.IsFloat() {
			q = r.Apply(graph.Where, isZero(r, y), q, r.Apply(graph.Round, r.Apply(graph.Div, r.Apply(graph.Sub, x, rest), y)))
		}
		return stepwise(r, r.Apply(graph.Sub, q, r.Cast(opposes(r, rest, y), x.DType)), x, y)
	})
}

// TruncDiv returns t / other, rounded towards zero. Dividing integers by zero is an error.
func (t *Tensor) TruncDiv(other *Tensor) *Tensor {
	return division("TruncDiv", t, other, func(r *trace.Recorder, x, y, _ node) node {
		q := r.Apply(graph.Div, x, y)
		if x.DType.IsInt() {
			return q
		}
		if other.Rank() > 0 {
			// As in PyTorch, a quotient of halves is rounded first, unless the divisor is a single number.
			q = widened(r, r.Cast(q, promote([]*trace.Tensor{t.in("TruncDiv"), other.in("TruncDiv")})))
		}
		return stepwise(r, r.Apply(graph.Where, isNegative(r, q), ceil(r, q), floor(r, q)), x, y)
	})
}

// Remainder returns what [Tensor.FloorDiv] leaves over, which has the sign of other.
func (t *Tensor) Remainder(other *Tensor) *Tensor {
	t, other = promoted("Remainder", t, other)
	return division("Remainder", t, other, func(r *trace.Recorder, x, y, _ node) node {
		rest := fmod(r, x, y)
		return r.Apply(graph.Where, opposes(r, rest, y), r.Apply(graph.Add, rest, y), rest)
	})
}

// Fmod returns what [Tensor.TruncDiv] leaves over, which has the sign of t.
func (t *Tensor) Fmod(other *Tensor) *Tensor {
	t, other = promoted("Fmod", t, other)
	return division("Fmod", t, other, func(r *trace.Recorder, x, y, _ node) node { return fmod(r, x, y) })
}

// promoted converts two operands to their common dtype. Unlike other arithmetic on halves, a remainder
// rounds a single number first.
func promoted(op string, x, y *Tensor) (_, _ *Tensor) {
	dtype := promote([]*trace.Tensor{x.in(op), y.in(op)})
	return x.To(dtype), y.To(dtype)
}

// division applies a formula that divides, after a check of any integer divisors.
func division(name string, t, other *Tensor, divide formula) *Tensor {
	safe := false // the divisor is known not to be zero
	if x, y := t.in(name), other.in(name); !x.DType().IsFloat() && !y.DType().IsFloat() {
		if safe = x.IsPiece() && y.Rank() == 0 && !y.IsPending() && !y.IsShapeOnly() && other.Item() != 0; !safe {
			// The check must see a piece's real rows alone.
			x.Layout()
			y.Layout()
		}
	}
	return computed(name, numeric, func(r *trace.Recorder, x, y, _ node) node {
		if y.DType.IsInt() && !safe {
			nonzero := r.Reshape(fold(r, graph.ReduceMin, r.Cast(y, Bool), graph.AllAxes(y.Rank())))
			r.Emit(graph.Check, graph.Type{}, graph.Attr{Text: name + ": integer division by zero"}, nonzero, r.Const(graph.Type{DType: I64}, 0))
		}
		return divide(r, x, y, nil)
	}).of(t, other)
}

func fmod(r *trace.Recorder, x, y node) node {
	if x.DType.IsFloat() {
		return r.Apply(graph.Fmod, x, y)
	}
	return r.Apply(graph.Sub, x, r.Apply(graph.Mul, r.Apply(graph.Div, x, y), y))
}

// opposes returns where a remainder is not zero, and its sign is not the divisor's.
func opposes(r *trace.Recorder, rest, divisor node) node {
	return r.Apply(graph.And, r.Cast(rest, Bool), r.Apply(graph.Xor, isNegative(r, rest), isNegative(r, divisor)))
}
