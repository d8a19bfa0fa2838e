package approx

import (
	"math"
	"math/rand/v2"
	"slices"

	"github.com/gocompile/gocompile/graph"
)

// Probes is how many nudged runs it takes to be sure that a difference is not noise. One run can leave
// a sensitive element where it was by chance, and a model has millions of elements.
const Probes = 6

// Nudged returns a copy of a float array with the last few bits of its elements changed, in a way that
// depends on the probe and on a number that tells the array from others. Probes 2k and 2k+1 move in
// opposite directions, so that one of them crosses any threshold within reach. The change is large
// enough to survive rounding to the coarsest dtype of the computation.
//
// Whole numbers stay as they are, since they may be counts, indices or masks.
func Nudged(a Array, probe, array int, coarsest graph.DType) Array {
	if !a.DType.IsFloat() {
		return a
	}
	nudged := Array{a.Type, slices.Clone(a.Data)}
	random := rand.New(rand.NewPCG(uint64(probe/2), uint64(array)))
	size := max(precisions[a.DType].nudge, precisions[coarsest].nudge) * float64(1-probe%2*2)
	for i := range a.Len() {
		if v, by := a.float(i), 2*random.Float64()-1; isFinite(v) && v != math.Trunc(v) {
			nudged.set(i, graph.FloatBits(a.DType, v*(1+size*by)))
		}
	}
	return nudged
}

// Noise is how far each element of a result moves when the computation's inputs are [Nudged]. Adam's
// update of a weight whose gradient is almost zero moves by the whole learning rate, while that of its
// neighbour hardly moves. The zero value is no noise.
type Noise struct{ moved []float32 }

// Add takes in the result of one nudged run, and that of the plain one.
func (n *Noise) Add(nudged, plain Array) {
	if !plain.DType.IsFloat() || !nudged.Is(plain.Type) || plain.Len() == 0 {
		return
	}
	if n.moved == nil {
		n.moved = make([]float32, plain.Len())
	}
	for i := range n.moved {
		if d := math.Abs(nudged.float(i) - plain.float(i)); isFinite(d) {
			n.moved[i] = max(n.moved[i], float32(d))
		}
	}
}

// slack returns a function that says how far the noise lets each element be off. The median is there
// for a tensor that is nothing but rounding error, such as the gradient of a bias before a softmax:
// nudging draws those errors afresh, but does not enlarge them.
func (n *Noise) slack() func(i int) float64 {
	if n == nil || n.moved == nil {
		return func(int) float64 { return 0 }
	}
	const ownMargin, medianMargin, samples = 4, 8, 1024
	var sample []float32
	for i := 0; i < len(n.moved); i += len(n.moved)/samples | 1 {
		sample = append(sample, n.moved[i])
	}
	slices.Sort(sample)
	median := float64(sample[len(sample)/2])
	return func(i int) float64 { return ownMargin*float64(n.moved[i]) + medianMargin*median }
}
