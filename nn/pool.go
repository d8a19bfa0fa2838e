package nn

import "github.com/gocompile/gocompile/tensor"

// MaxPool2d is [tensor.MaxPool2d] as a layer, such as MaxPool2d{Size: []int{2}}.
type MaxPool2d tensor.PoolOptions

// Forward maps x [batch, channels, H, W] to the largest element of each window.
func (p MaxPool2d) Forward(x *tensor.Tensor) *tensor.Tensor {
	return tensor.MaxPool2d(x, tensor.PoolOptions(p))
}

// Members is empty.
func (MaxPool2d) Members() Group { return nil }

// AvgPool2d is [tensor.AvgPool2d] as a layer.
type AvgPool2d tensor.PoolOptions

// Forward maps x [batch, channels, H, W] to the mean of each window.
func (p AvgPool2d) Forward(x *tensor.Tensor) *tensor.Tensor {
	return tensor.AvgPool2d(x, tensor.PoolOptions(p))
}

// Members is empty.
func (AvgPool2d) Members() Group { return nil }
