package nn

import (
	"fmt"
	"log/slog"
	"math"
	"runtime"
	"slices"
	"sync"

	"github.com/gocompile/gocompile/graph"
	"github.com/gocompile/gocompile/tensor"
	"github.com/gocompile/gocompile/trace"
)

// This file holds the losses. Each computes on halves in F32 and rounds its result, except under
// [tensor.Autocast], where that stays F32.

// IgnoreIndex is the target of a position that [CrossEntropy] leaves out, such as padding.
const IgnoreIndex = -100

// A Reduction says how the losses of many positions become a result.
type Reduction int

const (
	// Mean averages over the positions that are not ignored. With none, it is NaN.
	Mean Reduction = iota
	// Sum adds the losses up.
	Sum
	// None keeps a loss for each position, 0 where it is ignored.
	None
)

// CrossEntropyOptions changes what [CrossEntropy] computes. The zero value is PyTorch's default.
type CrossEntropyOptions struct {
	// Weight [classes] scales each class's part in the loss. With integer targets, Mean divides by the
	// sum of their weights.
	Weight *tensor.Tensor
	// Ignore is the integer target that is left out, or nil for [IgnoreIndex].
	Ignore *int
	// Smoothing, from 0 to 1, is the share of each target that is spread evenly over all classes.
	Smoothing float64
}

// CrossEntropy is the negative log-probability that logits [..., classes] give to the integer targets
// [...]. Targets that are floats are each class's probability, and have the logits' shape.
//
// When the logits are a matrix product in the same compiled function, the targets are integers and
// there is no smoothing, the two are fused, and the logits never exist whole.
func CrossEntropy(logits, targets *tensor.Tensor, r Reduction, options ...CrossEntropyOptions) *tensor.Tensor {
	const op = "CrossEntropy"
	o, dtype := sole(op, options), lossType(op, logits, targets)
	if logits.Rank() == 0 {
		trace.Failf("%s: the logits have no dimension of classes", op)
	}
	if o.Weight != nil && !slices.Equal(o.Weight.Shape(), []int{logits.Dim(-1)}) {
		trace.Failf("%s: a weight of shape %v for %d classes", op, o.Weight.Shape(), logits.Dim(-1))
	}
	if !(o.Smoothing >= 0 && o.Smoothing <= 1) {
		trace.Failf("%s: a smoothing of %v is not between 0 and 1", op, o.Smoothing)
	}
	if targets.DType().IsFloat() {
		return r.apply(op, o.byProbability(logits, targets), dtype)
	}
	losses, shares := o.byClass(logits, targets)
	if r == Mean {
		return losses.Sum().Div(shares().Sum()).To(dtype)
	}
	return r.apply(op, losses.Reshape(targets.Shape()...), dtype)
}

// byClass returns a vector of losses, and a way to compute the share that each has in their mean.
func (o CrossEntropyOptions) byClass(logits, targets *tensor.Tensor) (*tensor.Tensor, func() *tensor.Tensor) {
	positions, classes := logits.Shape()[:logits.Rank()-1], logits.Dim(-1)
	if graph.Len(positions) != targets.Len() || min(len(positions), targets.Rank()) > 1 && !slices.Equal(positions, targets.Shape()) {
		trace.Failf("CrossEntropy: logits of shape %v and targets of shape %v, where [... classes] and [...] are needed", logits.Shape(), targets.Shape())
	}
	ignore := IgnoreIndex
	if o.Ignore != nil {
		ignore = *o.Ignore
	}
	logits, targets = logits.Reshape(targets.Len(), classes), targets.Reshape(targets.Len())
	losses := widened(tensor.CrossEntropy(logits, targets, ignore))
	ignored := func() *tensor.Tensor { return targets.To(tensor.I64).Eq(tensor.Scalar(ignore)) }
	shares := func() *tensor.Tensor {
		if o.Weight == nil {
			return ignored().Not().To(losses.DType())
		}
		return o.Weight.Take(targets.MaskedFill(ignored(), 0)).To(losses.DType()).MaskedFill(ignored(), 0)
	}
	if o.Weight != nil {
		losses = losses.Mul(shares())
	}
	if o.Smoothing > 0 {
		counted := logits.MaskedFill(ignored().Unsqueeze(1), 0) // a NaN there must reach no gradient
		uniform := o.surprises(counted).Mean(-1).MaskedFill(ignored(), 0)
		losses = losses.Scale(1 - o.Smoothing).Add(uniform.Scale(o.Smoothing))
	}
	return losses, shares
}

func (o CrossEntropyOptions) byProbability(logits, targets *tensor.Tensor) *tensor.Tensor {
	if !slices.Equal(logits.Shape(), targets.Shape()) {
		trace.Failf("CrossEntropy: logits of shape %v and probabilities of shape %v", logits.Shape(), targets.Shape())
	}
	if o.Ignore != nil && *o.Ignore >= 0 {
		trace.Failf("CrossEntropy: targets that are probabilities cannot be ignored")
	}
	if targets = widened(targets); o.Smoothing > 0 {
		targets = targets.Scale(1 - o.Smoothing).AddScalar(o.Smoothing / float64(logits.Dim(-1)))
	}
	return o.surprises(logits).Mul(targets).Sum(-1)
}

// surprises returns each class's weighted negative log-probability.
func (o CrossEntropyOptions) surprises(logits *tensor.Tensor) *tensor.Tensor {
	surprises := widened(logits).LogSoftmax(-1).Neg()
	if o.Weight != nil {
		return surprises.Mul(o.Weight)
	}
	return surprises
}

