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

// AdaptiveAvgPool is [tensor.AdaptiveAvgPool] as a layer, such as AdaptiveAvgPool{1, 1}.
type AdaptiveAvgPool []int

// Forward gives x's last dimensions the layer's sizes.
func (p AdaptiveAvgPool) Forward(x *tensor.Tensor) *tensor.Tensor {
	return tensor.AdaptiveAvgPool(x, p...)
}

// Members is empty.
func (AdaptiveAvgPool) Members() Group { return nil }

// AdaptiveMaxPool is [tensor.AdaptiveMaxPool] as a layer.
type AdaptiveMaxPool []int

// Forward gives x's last dimensions the layer's sizes.
func (p AdaptiveMaxPool) Forward(x *tensor.Tensor) *tensor.Tensor {
	return tensor.AdaptiveMaxPool(x, p...)
}

// Members is empty.
func (AdaptiveMaxPool) Members() Group { return nil }

// Upsample is [tensor.Interpolate] as a layer, such as Upsample{Scale: []float64{2}}.
type Upsample tensor.InterpolateOptions

// Forward resizes x [batch, channels, sizes...].
func (u Upsample) Forward(x *tensor.Tensor) *tensor.Tensor {
	return tensor.Interpolate(x, tensor.InterpolateOptions(u))
}

// Members is empty.
func (Upsample) Members() Group { return nil }
