package kerneltest

import (
	"math"

	"github.com/gocompile/gocompile/graph"
	"github.com/gocompile/gocompile/graph/kernel"
)

// evaluate computes the first n instructions at index, apart from those that a generator supplies.
func (s *Sketch) evaluate(values []graph.Bits, n int, index []int) {
	for v, in := range s.Kernel.Body[:n] {
		switch {
		case in.Op == graph.Input:
			values[v] = s.Buffer(in.Operand).Get(s.Offset(in.Operand, index...) + further(values, in.Args))
		case in.Op == graph.Iota:
			values[v] = graph.Bits(s.Offset(in.Operand, index...))
		case in.Op == graph.Dequantize:
			values[v] = s.dequantize(in, int(values[in.Args[0]]))
		case in.Op == graph.Const:
			values[v] = in.Bits
		case in.Op == graph.Where:
			values[v] = values[in.Args[2-values[in.Args[0]]]]
		case in.Op.IsElementwise():
			values[v] = reference(in.Op, in.DType, s.Kernel.Body[in.Args[0]].DType, values[in.Args[0]], values[in.Args[len(in.Args)-1]])
		}
	}
}

// Functions holds the functions of one float.
var Functions = map[graph.Op]func(float64) float64{
	graph.Neg: func(x float64) float64 { return -x }, graph.Abs: math.Abs, graph.Floor: math.Floor,
	graph.Sqrt: math.Sqrt, graph.Exp: math.Exp, graph.Log: math.Log, graph.Log1p: math.Log1p,
	graph.Round: math.RoundToEven, graph.Erf: math.Erf, graph.Expm1: math.Expm1,
	graph.Sin: math.Sin, graph.Cos: math.Cos, graph.Tanh: math.Tanh,
	graph.Sigmoid: func(x float64) float64 { return 1 / (1 + math.Exp(-x)) },
}

// reference applies an elementwise operation to operands of type from.
func reference(op graph.Op, to, from graph.DType, a, b graph.Bits) graph.Bits {
	if !from.IsFloat() {
		return graph.IntBits(to, integerReference(op, 8*from.Size(), a.Int(from), b.Int(from)))
	}
	x, y := a.Float(from), b.Float(from)
	if function, ok := Functions[op]; ok {
		return graph.FloatBits(to, function(x))
	}
	switch op {
	case graph.Pow:
		return graph.FloatBits(to, math.Pow(x, y))
	case graph.Fmod:
		return graph.FloatBits(to, math.Mod(x, y))
	}
	return graph.FloatBits(to, arithmetic(op, x, y))
}

func integerReference(op graph.Op, width int, x, y int64) int64 {
	switch {
	case op == graph.Div && y == 0:
		return 0
	case op == graph.Neg, op == graph.Abs && x < 0:
		return -x
	case op == graph.And:
		return x & y
	case op == graph.Or:
		return x | y
	case op == graph.Xor:
		return x ^ y
	case op == graph.Shr:
		return int64(uint64(x) << (64 - width) >> (64 - width) >> (y & int64(width-1)))
	}
	return arithmetic(op, x, y)
}

func arithmetic[T int64 | float64](op graph.Op, x, y T) T {
	switch op {
	case graph.Add, graph.Sum:
		return x + y
	case graph.Sub:
		return x - y
	case graph.Mul:
		return x * y
	case graph.Div:
		return x / y
	case graph.Max, graph.ReduceMax:
		return max(x, y)
	case graph.Min, graph.ReduceMin:
		return min(x, y)
	case graph.Eq, graph.Lt, graph.Le:
		if x == y && op != graph.Lt || x < y && op != graph.Eq {
			return 1
		}
		return 0
	}
	return x
}

// fold computes the reduction v over the row at index.
func (s *Sketch) fold(values []graph.Bits, v int, index []int) {
	in, first := s.Kernel.Body[v], true
	var float float64
	var integer int64
	s.ForPoints(index, len(s.Dims)-s.Kernel.Reduced, len(s.Dims), func() {
		s.evaluate(values, v, index)
		x, n := values[in.Args[0]].Float(in.DType), values[in.Args[0]].Int(in.DType)
		if !first {
			x, n = arithmetic(in.Op, float, x), arithmetic(in.Op, integer, n)
		}
		float, integer, first = x, n, false
	})
	if values[v] = graph.IntBits(in.DType, integer); in.DType.IsFloat() {
		values[v] = graph.FloatBits(in.DType, float)
	}
}

// expectLoop performs a Loop's stores on after.
func (s *Sketch) expectLoop(after []Buffer) {
	index, values, kept := make([]int, len(s.Dims)), make([]graph.Bits, len(s.Kernel.Body)), len(s.Dims)-s.Kernel.Reduced
	s.ForPoints(index, 0, kept, func() {
		for v, in := range s.Kernel.Body {
			if in.Op.IsReduction() {
				s.fold(values, v, index)
			}
		}
		s.ForPoints(index, kept, len(s.Dims), func() { s.perform(after, values, index) })
	})
}

// perform evaluates the body at index, and does its stores on after.
func (s *Sketch) perform(after []Buffer, values []graph.Bits, index []int) {
	seen := *s
	if s.Kernel.Scatters() {
		seen.Buffers = after
	}
	seen.evaluate(values, len(values), index)
	for _, store := range s.Kernel.Stores {
		after[s.Args[store.Operand].Buffer].Set(s.Offset(store.Operand, index...)+further(values, store.Args), values[store.Value])
	}
}

// further returns the argument of a load or a store, or 0 if it has none.
func further(values []graph.Bits, args []kernel.Value) int {
	if len(args) == 0 {
		return 0
	}
	return int(values[args[0]])
}

func (s *Sketch) put(after []Buffer, operand int, x graph.Bits, index ...int) {
	after[s.Args[operand].Buffer].Set(s.Offset(operand, index...), x)
}

func (s *Sketch) at(operand int, index ...int) graph.Bits {
	return s.Buffer(operand).Get(s.Offset(operand, index...))
}
