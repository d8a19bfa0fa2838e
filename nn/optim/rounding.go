package optim

import (
	"github.com/gocompile/gocompile/graph"
	"github.com/gocompile/gocompile/internal/tensorfile"
	"github.com/gocompile/gocompile/runtime/ranks"
	"github.com/gocompile/gocompile/tensor"
	"github.com/gocompile/gocompile/trace"
)

// This file stores the result of an update in a tensor that may be narrower than it.
// Rounding to nearest would drop every change of less than half a unit in the last
// place: in bf16, all weight decay, and the second moment's decay by 0.999.

// wide returns t in the dtype that its update is computed in.
func wide(t *tensor.Tensor) *tensor.Tensor { return t.To(graph.Wide(t.DType())) }

// stateType returns the dtype of a parameter's running averages. Squared gradients are
// too small for F16.
func stateType(p *tensor.Tensor) tensor.DType {
	if p.DType() == tensor.F16 {
		return tensor.F32
	}
	return p.DType()
}

// A rounding stores the new values of one parameter and its state at one step. Its random
// numbers are a function of the step, the stream and the element's index in the whole parameter.
// So it leaves the process's generator alone, and a saved optimizer repeats them on any number of ranks.
type rounding struct {
	step *tensor.Tensor
	// Each store takes the next stream. One noise for them all would be given memory, and cut the kernel in two.
	stream int
	first  int // the index of a shard's first element
}

// streamsPerParameter is the most stores that an update may make.
const streamsPerParameter = 8

// newRounding returns that of p, which is parameter i.
func newRounding(step *tensor.Tensor, i int, p *tensor.Tensor) rounding {
	o := rounding{step: step, stream: i * streamsPerParameter}
	if s := tensorfile.ShardingOf(p); s != nil {
		row, _ := s.Rows(ranks.Current().Rank)
		o.first = row * graph.Len(s.Stacked()[1:])
	}
	return o
}

// noise records the next stream's numbers, which are uniform in [0, 1).
func (o *rounding) noise(r *trace.Recorder, shape []int) *graph.Node {
	// Odd words with no pattern, which keep each stream far from every other.
	const perStep, perStream = 0xd1342543de82ef95, 0xaf251af3b0f025b5
	const perIndex = 0x9e3779b97f4a7c15 // what graph.Uniform adds to its key from one element to the next
	word := graph.Type{DType: tensor.I64}
	key := r.Apply(graph.Mul, r.Read((*trace.Tensor)(o.step)), r.Emit(graph.Const, word, graph.Attr{Value: perStep}))
	key = r.Apply(graph.Add, key, r.Scalar(word, graph.Bits(o.stream)*perStream+graph.Bits(o.first)*perIndex))
	o.stream++
	return r.Emit(graph.Uniform, graph.Type{Shape: shape}, graph.Attr{}, key)
}

// spacings has, for each half, the gap between 1 and the next number, and that between subnormals.
// BF16's subnormals are left to round to nearest: they are F32's too, on which arithmetic is slow.
var spacings = map[tensor.DType]struct{ relative, least float64 }{
	tensor.BF16: {0x1p-7, 0},
	tensor.F16:  {0x1p-10, 0x1p-24},
}

// store sets to to value. A half gets one of value's two neighbours, each with the
// probability that makes the result right on average.
func (o *rounding) store(to, value *tensor.Tensor) {
	if graph.IsFloat8(to.DType()) {
		trace.Failf("Step: a parameter is %s, in which updates would be lost; keep it wider, and see package float8", to.DType())
	}
	spacing, isHalf := spacings[to.DType()]
	if !isHalf {
		to.CopyFrom(value)
		return
	}
	target, exact := (*trace.Tensor)(to), (*trace.Tensor)(value)
	r := trace.Begin("Step", target, exact)
	x := r.Read(exact)
	number := func(v float64) *graph.Node { return r.Const(x.Type, v) }
	round := func(x *graph.Node) *graph.Node { return r.Cast(r.Cast(x, to.DType()), x.DType) }
	distance := func(a, b *graph.Node) *graph.Node { return r.Apply(graph.Abs, r.Apply(graph.Sub, a, b)) }

	near := round(x)
	// This is 0.6 to 1.2 times the gap on either side of near, so it rounds to the next number.
	gap := r.Apply(graph.Max, r.Apply(graph.Mul, r.Apply(graph.Abs, near), number(0.6*spacing.relative)), number(spacing.least))
	far := round(r.Apply(graph.Add, near, r.Apply(graph.Where, r.Apply(graph.Lt, x, near), r.Apply(graph.Neg, gap), gap)))
	// With an infinity or a NaN anywhere the comparison is false, and near stands.
	jump := r.Apply(graph.Lt, r.Apply(graph.Mul, o.noise(r, x.Shape), distance(far, near)), distance(x, near))
	r.Write(target, r.Cast(r.Apply(graph.Where, jump, far, near), to.DType()))
}
