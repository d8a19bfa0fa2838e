package tensor

import (
	"math"

	"github.com/gocompile/gocompile/graph"
	"github.com/gocompile/gocompile/trace"
)

// Seed restarts the process's random numbers. Each is a function of the seed, of how many random
// operations came before it, and of its position, so eager, compiled and recomputed runs agree.
func Seed(seed uint64) { trace.SetGenerator(seed, 0) }

// RandomState is the whole state of the process's random numbers. It can be stored in any way, and
// means the same in every process.
type RandomState struct {
	Seed  uint64 // as given to [Seed]
	Draws uint64 // how far the numbers have advanced since
}

// SaveRandom returns the present state. In a compiled function it is no break, and counts the
// operations recorded so far.
func SaveRandom() RandomState {
	seed, draws := trace.Generator()
	return RandomState{seed, draws}
}

// RestoreRandom makes the random numbers that followed a state come again. A compiled call that fails
// undoes it, as it does [Seed].
func RestoreRandom(s RandomState) { trace.SetGenerator(s.Seed, s.Draws) }

// Rand returns F32 numbers drawn uniformly from [0, 1).
func Rand(shape ...int) *Tensor {
	shape = trace.CheckShape("Rand", F32, shape)
	r := trace.Begin("Rand")
	return (*Tensor)(r.Result(uniform(r, shape)))
}

// Randn returns F32 numbers drawn from the standard normal distribution.
func Randn(shape ...int) *Tensor {
	shape = trace.CheckShape("Randn", F32, shape)
	r := trace.Begin("Randn")
	// The Box-Muller transform.
	u, v := uniform(r, shape), uniform(r, shape)
	logarithm := r.Apply(graph.Log, r.Apply(graph.Sub, r.Const(u.Type, 1), u))
	radius := r.Apply(graph.Sqrt, r.Apply(graph.Mul, logarithm, r.Const(u.Type, -2)))
	return (*Tensor)(r.Result(r.Apply(graph.Mul, radius, r.Apply(graph.Cos, r.Apply(graph.Mul, v, r.Const(v.Type, 2*math.Pi))))))
}

// Dropout zeroes each element with probability p, and divides the others by 1 - p.
func (t *Tensor) Dropout(p float64) *Tensor {
	if floats("Dropout", t); !(p >= 0 && p <= 1) {
		trace.Failf("Dropout: %v is not a probability", p)
	}
	if x := t.in("Dropout"); x.IsTransposedPiece() {
		t = (*Tensor)(x.View(x.Layout())) // the number that an element draws depends on the number of columns
	}
	scale := 0.0
	if p < 1 {
		scale = 1 / (1 - p)
	}
	return computed("Dropout", floating, func(r *trace.Recorder, x, _, _ node) node {
		drawn := uniform(r, x.Shape)
		kept := r.Apply(graph.Le, splat(r, drawn, p), drawn)
		return r.Apply(graph.Mul, x, r.Apply(graph.Where, kept, splat(r, x, scale), r.Const(x.Type, 0)))
	}).of(t)
}

func uniform(r *trace.Recorder, shape []int) node {
	return r.Emit(graph.Uniform, graph.Type{Shape: shape}, graph.Attr{}, r.Draw(nil, graph.Len(shape)))
}
