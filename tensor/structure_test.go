package tensor_test

import (
	"math"

	"github.com/gocompile/gocompile/tensor"
)

// This file holds the rows of the operations that move or combine elements.

var (
	six      = f32(1, 2, 3, 4, 5, 6).as(2, 3)
	eight    = f32(1, 2, 3, 4, 5, 6, 7, 8).as(2, 2, 2)
	unsorted = f32(3, 1, 2, 4, 6, 5).as(2, 3)
	none     = f32().as(2, 0)
	lone     = f32(7).as()
)

var viewRows = []row{
	{"Reshape", in(six), func(x []T) T { return x[0].Reshape(3, -1) }, six.as(3, 2)},
	{"Reshape to a scalar", in(lone.as(1, 1)), func(x []T) T { return x[0].Reshape() }, lone},
	{"Reshape of nothing", in(none), func(x []T) T { return x[0].Reshape(-1, 5) }, none.as(0, 5)},
	{"Flatten", in(eight), func(x []T) T { return x[0].Flatten(1, -1) }, eight.as(2, 4)},
	{"Flatten of a scalar", in(lone), func(x []T) T { return x[0].Flatten(0, -1) }, lone.as(1)},
	{"T", in(six), one(T.T), f32(1, 4, 2, 5, 3, 6).as(3, 2)},
	{"T of nothing", in(none), one(T.T), none.as(0, 2)},
	{"Transpose", in(eight), func(x []T) T { return x[0].Transpose(0, -1) }, f32(1, 5, 3, 7, 2, 6, 4, 8).as(2, 2, 2)},
	{"Permute", in(six.as(2, 1, 3)), func(x []T) T { return x[0].Permute(-1, 0, 1) }, f32(1, 4, 2, 5, 3, 6).as(3, 2, 1)},
	{"Permute of a scalar", in(lone), func(x []T) T { return x[0].Permute() }, lone},
	{"Narrow", in(six), func(x []T) T { return x[0].Narrow(1, -2, 2) }, f32(2, 3, 5, 6).as(2, 2)},
	{"Narrow to nothing", in(six), func(x []T) T { return x[0].Narrow(1, 3, 0) }, none},
	{"Select", in(six), func(x []T) T { return x[0].Select(1, -1) }, f32(3, 6)},
	{"Select to a scalar", in(f32(6, 7)), func(x []T) T { return x[0].Select(0, 1) }, lone},
	{"Select of nothing", in(none), func(x []T) T { return x[0].Select(0, 1) }, f32()},
	{"Squeeze", in(six.as(2, 1, 3)), func(x []T) T { return x[0].Squeeze(1).Squeeze(0) }, six},
	{"Squeeze of a scalar", in(lone), func(x []T) T { return x[0].Squeeze(-1) }, lone},
	{"Unsqueeze", in(six), func(x []T) T { return x[0].Unsqueeze(-1).Unsqueeze(0) }, six.as(1, 2, 3, 1)},
	{"Expand", in(f32(1, 2).as(2, 1)), func(x []T) T { return x[0].Expand(2, -1, 2) }, f32(1, 1, 2, 2, 1, 1, 2, 2).as(2, 2, 2)},
	{"Expand to nothing", in(lone), func(x []T) T { return x[0].Expand(2, 0) }, none},
	{"Flip", in(eight), func(x []T) T { return x[0].Flip(0, -1) }, f32(6, 5, 8, 7, 2, 1, 4, 3).as(2, 2, 2)},
	{"Flip of a scalar", in(lone), func(x []T) T { return x[0].Flip(0) }, lone},
	{"Flip of nothing", in(none), func(x []T) T { return x[0].Flip(0, 1) }, none},
}

