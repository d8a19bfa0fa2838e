package codegen

import (
	"math"

	"github.com/gocompile/gocompile/graph"
)

var unaryOps = map[graph.Op]func(x Value) Value{
	graph.Neg:   Value.Neg,
	graph.Abs:   Value.Abs,
	graph.Floor: Value.Floor,
	graph.Round: Value.Round,
	graph.Sqrt:  Value.Sqrt,
}

var binaryOps = map[graph.Op]func(x, y Value) Value{
	graph.Add: Value.Add,
	graph.Sub: Value.Sub,
	graph.Mul: Value.Mul,
	graph.Div: divide,
	graph.Max: maximum,
	graph.Min: minimum,
	graph.Eq:  Value.Eq,
	graph.Lt:  Value.Lt,
	graph.Le:  Value.Le,
	graph.And: Value.And,
	graph.Or:  Value.Or,
	graph.Xor: Value.Xor,
	graph.Shr: shiftRight,
}

// Apply emits an elementwise operation with the meaning that package graph gives it. Every lane gets
// the bits that a scalar would, and no input makes it trap.
func Apply(op graph.Op, result Elem, args ...Value) Value {
	switch {
	case op == graph.Cast:
		return cast(args[0], result)
	case op == graph.Where:
		return args[0].Select(args[1], args[2])
	case args[0].Elem.IsNarrow():
		panic("codegen: " + op.String() + " on narrow floats, which must be cast to f32 first")
	case functionsOfOne[op] != nil:
		return functionsOfOne[op](args[0])
	case functionsOfTwo[op] != nil:
		return functionsOfTwo[op](args[0], args[1])
	case len(args) == 1:
		return unaryOps[op](args[0])
	}
	return binaryOps[op](args[0], args[1])
}

// cast is Convert, except that a float saturates to an integer and NaN gives 0.
func cast(x Value, to Elem) Value {
	if x.Elem.IsNarrow() && x.Elem != to {
		x = x.Convert(F32)
	}
	if !x.Elem.IsFloat() || to.IsFloat() || to.IsNarrow() || to == Bool {
		return x.Convert(to)
	}
	bits := 8*to.Size() - 1
	limit := x.Const(math.Ldexp(1, bits))
	inRange := x.Lt(limit).Select(limit.Const(-math.Ldexp(1, bits)).Max(x), x.Const(0))
	return x.Ge(limit).Select(x.f.FromBits(to.Scalar(), 1<<bits-1), inRange.Convert(to))
}

// divide is Div, except that the two integer divisions that would trap give x·y: 0 for a divisor of
// 0, and the wrapped negation for -1.
func divide(x, y Value) Value {
	if n, ok := y.Known(); x.Elem.IsFloat() || ok && n != 0 && n != -1 {
		return x.Div(y)
	}
	traps := y.Eq(y.Const(0)).Or(y.Eq(y.Const(-1)))
	return traps.Select(x.Mul(y), x.Div(traps.Select(y.Const(1), y)))
}

func maximum(x, y Value) Value { return keepNaN(x, x.Max(y)) }
func minimum(x, y Value) Value { return keepNaN(x, x.Min(y)) }

// keepNaN returns x where it is a NaN, and result elsewhere.
func keepNaN(x, result Value) Value {
	if !x.Elem.IsFloat() {
		return result
	}
	return x.IsNaN().Select(x, result)
}

func shiftRight(x, bits Value) Value {
	return x.Shr(bits.And(bits.integer(int64(8*x.Elem.Size() - 1))))
}
