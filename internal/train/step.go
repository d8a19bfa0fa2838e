package train

import (
	"math"
	"slices"

	"github.com/gocompile/gocompile"
	"github.com/gocompile/gocompile/nn"
	"github.com/gocompile/gocompile/nn/llama"
	"github.com/gocompile/gocompile/nn/optim"
	"github.com/gocompile/gocompile/tensor"
)

// A microBatch is token ids and the target that follows each, both [rows, width].
type microBatch struct{ ids, targets *tensor.Tensor }

// A stepFunc is one optimizer step over micro-batches that have tokens targets in
// all. It returns their summed loss, and the gradients' norm before clipping.
type stepFunc func(batches []microBatch, tokens int, lr float64) (loss, norm *tensor.Tensor)

// notFinite is the message of the check that a step makes before it changes any weight.
const notFinite = "the loss or the gradient norm is not finite"

// newStep adapts model as o asks and returns its training step and optimizer. Whatever it
// compiles gets the given options.
func newStep(model *llama.Model, o Options, warn func(string), with ...gocompile.Option) (stepFunc, *optim.AdamW, error) {
	if o.LoRA.Rank > 0 {
		if err := model.AddLoRA(o.LoRA, o.LoRATargets...); err != nil {
			return nil, nil, err
		}
	}
	o.offload(model)
	precision := precisions[o.DType]
	model.SetDType(precision.weights)
	inFloat8 := useFloat8(model, o, warn)
	if o.CheckpointActivations {
		model.WrapBlocks(checkpointed)
	}
	model.WrapBlocks(func(block llama.Block) llama.Block { return compileIf(o.Compile.Blocks, block, with) })

	params := slices.DeleteFunc(model.Parameters(), func(p *tensor.Tensor) bool { return !p.RequiresGrad() })
	opt := optim.NewAdamW(params, o.LR)
	opt.WeightDecay = o.WeightDecay
	clip := o.Clip
	if clip == 0 {
		clip = math.Inf(1)
	}

	forward := compileIf(o.Compile.Model, model.Forward, with)
	lossOf := compileIf(o.Compile.Loss, func(logits, targets *tensor.Tensor) *tensor.Tensor {
		return nn.CrossEntropy(logits, targets, nn.Sum)
	}, with)
	scaleGrads := compileIf(o.Compile.ScaleGrads, func(factor float64) {
		optim.ScaleGrads(params, factor)
	}, with)
	update := compileIf(o.Compile.Optimizer, func(loss *tensor.Tensor, lr float64) *tensor.Tensor {
		norm := optim.ClipGradNorm(params, clip)
		if !o.unchecked {
			gocompile.Check(loss.IsFinite().And(norm.IsFinite()), notFinite)
		}
		opt.LR = lr
		opt.Step()
		inFloat8.PrecomputeScales()
		opt.ZeroGrad()
		return norm
	}, with)

	inFloat8.PrecomputeScales() // the first step then has the plan of the others
	return compileIf(o.Compile.All, func(batches []microBatch, tokens int, lr float64) (total, norm *tensor.Tensor) {
		for _, b := range batches {
			var loss *tensor.Tensor
			tensor.Autocast(precision.products, func() { loss = lossOf(forward(b.ids), b.targets) })
			loss.Backward()
			if total == nil {
				total = loss.Detach()
			} else {
				total = total.Add(loss.Detach())
			}
		}
		total = o.overRanks(total)
		scaleGrads(1 / float64(tokens))
		return total, update(total, lr)
	}, with), opt, nil
}

func compileIf[F any](wanted bool, fn F, with []gocompile.Option) F {
	if wanted {
		return gocompile.Compile(fn, with...)
	}
	return fn
}

// checkpointed recomputes block in the backward pass, rather than keep its activations.
func checkpointed(block llama.Block) llama.Block {
	return func(x *tensor.Tensor, at llama.Positions) *tensor.Tensor {
		return tensor.Checkpoint(func() *tensor.Tensor { return block(x, at) })
	}
}

// catchTensorError, when deferred, turns a panic of package tensor into *err.
func catchTensorError(err *error) {
	switch cause := recover().(type) {
	case nil:
	case *tensor.Error:
		*err = cause
	default:
		panic(cause)
	}
}