// BCEOptions changes what [BCEWithLogits] computes. Each weight broadcasts to the logits, or is nil.
type BCEOptions struct {
	Weight         *tensor.Tensor // scales each loss
	PositiveWeight *tensor.Tensor // scales the part of it that is due to the positive class
}

// BCEWithLogits is the binary cross-entropy between the sigmoids of logits and the probabilities in
// targets, which have the same shape. It is finite for any finite logit.
func BCEWithLogits(logits, targets *tensor.Tensor, r Reduction, options ...BCEOptions) *tensor.Tensor {
	const op = "BCEWithLogits"
	o, dtype := sole(op, options), lossType(op, logits, targets)
	if !slices.Equal(logits.Shape(), targets.Shape()) {
		trace.Failf("%s: logits of shape %v and targets of shape %v", op, logits.Shape(), targets.Shape())
	}
	for _, w := range []*tensor.Tensor{o.Weight, o.PositiveWeight} {
		if w != nil && !slices.Equal(broadcast(op, w, logits), logits.Shape()) {
			trace.Failf("%s: a weight of shape %v for logits of shape %v", op, w.Shape(), logits.Shape())
		}
	}
	x := widened(logits)
	y := targets.To(x.DType())
	surprise := x.Neg().Softplus(1, math.Inf(1)) // at the positive class
	if o.PositiveWeight != nil {
		surprise = surprise.Mul(widened(o.PositiveWeight).AddScalar(-1).Mul(y).AddScalar(1))
	}
	losses := y.Neg().AddScalar(1).Mul(x).Add(surprise)
	if o.Weight != nil {
		losses = losses.Mul(o.Weight)
	}
	return r.apply(op, losses, dtype)
}

// MSE is the squared difference between x and targets, which are broadcast to one shape. If that
// stretches both, as for [4, 1] and [4], it warns once.
func MSE(x, targets *tensor.Tensor, r Reduction) *tensor.Tensor {
	return distance("MSE", x, targets, r, (*tensor.Tensor).Square)
}

// L1 is [MSE] for the absolute difference.
func L1(x, targets *tensor.Tensor, r Reduction) *tensor.Tensor {
	return distance("L1", x, targets, r, (*tensor.Tensor).Abs)
}

func distance(op string, x, targets *tensor.Tensor, r Reduction, measure func(*tensor.Tensor) *tensor.Tensor) *tensor.Tensor {
	dtype := lossType(op, x, targets)
	if shape := broadcast(op, x, targets); graph.Len(shape) > max(x.Len(), targets.Len()) {
		warnOfAllPairs(op, x, targets, shape)
	}
	return r.apply(op, measure(widened(x).Sub(widened(targets))), dtype)
}

// warnedAt has the lines that have been warned about.
var warnedAt sync.Map

// warnOfAllPairs tells the caller of a loss, once, that both its operands are stretched. That is nearly always a slip.
func warnOfAllPairs(op string, x, targets *tensor.Tensor, shape []int) {
	_, file, line, _ := runtime.Caller(3)
	at := fmt.Sprintf("%s:%d", file, line)
	if _, warned := warnedAt.LoadOrStore(at, true); !warned {
		slog.Warn(fmt.Sprintf("nn: %s broadcasts shapes %v and %v to %v, and so compares each prediction with other rows' targets; give both one shape",
			op, x.Shape(), targets.Shape(), shape), "at", at)
	}
}

func (r Reduction) apply(op string, losses *tensor.Tensor, dtype tensor.DType) *tensor.Tensor {
	switch r {
	case Mean:
		losses = losses.Mean()
	case Sum:
		losses = losses.Sum()
	case None:
	default:
		trace.Failf("%s: %d is not a reduction", op, r)
	}
	return losses.To(dtype)
}

// lossType checks a loss's operands, and returns the dtype of its result.
func lossType(op string, x, targets *tensor.Tensor) tensor.DType {
	if x == nil || targets == nil {
		trace.Failf("%s: the tensor is nil", op)
	}
	if !x.DType().IsFloat() {
		trace.Failf("%s: needs floats, not %s", op, x.DType())
	}
	dtype := graph.Promote(x.DType(), targets.DType())
	if trace.Autocast() != graph.None {
		return graph.Wide(dtype)
	}
	return dtype
}

// broadcast returns the shape that two operands stretch to.
func broadcast(op string, x, y *tensor.Tensor) []int {
	long, short := x.Shape(), y.Shape()
	if len(short) > len(long) {
		long, short = short, long
	}
	for i, size := range short {
		if d := len(long) - len(short) + i; long[d] == 1 {
			long[d] = size
		} else if size != 1 && size != long[d] {
			trace.Failf("%s: shapes %v and %v do not broadcast: sizes %d and %d differ", op, x.Shape(), y.Shape(), long[d], size)
		}
	}
	return long
}

func widened(x *tensor.Tensor) *tensor.Tensor { return x.To(graph.Wide(x.DType())) }

// sole returns the options that were given, or the zero value.
func sole[Options CrossEntropyOptions | BCEOptions](op string, options []Options) (o Options) {
	if len(options) > 1 {
		trace.Failf("%s: %d sets of options, where one at most is taken", op, len(options))
	}
	if len(options) == 1 {
		o = options[0]
	}
	return o
}
