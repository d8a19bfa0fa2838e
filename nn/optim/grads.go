// Package optim updates parameters from their gradients: optimizers, gradient
// scaling and clipping, and learning-rate schedules.
//
// Each is a plain loop over the parameters, which a compiled function turns into
// a foreach kernel. A parameter with no gradient is skipped, and one that is
// listed twice counts once. All state that a step changes is held in tensors, so
// a compiled step that fails leaves its optimizer as it was.
//
// A BF16 or F16 parameter is updated in F32 and stored with stochastic rounding, so
// that steps too small for its dtype still count on average. So is the state of a BF16
// one, which is BF16 too; that of an F16 one is F32. The rounding depends on the step's
// number and the element's place alone, so a run repeats bit for bit.
package optim

import (
	"maps"
	"math"
	"slices"

	"github.com/gocompile/gocompile/graph"
	"github.com/gocompile/gocompile/internal/tensorfile"
	"github.com/gocompile/gocompile/tensor"
	"github.com/gocompile/gocompile/trace"
)

// An Optimizer updates a fixed list of parameters.
type Optimizer interface {
	// Step updates each parameter that has a gradient.
	Step()
	// ZeroGrad drops the gradients, so that the next backward pass starts afresh.
	ZeroGrad()
}

// ScaleGrads multiplies every gradient by factor.
func ScaleGrads(params []*tensor.Tensor, factor float64) {
	tensor.NoGrad(func() {
		for _, g := range gradients(params) {
			g.ScaleInPlace(factor)
		}
	})
}

// ClipGradNorm scales the gradients down together, so that their L2 norm is at
// most limit. It returns the norm that they had before, as a rank-0 tensor: F32,
// or F64 if a gradient is. With sharded parameters it is the norm over all ranks.
func ClipGradNorm(params []*tensor.Tensor, limit float64) (norm *tensor.Tensor) {
	const eps = 1e-6 // PyTorch's guard against a norm of zero
	grads := gradients(params)
	tensor.NoGrad(func() {
		var total *tensor.Tensor
		if slices.ContainsFunc(params, isShard) {
			byReplicas := map[int][]*tensor.Tensor{} // a shard that several ranks hold counts once
			for _, p := range params {
				if isShard(p) {
					n := tensorfile.ShardingOf(p).Replicas()
					byReplicas[n] = append(byReplicas[n], p)
				}
			}
			shards := tensor.Scalar(0.0)
			for _, n := range slices.Sorted(maps.Keys(byReplicas)) {
				shards = shards.Add(sumOfSquares(gradients(byReplicas[n])).Scale(1 / float64(n)))
			}
			total = sumOfSquares(gradients(slices.DeleteFunc(slices.Clone(params), isShard)))
			total = total.Add((*tensor.Tensor)(trace.AllReduce((*trace.Tensor)(shards))[0]))
		} else {
			total = sumOfSquares(grads)
		}
		norm = total.Sqrt()
		if math.IsInf(limit, 1) {
			return
		}
		factor := tensor.Scalar(limit).Div(norm.AddScalar(eps)).Clamp(0, 1)
		for _, g := range grads {
			g.MulInPlace(factor)
		}
	})
	return norm
}

func sumOfSquares(grads []*tensor.Tensor) *tensor.Tensor {
	total := tensor.Scalar(0.0)
	for _, g := range grads {
		total = total.Add(wide(g).Square().Sum())
	}
	return total
}

func isShard(p *tensor.Tensor) bool {
	s := tensorfile.ShardingOf(p)
	return s != nil && !s.Replicated
}

// vote has the ranks that hold these parameters between them take a step all together, or not at all.
func vote(params []*tensor.Tensor) {
	if slices.ContainsFunc(params, func(p *tensor.Tensor) bool { return tensorfile.ShardingOf(p) != nil }) {
		trace.Vote()
	}
}

func gradients(params []*tensor.Tensor) []*tensor.Tensor {
	grads := make([]*tensor.Tensor, 0, len(params))
	for _, p := range distinct(params) {
		if g := p.Grad(); g != nil {
			grads = append(grads, g)
		}
	}
	return grads
}

func dropGradients(params []*tensor.Tensor) {
	for _, p := range params {
		p.SetGrad(nil)
	}
}

// distinct returns a copy of params without the later mentions of a tensor.
func distinct(params []*tensor.Tensor) []*tensor.Tensor {
	once := make([]*tensor.Tensor, 0, len(params))
	seen := make(map[*tensor.Tensor]bool, len(params))
	for _, p := range params {
		if !seen[p] {
			seen[p] = true
			once = append(once, p)
		}
	}
	return once
}

// averages holds a running average for each parameter, nil until a step needs it.
type averages []*tensor.Tensor

// of returns that of p, which is parameter i.
func (a averages) of(i int, p *tensor.Tensor) *tensor.Tensor {
	return a.typed(i, p, graph.Type{DType: stateType(p), Shape: p.Shape()})
}

// typed is [averages.of] for an average of any type.
func (a averages) typed(i int, p *tensor.Tensor, t graph.Type) *tensor.Tensor {
	switch {
	case a[i] == nil && p.IsShapeOnly():
		trace.Assign(&a[i], tensorfile.ShardedLike(p, tensor.ShapeOnly(t.DType, t.Shape...)))
	case a[i] == nil:
		trace.Assign(&a[i], tensorfile.ShardedLike(p, tensor.Zeros(t.DType, t.Shape...)))
	case a[i].DType() != t.DType:
		trace.Failf("Step: parameter %d is now %s, but its state is %s; make a new optimizer", i, p.DType(), a[i].DType())
	}
	return a[i]
}

// wantWhole refuses shards, for an optimizer whose update of one element depends on the others.
func wantWhole(optimizer string, params []*tensor.Tensor) {
	if i := slices.IndexFunc(params, isShard); i >= 0 {
		trace.Failf("Step: parameter %d is sharded, and %s needs it whole; use AdamW or SGD for it", i, optimizer)
	}
}
