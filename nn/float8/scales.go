package float8

import (
	"slices"

	"github.com/gocompile/gocompile/graph"
	"github.com/gocompile/gocompile/tensor"
	"github.com/gocompile/gocompile/trace"
)

// weight is a matrix or a stack of them, and what was last precomputed for it.
type weight struct {
	values *tensor.Tensor
	amax   knownAmax     // of its first matrix; the others follow
	of     trace.Version // the values that amax holds for
}

// knownAmax is an element of a precomputed vector. The zero value leaves a product to find its own.
type knownAmax struct {
	all *trace.Tensor
	at  int
}

func (k knownAmax) view() *trace.Tensor { return k.all.View(k.all.Layout().Narrow(0, k.at, 1)) }

func (w *weight) matrices() int { return graph.Len(w.values.Shape()[:w.values.Rank()-2]) }

func (w *weight) isFresh() bool {
	return w.amax.all != nil && !w.amax.all.IsLost() && w.of == (*trace.Tensor)(w.values).Version()
}

// amaxOf returns what is known of matrix, which is w's i-th unless its layer has been given another weight.
func (w *weight) amaxOf(matrix *tensor.Tensor, i int) knownAmax {
	if !w.isFresh() || matrix == nil || (*trace.Tensor)(matrix).Version() != w.of || matrix.Len()*w.matrices() != w.values.Len() {
		return knownAmax{}
	}
	return knownAmax{w.amax.all, w.amax.at + i}
}

// PrecomputeScales finds the tensorwise scales of all the weights that have changed, in one kernel. Call it
// after the optimizer's step, inside or outside a compiled function. It needs no value on the host.
//
// It only saves time: a layer whose weight has changed since finds its own scale. Rowwise scales are
// always found by the kernel that casts.
func (l *Layers) PrecomputeScales() {
	stale := slices.DeleteFunc(slices.Clone(l.weights), (*weight).isFresh)
	if len(stale) == 0 {
		return
	}
	r := trace.Begin("PrecomputeScales")
	var amaxes []*graph.Node
	for _, w := range stale {
		amaxes = append(amaxes, w.recordAmaxes(r)...)
	}
	all := r.Result(r.Emit(graph.Concat, graph.Type{}, graph.Attr{}, amaxes...))
	all.Keep()
	at := 0
	for _, w := range stale {
		w.amax, w.of = knownAmax{all, at}, (*trace.Tensor)(w.values).Version()
		at += w.matrices()
	}
}

// recordAmaxes returns that of each matrix, as [1]. They all take the same kernel, whatever their shapes.
func (w *weight) recordAmaxes(r *trace.Recorder) []*graph.Node {
	amaxes := make([]*graph.Node, w.matrices())
	length := w.values.Dim(-2) * w.values.Dim(-1)
	flat := r.ReadReshaped((*trace.Tensor)(w.values).Detach(), len(amaxes)*length)
	for i := range amaxes {
		sizes := r.Apply(graph.Abs, r.Cast(r.View(flat, graph.RowMajor(flat.Shape).Narrow(0, i*length, length)), graph.F32))
		largest := r.Emit(graph.ReduceMax, graph.Type{}, graph.Attr{Axes: graph.Axis(0)}, sizes)
		amaxes[i] = r.Apply(graph.Max, largest, r.Const(largest.Type, graph.LeastAmax))
	}
	return amaxes
}
