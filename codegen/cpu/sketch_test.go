package cpu

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/gocompile/gocompile/graph"
	"github.com/gocompile/gocompile/graph/kernel"
)

// sketch builds a call, with a buffer of random elements for each input.
type sketch struct {
	t       testing.TB
	rng     *rand.Rand
	k       *kernel.Kernel
	dims    []int
	args    []kernel.Access
	buffers []buffer
}

func newSketch(t testing.TB, kind kernel.Kind, dims ...int) *sketch {
	return &sketch{t: t, rng: seeded(), k: &kernel.Kernel{Kind: kind}, dims: dims}
}

// layout returns the strides of an operand that is dense in the given dimensions, outermost first,
// and does not move along the others.
func (s *sketch) layout(order ...int) []int {
	strides, stride := make([]int, len(s.dims)), 1
	for _, d := range slices.Backward(order) {
		strides[d] = stride
		stride *= s.dims[d]
	}
	return strides
}

// operand adds an operand in a buffer of its own that is just large enough, and is random or poisoned.
func (s *sketch) operand(dtype graph.DType, strides []int, random bool) int {
	offset, size := 0, 1
	for d, stride := range strides {
		offset += max(0, -stride) * (s.dims[d] - 1)
		size += max(stride, -stride) * (s.dims[d] - 1)
	}
	if random {
		s.buffers = append(s.buffers, randomBuffer(s.t, s.rng, dtype, size))
	} else {
		s.buffers = append(s.buffers, newBuffer(s.t, dtype, size))
	}
	return s.place(dtype, kernel.Access{Buffer: kernel.BufferID(len(s.buffers) - 1), Offset: offset, Strides: strides})
}

func (s *sketch) place(dtype graph.DType, at kernel.Access) int {
	s.k.Operands = append(s.k.Operands, kernel.Operand{DType: dtype})
	s.args = append(s.args, at)
	return len(s.args) - 1
}

func (s *sketch) instr(in kernel.Instr) valueID {
	s.k.Body = append(s.k.Body, in)
	return valueID(len(s.k.Body) - 1)
}

func (s *sketch) load(dtype graph.DType, strides []int) valueID {
	return s.instr(kernel.Instr{Op: graph.Input, DType: dtype, Operand: s.operand(dtype, strides, true)})
}

func (s *sketch) iota(offset int, strides []int) valueID {
	operand := s.place(graph.I64, kernel.Access{Buffer: kernel.NoBuffer, Offset: offset, Strides: strides})
	return s.instr(kernel.Instr{Op: graph.Iota, DType: graph.I64, Operand: operand})
}

func (s *sketch) constant(dtype graph.DType, x float64) valueID {
	return s.instr(kernel.Instr{Op: graph.Const, DType: dtype, Bits: graph.FloatBits(dtype, x)})
}

func (s *sketch) op(op graph.Op, args ...valueID) valueID {
	dtype := s.k.Body[args[len(args)-1]].DType
	if op == graph.Eq || op == graph.Lt || op == graph.Le {
		dtype = graph.Bool
	}
	return s.instr(kernel.Instr{Op: op, DType: dtype, Args: args})
}

func (s *sketch) cast(dtype graph.DType, v valueID) valueID {
	return s.instr(kernel.Instr{Op: graph.Cast, DType: dtype, Args: []valueID{v}})
}

// store writes v to a new operand, and returns its buffer.
func (s *sketch) store(v valueID, strides []int) buffer {
	operand := s.operand(s.k.Body[v].DType, strides, false)
	s.k.Stores = append(s.k.Stores, kernel.Store{Operand: operand, Value: v})
	return s.buffer(operand)
}

// storeOver writes v over the elements that the instruction input loads.
func (s *sketch) storeOver(input, v valueID) {
	in := s.k.Body[input]
	s.k.Stores = append(s.k.Stores, kernel.Store{Operand: s.place(in.DType, s.args[in.Operand]), Value: v})
}

