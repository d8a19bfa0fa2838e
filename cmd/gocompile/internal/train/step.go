package train

import (
	"math"
	"slices"

	"github.com/gocompile/gocompile"
	"github.com/gocompile/gocompile/cmd/gocompile/internal/dataset"
	"github.com/gocompile/gocompile/nn/decoder"
	"github.com/gocompile/gocompile/nn/optim"
	"github.com/gocompile/gocompile/tensor"
)

// A microBatch is token ids and the target that follows each, all [rows, width]. Only packed rows have positions.
// Which tokens are no padding is given only for the routers' balancing loss.
type microBatch struct{ ids, targets, positions, filled *tensor.Tensor }

func newMicroBatch(b dataset.Batch) microBatch {
	m := microBatch{ids: tensor.FromSlice(b.IDs, b.Rows, b.Width), targets: tensor.FromSlice(b.Targets, b.Rows, b.Width)}
	if b.Positions != nil {
		m.positions = tensor.FromSlice(b.Positions, b.Rows, b.Width)
	}
	return m
}

func (m microBatch) free() {
	for _, t := range []*tensor.Tensor{m.ids, m.targets, m.positions, m.filled} {
		if t != nil {
			t.Free()
		}
	}
}

// A batchSource makes a step's micro-batch i when its turn comes, so that they are never all in memory.
type batchSource func(i int) microBatch

// maxUnrolled is the most micro-batches that one graph takes. In a step with more, all but the last go through a
// graph of one micro-batch, so that neither planning nor memory grows with their number.
const maxUnrolled = 4

// A stepper is a model's training step, compiled as the options ask.
type stepper struct {
	// train is one optimizer step over micro-batches that have tokens targets in all. It returns
	// their summed loss, and the gradients' norm before clipping.
	train func(batches batchSource, tokens int, lr float64) (loss, norm *tensor.Tensor)
	// evaluate returns the summed loss of every rank's micro-batch, and changes nothing.
	evaluate  func(microBatch) *tensor.Tensor
	optimizer *optim.AdamW
	balanced  bool // train adds the routers' balancing loss
}

// notFinite is the message of the check that a step makes before it changes any weight.
const notFinite = "the loss or the gradient norm is not finite"

// newStep adapts model as o asks and returns its step. Whatever it compiles for training
// gets the given options.
func newStep(model *decoder.Model, o Options, warn func(string), with ...gocompile.Option) (stepper, error) {
	if o.Quantize != "" {
		model.Quantize()
	}
	if o.LoRA.Rank > 0 {
		if err := model.AddLoRA(o.LoRA, o.LoRATargets...); err != nil {
			return stepper{}, err
		}
	}
	withRoom, err := o.withExpertParallelism(model, warn)
	if err != nil {
		return stepper{}, err
	}
	o.offload(model)
	precision := precisions[o.DType]
	model.SetDType(precision.weights)
	inFloat8 := useFloat8(model, o, warn)
	if o.CheckpointActivations {
		model.WrapBlocks(checkpointed)
	}
	model.WrapBlocks(func(block decoder.Block) decoder.Block { return compileIf(o.Compile.Blocks, block, with) })

	params := slices.DeleteFunc(model.Parameters(), func(p *tensor.Tensor) bool { return !p.RequiresGrad() })
	opt := optim.NewAdamW(params, o.LR)
	opt.WeightDecay = o.WeightDecay
	clip := o.Clip
	if clip == 0 {
		clip = math.Inf(1)
	}

	balance, err := o.routerBalance(model)
	if err != nil {
		return stepper{}, err
	}
	batchLoss := o.batchLoss(model, balance, with)
	evaluate := compileIf(o.Compile != Parts{}, func(b microBatch) (loss *tensor.Tensor) {
		tensor.NoGrad(func() { loss = o.overRanks(batchLoss(b)) })
		return loss
	}, nil)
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
	backward := func(b microBatch, total *tensor.Tensor) *tensor.Tensor {
		loss := batchLoss(b)
		if loss.Backward(); total == nil {
			return loss.Detach()
		}
		return total.Add(loss.Detach())
	}
	sums := o.newDeferredSums(model)
	accumulate := compileIf(o.Compile.All, backward, with)
	finish := compileIf(o.Compile.All, func(batches []microBatch, total *tensor.Tensor, tokens int, lr float64) (loss, norm *tensor.Tensor) {
		sums.begin()
		for _, b := range batches {
			total = backward(b, total)
		}
		sums.Reduce()
		total = o.overRanks(total)
		scaleGrads(1 / float64(tokens))
		return total, update(total, lr)
	}, with)
	train := func(batches batchSource, tokens int, lr float64) (total, norm *tensor.Tensor) {
		defer sums.end()
		var last []microBatch
		for i := range o.Accum {
			if b := batches(i); o.Accum > maxUnrolled && i < o.Accum-1 {
				sums.begin()
				total = accumulate(b, total)
				b.free()
			} else {
				last = append(last, b)
				defer b.free()
			}
		}
		return finish(last, total, tokens, lr)
	}
	return stepper{train, evaluate, opt, balance > 0}.retrying(withRoom), nil
}

func compileIf[F any](wanted bool, fn F, with []gocompile.Option) F {
	if wanted {
		return gocompile.Compile(fn, with...)
	}
	return fn
}

// checkpointed recomputes block in the backward pass, rather than keep its activations.
func checkpointed(block decoder.Block) decoder.Block {
	return func(x *tensor.Tensor, at decoder.Positions) *tensor.Tensor {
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
