package interp

import "github.com/gocompile/gocompile/graph"

// elementwise applies an operation whose one or two operands have the same type. Go's own min, max,
// comparisons and integer division treat NaN and overflow as the IR does.
func elementwise(n *graph.Node, args []value) value {
	from, to := args[0].dtype, n.DType
	x, y := args[0].elements(), args[len(args)-1].elements()
	if !from.IsFloat() {
		f := onIntegers(n.Op, from)
		return tabulate(n.Type, func(i int) graph.Bits { return graph.IntBits(to, f(x[i].Int(from), y[i].Int(from))) })
	}
	f := n.Op.Function()
	if f == nil {
		f = binaryNumber[float64](n.Op)
	}
	return tabulate(n.Type, func(i int) graph.Bits { return graph.FloatBits(to, f(x[i].Float(from), y[i].Float(from))) })
}

func onIntegers(op graph.Op, d graph.DType) func(x, y int64) int64 {
	switch op {
	case graph.Neg:
		return func(x, _ int64) int64 { return -x }
	case graph.Abs:
		return func(x, _ int64) int64 { return max(x, -x) }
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
