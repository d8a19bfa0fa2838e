package nn

import (
	"math"

	"github.com/gocompile/gocompile/tensor"
	"github.com/gocompile/gocompile/trace"
)

// MultiheadAttention is PyTorch's, with the batch first, and with keys and values as wide as the queries.
type MultiheadAttention struct {
	Mode
	Heads    int
	InWeight *tensor.Tensor // [3·width, width]: the projections of queries, keys and values
	InBias   *tensor.Tensor // [3·width], or nil for none
	Out      *Linear
	Dropout  float64 // of the attention weights, while it is training
}

// NewMultiheadAttention returns a layer initialized as PyTorch does it. It panics unless the heads divide the width.
func NewMultiheadAttention(width, heads int) *MultiheadAttention {
	if heads < 1 || width < 1 || width%heads != 0 {
		trace.Failf("NewMultiheadAttention: a width of %d does not form %d heads", width, heads)
	}
	return &MultiheadAttention{
		Heads:    heads,
		InWeight: uniformWithin(math.Sqrt(6/float64(4*width)), 3*width, width),
		InBias:   tensor.Zeros(tensor.F32, 3*width).RequireGrad(),
		Out:      &Linear{Weight: uniformWeight(width, width, width), Bias: tensor.Zeros(tensor.F32, width).RequireGrad()},
	}
}

// Forward maps queries [batch, Sq, width], and keys and values [batch, Sk, width], to [batch, Sq, width]. A boolean
// mask broadcasts to [batch, heads, Sq, Sk] and says which keys a query sees, where those of PyTorch's layer say which it does not.
func (a *MultiheadAttention) Forward(query, key, value *tensor.Tensor, o tensor.SDPAOptions) *tensor.Tensor {
	width := a.InWeight.Dim(1)
	inputs := []*tensor.Tensor{query, key, value}
	for _, x := range inputs {
		if x.Rank() != 3 || x.Dim(2) != width {
			trace.Failf("MultiheadAttention: an input has the shape %v, where [batch length %d] is needed", x.Shape(), width)
		}
	}
	projections := func(x *tensor.Tensor, first, count int) []*tensor.Tensor {
		rows := Linear{Weight: a.InWeight.Narrow(0, first*width, count*width)}
		if a.InBias != nil {
			rows.Bias = a.InBias.Narrow(0, first*width, count*width)
		}
		return rows.Forward(x).Reshape(x.Dim(0), x.Dim(1), count*a.Heads, width/a.Heads).Transpose(1, 2).Chunk(count, 1)
	}
	var parts []*tensor.Tensor
	for first := 0; first < len(inputs); first = len(parts) { // one product serves the inputs that are the same
		count := 1
		for first+count < len(inputs) && inputs[first+count] == inputs[first] {
			count++
		}
		parts = append(parts, projections(inputs[first], first, count)...)
	}
	if a.Training() && a.Dropout != 0 {
		o.Dropout = 1 - (1-o.Dropout)*(1-a.Dropout)
	}
	return a.Out.Forward(tensor.ScaledDotProductAttention(parts[0], parts[1], parts[2], o).Transpose(1, 2).Reshape(query.Shape()...))
}

// Members has "in_proj_weight", "in_proj_bias" and "out_proj".
func (a *MultiheadAttention) Members() Group {
	return Group{"in_proj_weight": Parameter(a.InWeight), "in_proj_bias": Parameter(a.InBias), "out_proj": a.Out}
}
