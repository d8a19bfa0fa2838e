package tensor_test

import (
	"fmt"
	"math"

	"github.com/gocompile/gocompile/graph"
	"github.com/gocompile/gocompile/tensor"
)

func one(op func(T) T) func([]T) T    { return func(x []T) T { return op(x[0]) } }
func two(op func(T, T) T) func([]T) T { return func(x []T) T { return op(x[0], x[1]) } }

func truth(holds bool) float64 {
	if holds {
		return 1
	}
	return 0
}

// unaries and binaries give each operation on floats in plain Go. Those that need it get positive operands.
var unaries = []struct {
	name     string
	op       func(T) T
	plain    func(float64) float64
	positive bool
}{
	{"Neg", T.Neg, func(x float64) float64 { return -x }, false},
	{"Abs", T.Abs, math.Abs, false},
	{"Floor", T.Floor, math.Floor, false},
	{"Square", T.Square, func(x float64) float64 { return x * x }, false},
	{"Sqrt", T.Sqrt, math.Sqrt, true},
	{"Rsqrt", T.Rsqrt, func(x float64) float64 { return 1 / math.Sqrt(x) }, true},
	{"Exp", T.Exp, math.Exp, false},
	{"Log", T.Log, math.Log, true},
	{"Log1p", T.Log1p, math.Log1p, true},
	{"Sin", T.Sin, math.Sin, false},
	{"Cos", T.Cos, math.Cos, false},
	{"Tanh", T.Tanh, math.Tanh, false},
	{"Sigmoid", T.Sigmoid, func(x float64) float64 { return 1 / (1 + math.Exp(-x)) }, false},
	{"SiLU", T.SiLU, func(x float64) float64 { return x / (1 + math.Exp(-x)) }, false},
	{"ReLU", T.ReLU, func(x float64) float64 { return max(x, 0) }, false},
	{"Clone", T.Clone, func(x float64) float64 { return x }, false},
	{"Contiguous", T.Contiguous, func(x float64) float64 { return x }, false},
	{"Detach", T.Detach, func(x float64) float64 { return x }, false},
	{"AddScalar", func(x T) T { return x.AddScalar(0.1) }, func(x float64) float64 { return x + 0.1 }, false},
	{"Scale", func(x T) T { return x.Scale(-3) }, func(x float64) float64 { return -3 * x }, false},
	{"ScaleInPlace", func(x T) T { x.ScaleInPlace(-3); return x }, func(x float64) float64 { return -3 * x }, false},
	{"Fill", func(x T) T { x.Fill(7); return x }, func(float64) float64 { return 7 }, false},
	{"PowScalar", func(x T) T { return x.PowScalar(1.5) }, func(x float64) float64 { return math.Pow(x, 1.5) }, true},
	{"PowScalar 2", func(x T) T { return x.PowScalar(2) }, func(x float64) float64 { return x * x }, false},
	{"PowScalar 3", func(x T) T { return x.PowScalar(3) }, func(x float64) float64 { return x * x * x }, false},
	{"Clamp", func(x T) T { return x.Clamp(-1, 1) }, func(x float64) float64 { return min(max(x, -1), 1) }, false},
	{"Dropout none", func(x T) T { return x.Dropout(0) }, func(x float64) float64 { return x }, false},
	{"Dropout all", func(x T) T { return x.Dropout(1) }, func(x float64) float64 { return x * 0 }, false},
}

