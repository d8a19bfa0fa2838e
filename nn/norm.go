package nn

import (
	"slices"

	"github.com/gocompile/gocompile/graph"
	"github.com/gocompile/gocompile/tensor"
	"github.com/gocompile/gocompile/trace"
)

// BatchNorm is PyTorch's BatchNorm1d, 2d and 3d. While it is training, it gives each channel a mean of 0 and a variance
// of 1 over the batch, and keeps running averages of both. While it is evaluating it uses those. See [SetTraining].
type BatchNorm struct {
	Mode
	Weight, Bias            *tensor.Tensor // [channels], or nil for none
	RunningMean, RunningVar *tensor.Tensor // [channels]
	Batches                 *tensor.Tensor // rank 0: how many it has been trained on
	Eps                     float64        // added to the variance
	Momentum                float64        // each batch's share of the running averages
}

// NewBatchNorm returns a layer that is training, with PyTorch's defaults: an epsilon of 1e-5 and a momentum of 0.1.
func NewBatchNorm(channels int) *BatchNorm {
	return &BatchNorm{
		Weight: tensor.Ones(tensor.F32, channels).RequireGrad(), Bias: tensor.Zeros(tensor.F32, channels).RequireGrad(),
		RunningMean: tensor.Zeros(tensor.F32, channels), RunningVar: tensor.Ones(tensor.F32, channels), Batches: tensor.Zeros(tensor.I64),
		Eps: 1e-5, Momentum: 0.1,
	}
}

// Forward normalizes x [batch, channels, sizes...], and keeps its dtype.
func (n *BatchNorm) Forward(x *tensor.Tensor) *tensor.Tensor {
	planes := planesOf("BatchNorm", x, n.RunningMean, n.RunningVar, n.Weight, n.Bias)
	mean, variance := n.RunningMean, n.RunningVar
	if n.Training() {
		count := float64(planes.Dim(0) * planes.Dim(2))
		if count < 2 {
			trace.Failf("BatchNorm: training needs several values for each channel, and the shape is %v", x.Shape())
		}
		mean, variance = planes.Mean(0, 2), planes.Var(0, 0, 2)
		tensor.NoGrad(func() {
			n.RunningMean.LerpInPlace(mean, n.Momentum)
			n.RunningVar.LerpInPlace(variance.Scale(count/(count-1)), n.Momentum)
			n.Batches.AddInPlace(tensor.Scalar(1))
		})
	}
	normal := planes.Sub(mean.Unsqueeze(1)).Mul(variance.To(planes.DType()).AddScalar(n.Eps).Rsqrt().Unsqueeze(1))
	return perChannel(normal, n.Weight, n.Bias).Reshape(x.Shape()...).To(x.DType())
}

// Members has "weight", "bias", "running_mean", "running_var" and "num_batches_tracked".
func (n *BatchNorm) Members() Group {
	members := weightAndBias(n.Weight, n.Bias)
	members["running_mean"], members["running_var"] = Parameter(n.RunningMean), Parameter(n.RunningVar)
	members["num_batches_tracked"] = Parameter(n.Batches)
	return members
}

// GroupNorm gives each of a sample's groups of consecutive channels a mean of 0 and a variance of 1. With a group
// for each channel it is an instance norm.
type GroupNorm struct {
	Groups       int
	Weight, Bias *tensor.Tensor // [channels], or nil for none
	Eps          float64        // added to the variance
}

// NewGroupNorm returns a layer with PyTorch's epsilon of 1e-5. It panics unless the groups divide the channels.
func NewGroupNorm(groups, channels int) *GroupNorm {
	wantGroups("NewGroupNorm", groups, channels)
	return &GroupNorm{groups, tensor.Ones(tensor.F32, channels).RequireGrad(), tensor.Zeros(tensor.F32, channels).RequireGrad(), 1e-5}
}

// Forward normalizes x [batch, channels, sizes...], and keeps its dtype.
func (n *GroupNorm) Forward(x *tensor.Tensor) *tensor.Tensor {
	planes := planesOf("GroupNorm", x, n.Weight, n.Bias)
	wantGroups("GroupNorm", n.Groups, x.Dim(1))
	normal := tensor.LayerNorm(planes.Reshape(x.Dim(0), n.Groups, x.Dim(1)/n.Groups*planes.Dim(2)), 1, nil, nil, n.Eps)
	return perChannel(normal.Reshape(planes.Shape()...), n.Weight, n.Bias).Reshape(x.Shape()...).To(x.DType())
}

// Members has "weight" and "bias".
func (n *GroupNorm) Members() Group { return weightAndBias(n.Weight, n.Bias) }

func wantGroups(op string, groups, channels int) {
	if groups < 1 || channels%groups != 0 {
		trace.Failf("%s: %d channels do not form %d groups", op, channels, groups)
	}
}

// planesOf returns x as [batch, channels, the rest], in at least F32. Each weight is nil, or has a number for each channel.
func planesOf(op string, x *tensor.Tensor, weights ...*tensor.Tensor) *tensor.Tensor {
	shape := x.Shape()
	if len(shape) < 2 || !x.DType().IsFloat() {
		trace.Failf("%s: the input is %s%v, where floats [batch channels sizes...] are needed", op, x.DType(), shape)
	}
	for _, w := range weights {
		if w != nil && !slices.Equal(w.Shape(), shape[1:2]) {
			trace.Failf("%s: the input %v has %d channels, and the layer %v", op, shape, shape[1], w.Shape())
		}
	}
	return x.Reshape(shape[0], shape[1], graph.Len(shape[2:])).To(graph.Wide(x.DType()))
}

func perChannel(planes, weight, bias *tensor.Tensor) *tensor.Tensor {
	if weight != nil {
		planes = planes.Mul(weight.Unsqueeze(1))
	}
	if bias != nil {
		planes = planes.Add(bias.Unsqueeze(1))
	}
	return planes
}
