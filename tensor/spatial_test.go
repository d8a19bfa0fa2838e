package tensor_test

import "github.com/gocompile/gocompile/tensor"

var pairs = tensor.PoolOptions{Size: []int{2}}

// Package nn compares these operations with PyTorch too.
var spatialRows = []row{
	{"FromBytes", nil, func([]T) T { return tensor.FromBytes([]byte{0, 255}, 2, 1) }, i32(0, 255).as(2, 1)},
	{"Conv3d", in(eight.as(1, 2, 2, 2), f32(1, -2).as(1, 1, 2, 1, 1)), func(x []T) T {
		return tensor.Conv3d(x[0], x[1], nil, tensor.ConvOptions{})
	}, f32(-9, -10, -11, -12).as(1, 1, 2, 2)},
	{"ConvTranspose1d", in(f32(1, 2).as(1, 2), f32(1, 3).as(1, 1, 2)), func(x []T) T {
		return tensor.ConvTranspose1d(x[0], x[1], nil, tensor.ConvTransposeOptions{})
	}, f32(1, 5, 6).as(1, 3)},
	{"ConvTranspose2d", in(f32(1, 2).as(1, 1, 2), f32(1, 3).as(1, 1, 2, 1)), func(x []T) T {
		return tensor.ConvTranspose2d(x[0], x[1], nil, tensor.ConvTransposeOptions{Stride: []int{2}})
	}, f32(1, 0, 2, 3, 0, 6).as(1, 2, 3)},
	{"ConvTranspose3d", in(f32(1, 2).as(1, 2, 1, 1), f32(1, 3).as(1, 1, 2, 1, 1), f32(1)), func(x []T) T {
		return tensor.ConvTranspose3d(x[0], x[1], x[2], tensor.ConvTransposeOptions{})
	}, f32(2, 6, 7).as(1, 3, 1, 1)},
	{"MaxPool1d", in(eight.as(2, 4)), func(x []T) T { return tensor.MaxPool1d(x[0], pairs) }, f32(2, 4, 6, 8).as(2, 2)},
	{"MaxPool3d", in(eight.as(1, 2, 2, 2)), func(x []T) T { return tensor.MaxPool3d(x[0], pairs) }, f32(8).as(1, 1, 1, 1)},
	{"AvgPool1d", in(eight.as(2, 4)), func(x []T) T { return tensor.AvgPool1d(x[0], pairs) }, f32(1.5, 3.5, 5.5, 7.5).as(2, 2)},
	{"AvgPool3d", in(eight.as(1, 2, 2, 2)), func(x []T) T { return tensor.AvgPool3d(x[0], pairs) }, f32(4.5).as(1, 1, 1, 1)},
	{"AdaptiveAvgPool", in(six), func(x []T) T { return tensor.AdaptiveAvgPool(x[0], 1, 2) }, f32(3, 4).as(1, 2)},
	{"AdaptiveMaxPool", in(six), func(x []T) T { return tensor.AdaptiveMaxPool(x[0], 2) }, f32(2, 3, 5, 6).as(2, 2)},
	{"Interpolate", in(f32(1, 5).as(1, 1, 2)), func(x []T) T {
		return tensor.Interpolate(x[0], tensor.InterpolateOptions{Size: []int{4}, Mode: tensor.InterpolateLinear})
	}, f32(1, 2, 4, 5).as(1, 1, 4)},
}
