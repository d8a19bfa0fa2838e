package nn

import "github.com/gocompile/gocompile/tensor"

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

// CrossEntropy is the negative log-probability that logits [..., classes] give to
// the integer targets [...].
//
// When the logits are a matrix product in the same compiled function, the two are
// fused, and the logits never exist whole.
func CrossEntropy(logits, targets *tensor.Tensor, r Reduction) *tensor.Tensor {
	classes := logits.Dim(-1)
	losses := tensor.CrossEntropy(logits.Reshape(-1, classes), targets.Reshape(targets.Len()), IgnoreIndex)
	switch r {
	case Sum:
		return losses.Sum()
	case None:
		return losses.Reshape(targets.Shape()...)
	}
	counted := targets.Ne(tensor.Scalar(IgnoreIndex)).To(tensor.F32).Sum()
	return losses.Sum().Div(counted)
}