var binaries = []struct {
	name     string
	op       func(T, T) T
	plain    func(x, y float64) float64
	positive bool
	result   tensor.DType
}{
	{"Add", T.Add, func(x, y float64) float64 { return x + y }, false, tensor.F32},
	{"Sub", T.Sub, func(x, y float64) float64 { return x - y }, false, tensor.F32},
	{"Mul", T.Mul, func(x, y float64) float64 { return x * y }, false, tensor.F32},
	{"Div", T.Div, func(x, y float64) float64 { return x / y }, false, tensor.F32},
	{"FloorDiv", T.FloorDiv, func(x, y float64) float64 { return math.Floor(x / y) }, false, tensor.F32},
	{"Pow", T.Pow, math.Pow, true, tensor.F32},
	{"Atan2", T.Atan2, math.Atan2, false, tensor.F32},
	{"Maximum", T.Maximum, func(x, y float64) float64 { return max(x, y) }, false, tensor.F32},
	{"Minimum", T.Minimum, func(x, y float64) float64 { return min(x, y) }, false, tensor.F32},
	{"Lerp", func(x, y T) T { return x.Lerp(y, 0.75) }, func(x, y float64) float64 { return x + 0.75*(y-x) }, false, tensor.F32},
	{"Eq", T.Eq, func(x, y float64) float64 { return truth(x == y) }, false, tensor.Bool},
	{"Ne", T.Ne, func(x, y float64) float64 { return truth(x != y) }, false, tensor.Bool},
	{"Lt", T.Lt, func(x, y float64) float64 { return truth(x < y) }, false, tensor.Bool},
	{"Le", T.Le, func(x, y float64) float64 { return truth(x <= y) }, false, tensor.Bool},
	{"Gt", T.Gt, func(x, y float64) float64 { return truth(x > y) }, false, tensor.Bool},
	{"Ge", T.Ge, func(x, y float64) float64 { return truth(x >= y) }, false, tensor.Bool},
}

// These keep clear of whole numbers, of each other and of whole quotients, where slopes jump.
var (
	lefts  = []float64{0.625, -1.375, 2.25, -0.4375, 1.75}
	rights = []float64{-0.78125, 1.1875, 0.8125}
)

func cycle(values []float64, positive bool, shape ...int) array {
	a := array{tensor.F32, shape, make([]float64, graph.Len(shape))}
	for i := range a.data {
		if a.data[i] = values[i%len(values)]; positive {
			a.data[i] = math.Abs(a.data[i])
		}
	}
	return a
}

// at returns the element that position i of a shape takes from a, broadcast.
func (a array) at(shape []int, i int) float64 {
	at, stride := 0, 1
	for d := 1; d <= len(a.shape); d++ {
		size := a.shape[len(a.shape)-d]
		at += i % shape[len(shape)-d] % size * stride
		i, stride = i/shape[len(shape)-d], stride*size
	}
	return a.data[at]
}

func tabulate(dtype tensor.DType, shape []int, element func(i int) float64) array {
	a := array{dtype, shape, make([]float64, graph.Len(shape))}
	for i := range a.data {
		a.data[i] = element(i)
	}
	return a
}

func elementwiseRows() (rows []row) {
	for _, u := range unaries {
		operands := []array{f32(nan, inf, -inf, 0, -1)}
		for _, shape := range [][]int{{3, 1, 6}, {}, {2, 0}} {
			operands = append(operands, cycle(lefts, u.positive, shape...))
		}
		for _, x := range operands {
			want := tabulate(tensor.F32, x.shape, func(i int) float64 { return u.plain(x.data[i]) })
			rows = append(rows, row{fmt.Sprint(u.name, " ", x.shape), in(x), one(u.op), want})
		}
	}
	for _, b := range binaries {
		add := func(x, y array, shape []int) {
			want := tabulate(b.result, shape, func(i int) float64 { return b.plain(x.at(shape, i), y.at(shape, i)) })
			rows = append(rows, row{fmt.Sprint(b.name, " ", x.shape, y.shape), in(x, y), two(b.op), want})
		}
		for _, s := range [][3][]int{{{2, 1, 3}, {2, 1}, {2, 2, 3}}, {{}, {}, {}}, {{0, 1}, {3}, {0, 3}}} {
			add(cycle(lefts, b.positive, s[0]...), cycle(rights, false, s[1]...), s[2])
		}
		add(f32(nan, 2, 0, 2, -2), f32(2, nan, 0, 2, 0), []int{5})
	}
	return rows
}

