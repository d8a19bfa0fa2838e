package train

import (
	"errors"
	"strconv"

	"github.com/gocompile/gocompile"
	"github.com/gocompile/gocompile/cmd/gocompile/internal/dataset"
	"github.com/gocompile/gocompile/nn"
	"github.com/gocompile/gocompile/nn/decoder"
	"github.com/gocompile/gocompile/tensor"
)

// routerBalance returns the weight of the routers' load-balancing loss.
func (o Options) routerBalance(model *decoder.Model) (float64, error) {
	weight, _ := strconv.ParseFloat(o.RouterBalance, 64)
	switch {
	case model.HasRouters() && o.RouterBalance == "":
		return model.RouterLoss(), nil
	case !model.HasRouters() && weight > 0:
		return 0, errors.New("--router-balance needs a mixture of experts, and the model has none")
	}
	return weight, nil
}

// batchLoss returns the function that gives a micro-batch's summed loss. If the batch says which tokens are padding, each
// target also bears the routers' balancing loss, with the given weight.
func (o Options) batchLoss(model *decoder.Model, balance float64, with []gocompile.Option) func(microBatch) *tensor.Tensor {
	forward := compileIf(o.Compile.Model, func(ids, positions, filled *tensor.Tensor) (logits, imbalance *tensor.Tensor) {
		switch {
		case filled != nil:
			return model.ForwardBalanced(ids, positions, filled)
		case positions != nil:
			return model.ForwardPacked(ids, positions), nil
		}
		return model.Forward(ids), nil
	}, with)
	lossOf := compileIf(o.Compile.Loss, func(logits, imbalance, targets *tensor.Tensor) *tensor.Tensor {
		loss := nn.CrossEntropy(logits, targets, nn.Sum)
		if imbalance == nil {
			return loss
		}
		count := targets.Ne(tensor.Scalar(dataset.Ignore)).To(tensor.F32).Sum()
		return loss.Add(imbalance.Mul(count).Scale(balance))
	}, with)
	return func(b microBatch) (loss *tensor.Tensor) {
		tensor.Autocast(precisions[o.DType].products, func() {
			logits, imbalance := forward(b.ids, b.positions, b.filled)
			loss = lossOf(logits, imbalance, b.targets)
		})
		return loss
	}
}