var reductionRows = []row{
	{"Sum", in(six), func(x []T) T { return x[0].Sum() }, f32(21).as()},
	{"Sum of outer dimensions", in(eight), func(x []T) T { return x[0].Sum(0, -1) }, f32(14, 22)},
	{"Sum of size 1", in(six.as(2, 1, 3)), func(x []T) T { return x[0].Sum(1) }, six},
	{"Sum of a scalar", in(lone), func(x []T) T { return x[0].Sum(0) }, lone},
	{"Sum of nothing", in(none), func(x []T) T { return x[0].Sum(1) }, f32(0, 0)},
	{"Sum of booleans", in(bools(1, 0, 1)), func(x []T) T { return x[0].Sum() }, i64(2).as()},
	{"Sum widens", in(i32(math.MaxInt32, 1)), func(x []T) T { return x[0].Sum() }, i64(1 << 31).as()},
	{"Mean", in(six), func(x []T) T { return x[0].Mean(0) }, f32(2.5, 3.5, 4.5)},
	{"Mean of nothing", in(none), func(x []T) T { return x[0].Mean(1) }, f32(nan, nan)},
	{"Max", in(unsorted), func(x []T) T { return x[0].Max(1) }, f32(3, 6)},
	{"Max keeps NaN", in(f32(1, nan, -inf, -inf).as(2, 2)), func(x []T) T { return x[0].Max(1) }, f32(nan, -inf)},
	{"Max of no rows", in(none), func(x []T) T { return x[0].Max(0) }, f32()},
	{"Max of booleans", in(bools(0, 0, 0, 1).as(2, 2)), func(x []T) T { return x[0].Max(1) }, bools(0, 1)},
	{"Min", in(unsorted), func(x []T) T { return x[0].Min() }, f32(1).as()},
	{"Min of integers", in(i32(3, -2, 5)), func(x []T) T { return x[0].Min(0) }, i32(-2).as()},
	{"ArgMax", in(unsorted), func(x []T) T { return x[0].ArgMax(-1) }, i64(0, 1)},
	{"ArgMax takes the first, and NaN", in(f32(1, 1, 2, nan, 2, nan).as(3, 2)), func(x []T) T { return x[0].ArgMax(0) }, i64(1, 1)},
	{"ArgMax of a scalar", in(lone), func(x []T) T { return x[0].ArgMax(0) }, i64(0).as()},
	{"ArgMax of no rows", in(none), func(x []T) T { return x[0].ArgMax(0) }, i64()},
	{"Softmax", in(f32(0, 1, math.Log(3), 1).as(2, 2)), func(x []T) T { return x[0].Softmax(0) }, f32(0.25, 0.5, 0.75, 0.5).as(2, 2)},
	{"Softmax of extremes", in(f32(1e4, 1e4, -inf)), func(x []T) T { return x[0].Softmax(0) }, f32(0.5, 0.5, 0)},
	{"Softmax of a scalar", in(lone), func(x []T) T { return x[0].Softmax(0) }, f32(1).as()},
	{"Softmax of nothing", in(none), func(x []T) T { return x[0].Softmax(1) }, none},
	{"LogSoftmax", in(f32(0, math.Log(3))), func(x []T) T { return x[0].LogSoftmax(-1) }, f32(math.Log(0.25), math.Log(0.75))},
	{"LogSoftmax of extremes", in(f32(1e4, 0, -inf)), func(x []T) T { return x[0].LogSoftmax(0) }, f32(0, -1e4, -inf)},
	{"RMSNorm", in(f32(1, 2, 0, 0).as(2, 2)), func(x []T) T { return x[0].RMSNorm(1.5) }, f32(0.5, 1, 0, 0).as(2, 2)},
	{"RMSNorm of nothing", in(none), func(x []T) T { return x[0].RMSNorm(1) }, none},
	{"ArgSort", in(unsorted), func(x []T) T { return x[0].ArgSort(1) }, i64(1, 2, 0, 0, 2, 1).as(2, 3)},
	{"ArgSort is stable", in(f32(nan, 1, 0, 1, math.Copysign(0, -1), -inf).as(6, 1)), func(x []T) T { return x[0].ArgSort(0) }, i64(5, 2, 4, 1, 3, 0).as(6, 1)},
	{"ArgSort of booleans", in(bools(1, 0, 1, 0)), func(x []T) T { return x[0].ArgSort(0) }, i64(1, 3, 0, 2)},
	{"ArgSort of nothing", in(none), func(x []T) T { return x[0].ArgSort(0) }, i64().as(2, 0)},
	{"TopK", in(unsorted), func(x []T) T { v, _ := x[0].TopK(2, 1); return v }, f32(3, 2, 6, 5).as(2, 2)},
	{"TopK of one", in(unsorted), func(x []T) T { v, _ := x[0].TopK(1, 0); return v }, f32(4, 6, 5).as(1, 3)},
	{"TopK of none", in(unsorted), func(x []T) T { v, _ := x[0].TopK(0, 1); return v }, none},
	{"TopK takes the first, and NaN", in(f32(1, 2, nan, 2)), func(x []T) T { _, i := x[0].TopK(3, 0); return i }, i64(2, 1, 3)},
}

