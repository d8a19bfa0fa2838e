package float8

import (
	"github.com/gocompile/gocompile/graph"
	"github.com/gocompile/gocompile/runtime/ranks"
	"github.com/gocompile/gocompile/tensor"
	"github.com/gocompile/gocompile/trace"
)

// weight is a matrix or a stack of them, and what was last precomputed for it.
type weight struct {
	values *trace.Tensor
	amax   knownAmax     // of its first matrix; the others follow
	of     trace.Version // the values that amax holds for
}

// knownAmax is an element of a precomputed vector. The zero value leaves a product to find its own.
type knownAmax struct {
	all *trace.Tensor
	at  int
}

// over returns the amax of each element of a matrix, or of a stack that starts with k's matrix.
func (k knownAmax) over(r *trace.Recorder, shape []int) *graph.Node {
	strides := make([]int, len(shape))
	if len(shape) == 3 && shape[0] > 1 {
		strides[0] = 1
	}
	return r.View(r.Read(k.all), graph.Layout{Shape: shape, Strides: strides, Offset: k.at})
}

func (w *weight) matrices() int { return graph.Len(w.values.WholeShape()[:w.values.Rank()-2]) }

// isShard reports whether w now stands for one rank's rows. It does not while it is gathered.
func (w *weight) isShard() bool { return w.values.Sharding() != nil && !w.values.Sharding().Replicated }

// held returns which of w's matrices this rank has, or has rows of.
func (w *weight) held() (first, count int) {
	if w.isShard() && w.values.Rank() == 3 {
		return w.values.Sharding().Rows(ranks.Current().Rank)
	}
	return 0, w.matrices()
}

func (w *weight) isFresh() bool {
	return w.amax.all != nil && !w.amax.all.IsLost() && w.of == w.values.Version()
}

// amaxOf returns what is known of matrix, which is w's i-th unless its layer has been given another weight.
func (w *weight) amaxOf(matrix *tensor.Tensor, i int) knownAmax {
	if !w.isFresh() || matrix == nil || (*trace.Tensor)(matrix).Version() != w.of || matrix.Len()*w.matrices() != graph.Len(w.values.Shape()) {
		return knownAmax{}
	}
	return knownAmax{w.amax.all, w.amax.at + i}
}

// PrecomputeScales finds the tensorwise scales of all the weights that have changed, in one kernel and,
// if they are sharded, one all-reduce. Call it after the optimizer's step, inside or outside a compiled
// function, and on all ranks. It needs no value on the host.
//
// It only saves time: a weight that has changed since gets a new scale when it is used. Rowwise scales
// are always found by the kernel that casts.
func (l *Layers) PrecomputeScales() {
	l.refresh(false)
	l.refresh(true)
}

// refresh finds the amax of the stale weights that are shards, or of those that are not.
func (l *Layers) refresh(shards bool) {
	var stale []*weight
	for _, w := range l.weights {
		if w.isShard() == shards && !w.isFresh() {
			stale = append(stale, w)
		}
	}
	if len(stale) == 0 {
		return
	}
	all := trace.Region(func() *trace.Tensor {
		r := trace.Begin("PrecomputeScales")
		var amaxes []*graph.Node
		for _, w := range stale {
			amaxes = append(amaxes, w.recordAmaxes(r)...)
		}
		own := r.Result(r.Apply(graph.Concat, amaxes...))
		if shards {
			return trace.AllMax(own)[0]
		}
		return own
	})
	all.Keep()
	at := 0
	for _, w := range stale {
		w.amax, w.of = knownAmax{all, at}, w.values.Version()
		at += w.matrices()
	}
}

// recordAmaxes returns the parts of a vector with the amax of what this rank has of each matrix. They all
// take the same kernel, whatever their shapes.
func (w *weight) recordAmaxes(r *trace.Recorder) []*graph.Node {
	least := func(n int) *graph.Node {
		return r.Const(graph.Type{DType: graph.F32, Shape: []int{n}}, graph.LeastAmax)
	}
	first, count := w.held()
	length := graph.Len(w.values.Shape()[w.values.Rank()-2:])
	flat := r.ReadReshaped(w.values.Detach(), count*length)
	parts := []*graph.Node{least(first)}
	for i := range count {
		sizes := r.Apply(graph.Abs, r.Cast(r.View(flat, graph.RowMajor(flat.Shape).Narrow(0, i*length, length)), graph.F32))
		largest := r.Emit(graph.ReduceMax, graph.Type{}, graph.Attr{Axes: graph.Axis(0)}, sizes)
		parts = append(parts, r.Apply(graph.Max, largest, least(1)))
	}
	return append(parts, least(w.matrices()-first-count))
}