// edgeRows hold the elementwise operations on integers and booleans, promotion, and special values.
var edgeRows = []row{
	{"Add promotes", in(i32(1, 2), i64(3, 4)), two(T.Add), i64(4, 6)},
	{"Add keeps the dtype beside a scalar", in(i32(1, 2), i64(3).as()), two(T.Add), i32(4, 5)},
	{"Add promotes to a scalar's floats", in(i64(1, 2), f32(0.5).as()), two(T.Add), f32(1.5, 2.5)},
	{"Add wraps", in(i32(math.MaxInt32), i32(1)), two(T.Add), i32(math.MinInt32)},
	{"Mul by booleans", in(f32(2, 3), bools(1, 0)), two(T.Mul), f32(2, 0)},
	{"Mul keeps NaN", in(f32(nan, inf, 1), f32(0).as()), two(T.Mul), f32(nan, nan, 0)},
	{"Sub of itself", in(f32(nan, inf, 1)), func(x []T) T { return x[0].Sub(x[0]) }, f32(nan, nan, 0)},
	{"Div of integers", in(i64(1, -3), i64(2, 2)), two(T.Div), f32(0.5, -1.5)},
	{"FloorDiv of integers", in(i64(7, -7, 7, -7, 6, -6, 0), i64(2, 2, -2, -2, -3, 3, -1)), two(T.FloorDiv), i64(3, -4, -4, 3, -2, -2, 0)},
	{"ScalarFor", in(i32(1).as()), func(x []T) T { return x[0].Add(tensor.ScalarFor(x[0], 2)) }, i32(3).as()},
	{"FloorDiv wraps", in(i32(math.MinInt32), i32(-1)), two(T.FloorDiv), i32(math.MinInt32)},
	{"FloorDiv of no integers", in(i64(), i64()), two(T.FloorDiv), i64()},
	{"FloorDiv goes by the exact remainder", in(f32(1, 1), f32(0.1, inf)), two(T.FloorDiv), f32(9, 0)},
	{"Floor of integers", in(i32(-1, 2)), one(T.Floor), i32(-1, 2)},
	{"Abs of integers", in(i64(-1, 2)), one(T.Abs), i64(1, 2)},
	{"Neg of integers", in(i32(-1, 2)), one(T.Neg), i32(1, -2)},
	{"ReLU of integers", in(i64(-1, 2)), one(T.ReLU), i64(0, 2)},
	{"Sqrt of integers", in(i64(4, 9)), one(T.Sqrt), f32(2, 3)},
	{"Pow of negatives", in(f32(-2, -2, -2, nan), f32(3, 2, 0.5, 0)), two(T.Pow), f32(-8, 4, nan, 1)},
	{"Atan2 of integers", in(i64(1, 0, -1), i32(1, -1, 0)), two(T.Atan2), f32(math.Pi/4, math.Pi, -math.Pi/2)},
	{"Clamp inverted", in(f32(0, 1.5, 3)), func(x []T) T { return x[0].Clamp(2, 1) }, f32(1, 1, 1)},
	{"Clamp to NaN", in(f32(0, 3)), func(x []T) T { return tensor.Cat(0, x[0].Clamp(nan, 1), x[0].Clamp(1, nan)) }, f32(nan, nan, nan, nan)},
	{"Maximum of booleans", in(bools(0, 0, 1), bools(0, 1, 1)), two(T.Maximum), bools(0, 1, 1)},
	{"Lt of booleans", in(bools(0, 0, 1, 1), bools(0, 1, 0, 1)), two(T.Lt), bools(0, 1, 0, 0)},
	{"And", in(bools(0, 0, 1, 1), bools(0, 1, 0, 1)), two(T.And), bools(0, 0, 0, 1)},
	{"And of integers", in(i64(6, -1), i32(3, 5)), two(T.And), i64(2, 5)},
	{"Or", in(bools(0, 1).as(2, 1), bools(0, 1)), two(T.Or), bools(0, 1, 1, 1).as(2, 2)},
	{"Or of integers", in(i32(6, -8), i32(3, 1)), two(T.Or), i32(7, -7)},
	{"Not", in(bools(0, 1)), one(T.Not), bools(1, 0)},
	{"Not of floats", in(f32(0, 0.5, nan)), one(T.Not), bools(1, 0, 0)},
	{"To integers", in(f32(1.9, -1.9, nan, inf, -1e20)), func(x []T) T { return x[0].To(tensor.I32) }, i32(1, -1, 0, math.MaxInt32, math.MinInt32)},
	{"To booleans", in(i64(0, 256, 1<<32)), func(x []T) T { return x[0].To(tensor.Bool) }, bools(0, 1, 1)},
	{"To narrower integers", in(i64(1<<32+5, -1)), func(x []T) T { return x[0].To(tensor.I32) }, i32(5, -1)},
	{"To the same", in(f32(1, 2)), func(x []T) T { return x[0].To(tensor.F32) }, f32(1, 2)},
	{"Where", in(bools(1, 0).as(2, 1), f32(1, 2), f32(9).as()), func(x []T) T { return tensor.Where(x[0], x[1], x[2]) }, f32(1, 2, 9, 9).as(2, 2)},
	{"Where hides NaN", in(bools(1, 0), i64(1, 2), f32(nan, 3)), func(x []T) T { return tensor.Where(x[0], x[1], x[2]) }, f32(1, 3)},
	{"MaskedFill", in(f32(1, 2, 3, 4).as(2, 2), bools(0, 1)), func(x []T) T { return x[0].MaskedFill(x[1], -5) }, f32(1, -5, 3, -5).as(2, 2)},
	{"MaskedFill of integers", in(i32(1, 2), bools(1).as()), func(x []T) T { return x[0].MaskedFill(x[1], -100) }, i32(-100, -100)},
}