var productRows = []row{
	{"MatMul", in(six, six.as(3, 2)), two(T.MatMul), f32(22, 28, 49, 64).as(2, 2)},
	{"MatMul of vectors", in(f32(1, 2), f32(3, 4)), two(T.MatMul), f32(11).as()},
	{"MatMul by a vector", in(six, f32(1, 0, -1)), two(T.MatMul), f32(-2, -2)},
	{"MatMul of a vector by a batch", in(f32(1, 1), eight), two(T.MatMul), f32(4, 6, 12, 14).as(2, 2)},
	{"MatMul of a batch by a matrix", in(eight, f32(1, -1).as(2, 1)), two(T.MatMul), f32(-1, -1, -1, -1).as(2, 2, 1)},
	{"MatMul broadcasts", in(f32(1, 2, 3, 4).as(2, 1, 1, 2), f32(1, 0, 0, 1).as(2, 2, 1)), two(T.MatMul), f32(1, 2, 3, 4).as(2, 2, 1, 1)},
	{"MatMul over nothing", in(none, none.as(0, 1)), two(T.MatMul), f32(0, 0).as(2, 1)},
	{"MatMul of no rows", in(none.as(0, 2), six), two(T.MatMul), none.as(0, 3)},
	{"MatMul keeps NaN", in(f32(0, 1), f32(inf, 1)), two(T.MatMul), f32(nan).as()},
	{"CrossEntropy", in(f32(0, math.Log(3), 5, 6).as(2, 2), i32(0, -100)), func(x []T) T { return tensor.CrossEntropy(x[0], x[1], -100) }, f32(math.Log(4), 0)},
	{"CrossEntropy of extremes", in(f32(1e4, -inf, 1e4, nan, 1, 1).as(2, 3), i64(2, 1)), func(x []T) T { return tensor.CrossEntropy(x[0], x[1], 1) }, f32(math.Ln2, 0)},
	{"CrossEntropy of no rows", in(none.as(0, 2), i64()), func(x []T) T { return tensor.CrossEntropy(x[0], x[1], -100) }, f32()},
	{"Attention", in(f32(1, 1).as(1, 1, 2, 1), f32(0, math.Log(3)).as(1, 1, 2, 1), f32(4, 8).as(1, 1, 2, 1)),
		func(x []T) T { return tensor.Attention(x[0], x[1], x[2], tensor.WithMask(tensor.Causal)) }, f32(4, 7).as(1, 1, 2, 1)},
	{"Attention to no keys", in(f32(1, 1).as(1, 1, 2, 1), none.as(1, 1, 0, 1)), func(x []T) T { return tensor.Attention(x[0], x[1], x[1]) }, f32(0, 0).as(1, 1, 2, 1)},
	{"Causal", in(i64(0, 1).as(2, 1), i64(0, 1)), func(x []T) T { return tensor.Causal(nil, nil, x[0], x[1]) }, bools(1, 0, 1, 1).as(2, 2)},
}

var indexRows = []row{
	{"IndexSelect", in(six, i64(2, 0, 2)), func(x []T) T { return x[0].IndexSelect(1, x[1]) }, f32(3, 1, 3, 6, 4, 6).as(2, 3)},
	{"IndexSelect of booleans", in(bools(0, 1), i32(1, 1, 0)), func(x []T) T { return x[0].IndexSelect(0, x[1]) }, bools(1, 1, 0)},
	{"IndexSelect of none", in(six, i64()), func(x []T) T { return x[0].IndexSelect(1, x[1]) }, none},
	{"IndexAdd", in(six, i64(2, 2), f32(10, 20, 30, 40).as(2, 2)), func(x []T) T { return x[0].IndexAdd(1, x[1], x[2]) }, f32(1, 2, 33, 4, 5, 76).as(2, 3)},
	{"IndexAdd of integers", in(i32(1, 2), i32(1, 0, 1), i32(5, 6, 7)), func(x []T) T { return x[0].IndexAdd(0, x[1], x[2]) }, i32(7, 14)},
	{"IndexAdd of itself", in(eight, i64(1, 1)), func(x []T) T { y := x[0].Neg(); return y.IndexAdd(1, x[1], y).Neg() }, f32(1, 2, 7, 10, 5, 6, 19, 22).as(2, 2, 2)},
	{"IndexAdd of none", in(six, i64(), none), func(x []T) T { return x[0].IndexAdd(1, x[1], x[2]) }, six},
	{"Take", in(six, i64(5, 0, 5, 1).as(2, 2)), two(T.Take), f32(6, 1, 6, 2).as(2, 2)},
	{"Take of a scalar", in(lone, i32(0).as()), two(T.Take), lone},
	{"Gather", in(six, i64(2, 2, 0, 1).as(2, 2)), func(x []T) T { return x[0].Gather(1, x[1]) }, f32(3, 3, 4, 5).as(2, 2)},
	{"Gather by a smaller index", in(six, i32(1, 0).as(1, 2)), func(x []T) T { return x[0].Gather(0, x[1]) }, f32(4, 2).as(1, 2)},
	{"Gather of nothing", in(none, i64().as(2, 0)), func(x []T) T { return x[0].Gather(0, x[1]) }, none},
	{"Bincount", in(i32(3, 0, 3, 1).as(2, 2)), func(x []T) T { return x[0].Bincount(5) }, i64(1, 1, 0, 2, 0)},
	{"Bincount of nothing", in(i64()), func(x []T) T { return x[0].Bincount(2) }, i64(0, 0)},
}

