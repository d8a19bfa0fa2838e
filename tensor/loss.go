package tensor

import (
	"github.com/gocompile/gocompile/graph"
	"github.com/gocompile/gocompile/trace"
)

// CrossEntropy returns, for each row of logits [N, V], minus the logarithm of its softmax at the class
// in targets [N]. A row whose target is ignore has a loss of zero, and gives no gradient.
//
// In a compiled function, logits that come straight from a matrix product are computed a few rows at a
// time, and never exist whole.
func CrossEntropy(logits, targets *Tensor, ignore int) *Tensor {
	x, y := floats("CrossEntropy", logits), integers("CrossEntropy", targets)
	if x.Rank() != 2 || y.Rank() != 1 || x.Dim(0) != y.Dim(0) {
		trace.Failf("CrossEntropy: logits of shape %v and targets of shape %v, where [N V] and [N] are needed", x.Shape(), y.Shape())
	}
	r := trace.Begin("CrossEntropy", x, y)
	classes := r.Cast(r.Read(y), I64)
	ignored := r.Apply(graph.Eq, classes, r.Emit(graph.Const, classes.Type, graph.Attr{Value: graph.Bits(ignore)}))
	r.Emit(graph.CheckIndex, graph.Type{}, graph.Attr{Index: x.Dim(1), Text: "CrossEntropy"}, r.Apply(graph.Where, ignored, r.Const(classes.Type, 0), classes))
	losses := r.Emit(graph.CrossEntropy, graph.Type{}, graph.Attr{Index: ignore}, widened(r, r.Read(x)), classes)
	if trace.Autocast() == graph.None {
		losses = narrowed(r, losses, x.DType())
	}
	return (*Tensor)(r.Result(losses))
}