// written returns the first operand after an operation in place.
func written(op func(x, y T) T) func([]T) T { return func(x []T) T { op(x[0], x[1]); return x[0] } }

var writeRows = []row{
	{"AddInPlace", in(six, f32(10, 20, 30)), written(T.AddInPlace), f32(11, 22, 33, 14, 25, 36).as(2, 3)},
	{"AddInPlace of wider integers", in(i32(1, 2), i64(3, 4)), written(T.AddInPlace), i32(4, 6)},
	{"AddInPlace to nothing", in(f32().as(0, 2), f32(1, 2)), written(T.AddInPlace), f32().as(0, 2)},
	{"AddInPlace of its transpose", in(f32(1, 2, 3, 4).as(2, 2)), func(x []T) T { return x[0].AddInPlace(x[0].T()) }, f32(2, 5, 5, 8).as(2, 2)},
	{"AddInPlace of its neighbours", in(f32(1, 2, 3, 4)), func(x []T) T { x[0].Narrow(0, 1, 3).AddInPlace(x[0].Narrow(0, 0, 3)); return x[0] }, f32(1, 3, 5, 7)},
	{"SubInPlace", in(f32(5).as(), f32(2).as()), written(T.SubInPlace), f32(3).as()},
	{"SubInPlace of its first row", in(six), func(x []T) T { return x[0].SubInPlace(x[0].Select(0, 0)) }, f32(0, 0, 0, 3, 3, 3).as(2, 3)},
	{"MulInPlace", in(f32(1, 2), f32(3, 4)), written(T.MulInPlace), f32(3, 8)},
	{"MulInPlace by one element of higher rank", in(f32(1, 2), f32(3).as(1, 1)), written(T.MulInPlace), f32(3, 6)},
	{"MulInPlace after a use", in(f32(1, 2), f32(3, 4)), func(x []T) T { y := x[0].Square(); return x[0].MulInPlace(x[1]).Add(y) }, f32(4, 12)},
	{"DivInPlace", in(f32(1, 2), i64(2, 8)), written(T.DivInPlace), f32(0.5, 0.25)},
	{"LerpInPlace", in(f32(0, 4), f32(4, 0)), written(func(x, y T) T { return x.LerpInPlace(y, 0.25) }), f32(1, 3)},
	{"CopyFrom", in(six, f32(7, 8).as(2, 1)), written(T.CopyFrom), f32(7, 7, 7, 8, 8, 8).as(2, 3)},
	{"CopyFrom converts", in(i64(0, 0), f32(1.5, -2.5)), written(T.CopyFrom), i64(1, -2)},
	{"CopyFrom into a column", in(six, f32(7, 8)), written(func(x, y T) T { return x.Select(1, 1).CopyFrom(y) }), f32(1, 7, 3, 4, 8, 6).as(2, 3)},
	{"CopyFrom keeps the old value", in(f32(1, 2), f32(3, 4)), written(func(x, y T) T { x.CopyFrom(y); return y.AddInPlace(y) }), f32(3, 4)},
}