// scaled joins pieces after multiplying each by its position, counted from 1.
func scaled(dim int, pieces []T) T {
	for i, piece := range pieces {
		pieces[i] = piece.Scale(float64(i + 1))
	}
	return tensor.Cat(dim, pieces...)
}

var joinRows = []row{
	{"Cat", in(six, none, f32(7, 8).as(2, 1)), func(x []T) T { return tensor.Cat(-1, x...) }, f32(1, 2, 3, 7, 4, 5, 6, 8).as(2, 4)},
	{"Cat promotes", in(bools(1), i32(2), f32(0.5)), func(x []T) T { return tensor.Cat(0, x...) }, f32(1, 2, 0.5)},
	{"Cat of one is a copy", in(six), func(x []T) T { tensor.Cat(0, x[0]).Fill(0); return x[0] }, six},
	{"Stack", in(f32(1, 2), f32(3, 4)), func(x []T) T { return tensor.Stack(-1, x...) }, f32(1, 3, 2, 4).as(2, 2)},
	{"Stack of scalars", in(lone, f32(8).as()), func(x []T) T { return tensor.Stack(0, x...) }, f32(7, 8)},
	{"Chunk", in(six), func(x []T) T { return scaled(1, x[0].Chunk(2, 1)) }, f32(1, 2, 6, 4, 5, 12).as(2, 3)},
	{"Chunk into fewer", in(six.as(6)), func(x []T) T { return scaled(0, x[0].Chunk(4, 0)) }, f32(1, 2, 6, 8, 15, 18)},
	{"Unbind", in(six), func(x []T) T { return scaled(0, x[0].Unbind(1)) }, f32(1, 4, 4, 10, 9, 18)},
	{"Split", in(six.as(3, 2)), func(x []T) T { return scaled(0, x[0].Split([]int{1, 0, 2})) }, f32(1, 2, 9, 12, 15, 18).as(3, 2)},
	{"Split of fewer rows", in(six.as(6)), func(x []T) T { return scaled(0, x[0].Split([]int{1, 2})) }, f32(1, 4, 6, 0, 0, 0)},
	{"Split to one piece", in(six.as(3, 2)), func(x []T) T { return x[0].Split([]int{1, 1})[1].Neg() }, f32(-3, -4).as(1, 2)},
	{"SplitBy", in(six.as(3, 2), i32(0, 1, 1)), func(x []T) T { return scaled(0, x[0].SplitBy(x[1])) }, f32(2, 4, 9, 12, 0, 0).as(3, 2)},
	{"SplitBy of no rows", in(none.as(0, 2), i64(0, 0)), func(x []T) T { return scaled(0, x[0].SplitBy(x[1])) }, none.as(0, 2)},
	{"SplitBy gives views", in(six.as(6), i64(2, 1)), func(x []T) T { x[0].SplitBy(x[1])[1].ScaleInPlace(10); return x[0] }, f32(1, 2, 30, 4, 5, 6)},
	{"SplitBy and views within rows", in(eight, i64(0, 1)), func(x []T) T {
		pieces := x[0].SplitBy(x[1])
		for i, piece := range pieces {
			pieces[i] = piece.T().Flatten(1, 2).Unsqueeze(1).Expand(-1, 2, -1).Reshape(-1, 8)
		}
		return tensor.Cat(0, pieces...)
	}, f32(1, 3, 2, 4, 1, 3, 2, 4, 0, 0, 0, 0, 0, 0, 0, 0).as(2, 8)},
	{"Split and a product of rank 3", in(eight, f32(1, 1).as(2, 1)), func(x []T) T { return tensor.Cat(0, x[0].Split([]int{1})[0].MatMul(x[1])) }, f32(3, 7, 0, 0).as(2, 2, 1)},
	{"SplitBy and FloorDiv", in(i64(7, 8, 9), i64(1, 1)), func(x []T) T {
		pieces := x[0].SplitBy(x[1])
		return tensor.Cat(0, pieces[0].FloorDiv(pieces[0]), pieces[1].FloorDiv(tensor.Scalar(3)))
	}, i64(1, 2, 0)},
}