func (s *sketch) buffer(operand int) buffer { return s.buffers[s.args[operand].Buffer] }

// input returns the buffer that the instruction v loads from.
func (s *sketch) input(v valueID) buffer { return s.buffer(s.k.Body[v].Operand) }

func (s *sketch) call() kernel.Call { return kernel.NewCall(s.k, s.dims, s.args) }

// offset returns the element that an operand has reached at index, which may lack its last entries.
func (s *sketch) offset(operand int, index ...int) int {
	offset := s.args[operand].Offset
	for d, i := range index {
		offset += i * s.args[operand].Strides[d]
	}
	return offset
}

// forPoints sets index[first:end] to each of its values, in row-major order.
func (s *sketch) forPoints(index []int, first, end int, visit func()) {
	if first == end {
		visit()
		return
	}
	for index[first] = 0; index[first] < s.dims[first]; index[first]++ {
		s.forPoints(index, first+1, end, visit)
	}
	index[first] = 0
}

// evaluate computes the first n instructions at index, apart from those that a generator supplies.
func (s *sketch) evaluate(values []graph.Bits, n int, index []int) {
	for v, in := range s.k.Body[:n] {
		switch {
		case in.Op == graph.Input:
			values[v] = s.buffer(in.Operand).get(s.offset(in.Operand, index...))
		case in.Op == graph.Iota:
			values[v] = graph.Bits(s.offset(in.Operand, index...))
		case in.Op == graph.Const:
			values[v] = in.Bits
		case in.Op == graph.Where:
			values[v] = values[in.Args[2-values[in.Args[0]]]]
		case in.Op.IsElementwise():
			values[v] = reference(in.Op, in.DType, s.k.Body[in.Args[0]].DType, values[in.Args[0]], values[in.Args[len(in.Args)-1]])
		}
	}
}

var referenceFunctions = map[graph.Op]func(float64) float64{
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
	if function, ok := referenceFunctions[op]; ok {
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
func (s *sketch) fold(values []graph.Bits, v int, index []int) {
	in, first := s.k.Body[v], true
	var float float64
	var integer int64
	s.forPoints(index, len(s.dims)-s.k.Reduced, len(s.dims), func() {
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

// interpret returns what the buffers hold after the Loop kernel.
func (s *sketch) interpret() []buffer {
	after := make([]buffer, len(s.buffers))
	for i, b := range s.buffers {
		after[i] = buffer{b.dtype, slices.Clone(b.bytes)}
	}
	index, values, kept := make([]int, len(s.dims)), make([]graph.Bits, len(s.k.Body)), len(s.dims)-s.k.Reduced
	s.forPoints(index, 0, kept, func() {
		for v, in := range s.k.Body {
			if in.Op.IsReduction() {
				s.fold(values, v, index)
			}
		}
		s.forPoints(index, kept, len(s.dims), func() {
			s.evaluate(values, len(values), index)
			for _, store := range s.k.Stores {
				after[s.args[store.Operand].Buffer].set(s.offset(store.Operand, index...), values[store.Value])
			}
		})
	})
	return after
}

// check runs the Loop kernel and compares every buffer with the interpreter's. Floats may differ by
// tolerance, relative to 1 or to themselves.
func (s *sketch) check(target Target, tolerance float64) {
	s.t.Helper()
	want := s.interpret()
	run(s.t, target, s.call(), s.buffers)
	for b, got := range s.buffers {
		for i := range got.len() {
			x, y := got.get(i), want[b].get(i)
			exact := y.Float(got.dtype)
			if x != y && (!got.dtype.IsFloat() || !near(x.Float(got.dtype), exact, tolerance*max(1, math.Abs(exact)))) {
				s.t.Fatalf("buffer %d[%d] = %s, want %s, at sizes %v of\n%v", b, i, x.Format(got.dtype), y.Format(got.dtype), s.dims, s.k)
			}
		}
	}
}
