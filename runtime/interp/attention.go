package interp

import (
	"iter"
	"math"
	"slices"

	"github.com/gocompile/gocompile/graph"
)

// attention gives a row with no position left, or only scores of -∞, zeros and an lse of -∞.
func (m machine) attention(n *graph.Node, args []value) (value, error) {
	a, err := m.newAttender(n, args)
	if err != nil {
		return value{}, err
	}
	types := n.Results()
	out, lse := make([]float64, types[0].Len()), make([]float64, types[1].Len())
	for q := range a.queries() {
		var weights []float64
		weights, lse[q.id] = a.weights(q)
		for j, weight := range weights {
			addScaled(a.vector(out, q.vector), weight*a.factor(q.keys[j]), a.vector(a.v, q.keys[j].vector))
		}
	}
	return value{tuple: []value{fromFloats(types[0], out), fromFloats(types[1], lse)}}, nil
}

// attentionGrad computes the weights again instead of reading the operands out and lse, which are
// rounded: beside large scores, an f32 lse no longer normalises them.
func (m machine) attentionGrad(n *graph.Node, args []value) (value, error) {
	a, err := m.newAttender(n, args[:len(args)-3])
	if err != nil {
		return value{}, err
	}
	dout := args[len(args)-1].floats()
	dq, dk, dv := make([]float64, len(a.q)), make([]float64, len(a.k)), make([]float64, len(a.v))
	for q := range a.queries() {
		weights, _ := a.weights(q)
		g, dweights := a.vector(dout, q.vector), make([]float64, len(weights))
		for j := range weights {
			dweights[j] = a.factor(q.keys[j]) * dot(g, a.vector(a.v, q.keys[j].vector))
		}
		mean := dot(weights, dweights)
		for j, weight := range weights {
			k := q.keys[j]
			dproduct := weight * (dweights[j] - mean) * a.slope(k) * a.scale
			if a.slope(k) == 0 {
				dproduct = 0
			}
			addScaled(a.vector(dq, q.vector), dproduct, a.vector(a.k, k.vector))
			addScaled(a.vector(dk, k.vector), dproduct, a.vector(a.q, q.vector))
			addScaled(a.vector(dv, k.vector), weight*a.factor(k), g)
		}
	}
	types := n.Results()
	return value{tuple: []value{fromFloats(types[0], dq), fromFloats(types[1], dk), fromFloats(types[2], dv)}}, nil
}

// attender is what attention and its gradient have in common.
type attender struct {
	q, k, v        []float64
	scale          float64
	mask           value
	kvHeads, width int
	// Sub's outputs at each position of the mask, or nil for those that there are not.
	changed, slopes, factors []float64
}

// query is one row of the mask.
type query struct {
	id     int // among [B, H, Sq]
	vector int // among q's [B, Sq, H]
	keys   []key
}

// key is a position of a row where the mask is true. No other is ever read.
type key struct {
	id     int // among [B, H, Sq, Sk]
	vector int // among k's [B, Sk, Hkv]
}

func (m machine) newAttender(n *graph.Node, args []value) (*attender, error) {
	k := args[graph.AttentionK]
	a := &attender{
		q: args[graph.AttentionQ].floats(), k: k.floats(), v: args[graph.AttentionV].floats(),
		scale: args[graph.AttentionScale].floats()[0], mask: args[graph.AttentionMask],
		kvHeads: k.layout.Shape[2], width: k.layout.Shape[3],
	}
	if n.Sub == nil {
		return a, nil
	}
	scores := make([]float64, a.mask.layout.Len())
	for q := range a.queries() {
		for _, k := range q.keys {
			scores[k.id] = a.score(q, k)
		}
	}
	score := fromFloats(graph.Type{DType: graph.F32, Shape: a.mask.layout.Shape}, scores)
	inputs := slices.Concat([]value{score}, args[graph.AttentionExtras:])
	values, err := m.run(n.Sub, func(input *graph.Node) (value, error) { return inputs[input.Index], nil })
	if err != nil {
		return nil, err
	}
	a.changed, a.slopes = values[n.Sub.Outputs[0].ID].floats(), values[n.Sub.Outputs[1].ID].floats()
	if n.HasFactor() {
		a.factors = values[n.Sub.Outputs[graph.AttentionFactor].ID].floats()
	}
	return a, nil
}

// queries yields each row of the mask. A query's keys last until the next.
func (a *attender) queries() iter.Seq[query] {
	shape := a.mask.layout.Shape
	batches, heads, height, length := shape[0], shape[1], shape[2], shape[3]
	return func(yield func(query) bool) {
		var keys []key
		for id := range batches * heads * height {
			b, h, i := id/height/heads, id/height%heads, id%height
			kvHead := h / (heads / a.kvHeads)
			keys = keys[:0]
			for j, visible := range a.mask.at(0, b).at(1, h).at(2, i).elements() {
				if visible != 0 {
					keys = append(keys, key{id: id*length + j, vector: (b*length+j)*a.kvHeads + kvHead})
				}
			}
			if !yield(query{id: id, vector: (b*height+i)*heads + h, keys: keys}) {
				return
			}
		}
	}
}

// weights returns the softmax of a query's scores and their log-sum-exp, or no weights if that is -∞.
func (a *attender) weights(q query) (weights []float64, lse float64) {
	weights = make([]float64, len(q.keys))
	for j, k := range q.keys {
		weights[j] = a.score(q, k)
	}
	peak, rest := logSumExp(weights)
	if math.IsInf(peak, -1) {
		return nil, peak
	}
	for j, score := range weights {
		weights[j] = math.Exp(score - peak - rest)
	}
	return weights, peak + rest
}

func (a *attender) score(q query, k key) float64 {
	if a.changed != nil {
		return a.changed[k.id]
	}
	return a.scale * dot(a.vector(a.q, q.vector), a.vector(a.k, k.vector))
}

func (a *attender) slope(k key) float64 {
	if a.slopes != nil {
		return a.slopes[k.id]
	}
	return 1
}

func (a *attender) factor(k key) float64 {
	if a.factors != nil {
		return a.factors[k.id]
	}
	return 1
}

func (a *attender) vector(numbers []float64, i int) []float64 { return row(numbers, i, a.width) }