// moments returns the mean and the mean square of many random numbers, in tenths.
func moments(draw func(shape ...int) T) func([]T) T {
	return func([]T) T {
		tensor.Seed(1)
		x := draw(100, 1000)
		return tensor.Stack(0, x.Mean(), x.Square().Mean()).Scale(10).AddScalar(0.5).Floor()
	}
}

var sourceRows = []row{
	{"FromSlice", nil, func([]T) T { return tensor.FromSlice([]int32{1, 2}, 2, 1) }, i32(1, 2).as(2, 1)},
	{"FromSlice copies", nil, func([]T) T { data := []bool{true, false}; x := tensor.FromSlice(data); data[0] = false; return x.Not() }, bools(0, 1)},
	{"FromSlice in a scalar's shape", in(i64(1, 2)), func(x []T) T { return tensor.FromSlice([]float32{7}, x[0].Sum().Shape()...) }, lone},
	{"FromSliceAs", nil, func([]T) T { return tensor.FromSliceAs(tensor.I32, []float64{1.5, -2.5}, 2, 1) }, i32(1, -2).as(2, 1)},
	{"Scalar", nil, func([]T) T { return tensor.Scalar(7.0) }, lone},
	{"Full", nil, func([]T) T { return tensor.Full(tensor.I32, -2.5, 2).Neg() }, i32(2, 2)},
	{"Zeros", nil, func([]T) T { return tensor.Zeros(tensor.F32, 2, 0) }, none},
	{"Ones", nil, func([]T) T { return tensor.Ones(tensor.Bool) }, bools(1).as()},
	{"Arange", nil, func([]T) T { return tensor.Cat(0, tensor.Arange(3), tensor.Arange(0), tensor.Arange(1)) }, i64(0, 1, 2, 0)},
	{"ShapeOnly", nil, func([]T) T { return tensor.FromSlice(tensor.ShapeOnly(tensor.F32, 1<<20, 1<<20).Sum(0).Shape()) }, i64(1 << 20)},
	{"Rand", nil, moments(tensor.Rand), f32(5, 3)},
	{"RandInt", nil, func([]T) T { return tensor.RandInt(-3, -2, 2, 1) }, i64(-3, -3).as(2, 1)},
	{"Randn", nil, moments(tensor.Randn), f32(0, 10)},
	{"Dropout", nil, moments(func(shape ...int) T { return tensor.Ones(tensor.F32, shape...).Dropout(0.2).Scale(0.8) }), f32(8, 8)},
	{"Keep", in(six), one(T.Keep), six},
	{"Gradients", in(f32(1, 2)), func(x []T) T {
		y := x[0].Clone().RequireGrad()
		return tensor.Gradients(y.Square().Sum(), y)[0]
	}, f32(2, 4)},
	{"VMap", in(f32(1, 2)), func(x []T) T { return tensor.VMap(func(x ...T) []T { return []T{x[0].Sum().Neg()} }, x[0])[0] }, f32(-1, -2)},
	{"Checkpoint", in(f32(1, 2)), func(x []T) T { return tensor.Checkpoint(func() T { return x[0].Square().Square() }) }, f32(1, 16)},
	{"RequireGrad", in(six), one(T.RequireGrad), six},
	{"Freeze", in(six), func(x []T) T { return x[0].RequireGrad().Freeze().AddInPlace(tensor.Scalar(0)) }, six},
	{"Grad", in(f32(1, 2)), func(x []T) T {
		x[0].RequireGrad().Square().Sum().Backward()
		x[0].Neg().BackwardWith(f32(10, 20).tensor())
		return x[0].Grad()
	}, f32(-8, -16)},
}
