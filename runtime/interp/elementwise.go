package interp

import (
	"math"

	"github.com/gocompile/gocompile/graph"
)

// Go's own min, max, comparisons and integer division treat NaN and overflow as the IR does.
var (
	unaryFloat = map[graph.Op]func(x float64) float64{
		graph.Neg:     func(x float64) float64 { return -x },
		graph.Abs:     math.Abs,
		graph.Floor:   math.Floor,
		graph.Round:   math.RoundToEven,
		graph.Erf:     math.Erf,
		graph.Expm1:   math.Expm1,
		graph.Sqrt:    math.Sqrt,
		graph.Exp:     math.Exp,
		graph.Log:     math.Log,
		graph.Log1p:   math.Log1p,
		graph.Sin:     math.Sin,
		graph.Cos:     math.Cos,
		graph.Tanh:    math.Tanh,
		graph.Sigmoid: func(x float64) float64 { return 1 / (1 + math.Exp(-x)) },
		graph.Rsqrt:   func(x float64) float64 { return 1 / math.Sqrt(x) },
		graph.SiLU:    func(x float64) float64 { return x / (1 + math.Exp(-x)) },
	}
	unaryInt = map[graph.Op]func(x int64) int64{
		graph.Neg: func(x int64) int64 { return -x },
		graph.Abs: func(x int64) int64 { return max(x, -x) },
	}
)

// elementwise applies an operation whose one or two operands have the same type.
func elementwise(n *graph.Node, args []value) value {
	from, to := args[0].dtype, n.DType
	x, y := args[0].elements(), []graph.Bits(nil)
	if len(args) == 2 {
		y = args[1].elements()
	}
	switch {
	case len(args) == 1 && from.IsFloat():
		f := unaryFloat[n.Op]
		return tabulate(n.Type, func(i int) graph.Bits { return graph.FloatBits(to, f(x[i].Float(from))) })
	case len(args) == 1:
		f := unaryInt[n.Op]
		return tabulate(n.Type, func(i int) graph.Bits { return graph.IntBits(to, f(x[i].Int(from))) })
	case from.IsFloat():
		f := binaryFloat(n.Op)
		return tabulate(n.Type, func(i int) graph.Bits { return graph.FloatBits(to, f(x[i].Float(from), y[i].Float(from))) })
	}
	f := binaryInt(n.Op, from)
	return tabulate(n.Type, func(i int) graph.Bits { return graph.IntBits(to, f(x[i].Int(from), y[i].Int(from))) })
}

func binaryFloat(op graph.Op) func(x, y float64) float64 {
	switch op {
	case graph.Div:
		return func(x, y float64) float64 { return x / y }
	case graph.Pow:
		return math.Pow
	case graph.Fmod:
		return math.Mod
	}
	return binaryNumber[float64](op)
}

func binaryInt(op graph.Op, d graph.DType) func(x, y int64) int64 {
	switch op {
	case graph.Div:
		return func(x, y int64) int64 {
			if y == 0 {
				return 0
			}
			return x / y
		}
	case graph.And:
		return func(x, y int64) int64 { return x & y }
	case graph.Or:
		return func(x, y int64) int64 { return x | y }
	case graph.Xor:
		return func(x, y int64) int64 { return x ^ y }
	case graph.Shr:
		if d == graph.I32 {
			return func(x, y int64) int64 { return int64(uint32(x) >> (y & 31)) }
		}
		return func(x, y int64) int64 { return int64(uint64(x) >> (y & 63)) }
	}
	return binaryNumber[int64](op)
}

// binaryNumber returns an operation that reads the same on floats and on integers.
func binaryNumber[T number](op graph.Op) func(x, y T) T {
	switch op {
	case graph.Add:
		return func(x, y T) T { return x + y }
	case graph.Sub:
		return func(x, y T) T { return x - y }
	case graph.Mul:
		return func(x, y T) T { return x * y }
	case graph.Max:
		return func(x, y T) T { return max(x, y) }
	case graph.Min:
		return func(x, y T) T { return min(x, y) }
	case graph.Eq:
		return func(x, y T) T { return truth[T](x == y) }
	case graph.Lt:
		return func(x, y T) T { return truth[T](x < y) }
	case graph.Le:
		return func(x, y T) T { return truth[T](x <= y) }
	}
	panic("interp: no definition of " + op.String())
}

func truth[T number](holds bool) T {
	if holds {
		return 1
	}
	return 0
}

func cast(n *graph.Node, args []value) value {
	if args[0].dtype.IsFloat() {
		return fromFloats(n.Type, args[0].floats())
	}
	return fromInts(n.Type, args[0].ints())
}

func where(n *graph.Node, args []value) value {
	cond, x, y := args[0].elements(), args[1].elements(), args[2].elements()
	return tabulate(n.Type, func(i int) graph.Bits {
		if cond[i] != 0 {
			return x[i]
		}
		return y[i]
	})
}

// lerp starts from the nearer end, since even float64 can lose the smaller end in y - x.
func lerp(n *graph.Node, args []value) value {
	x, y, w := args[0].floats(), args[1].floats(), args[2].floats()
	return tabulate(n.Type, func(i int) graph.Bits {
		if w[i] < 0.5 {
			return graph.FloatBits(n.DType, x[i]+w[i]*(y[i]-x[i]))
		}
		return graph.FloatBits(n.DType, y[i]-(1-w[i])*(y[i]-x[i]))
	})
}
