package kerneltest

import (
	"math"
	"testing"

	"github.com/gocompile/gocompile/graph/kernel"
)

// Backend performs a call on its buffers.
type Backend func(t testing.TB, c kernel.Call, buffers []Buffer)

var expectations = map[kernel.Kind]func(s *Sketch, after []Buffer){
	kernel.Loop:          (*Sketch).expectLoop,
	kernel.GEMM:          (*Sketch).expectProduct,
	kernel.GroupedGEMM:   (*Sketch).expectProduct,
	kernel.AttentionGrad: (*Sketch).expectAttention,
	kernel.Gather:        (*Sketch).expectIndexed,
	kernel.ScatterAdd:    (*Sketch).expectIndexed,
	kernel.Sort:          (*Sketch).expectSort,
	kernel.Scan:          (*Sketch).expectScan,
}

// Expected returns what the buffers must hold after the call, with sums made in float64.
func (s *Sketch) Expected() []Buffer {
	after := make([]Buffer, len(s.Buffers))
	for i, b := range s.Buffers {
		after[i] = b.Clone()
	}
	expectations[s.Kernel.Kind](s, after)
	return after
}

// Check runs the call, after the forward pass if it is attention, and compares every buffer with the expected one.
func (s *Sketch) Check(run Backend, tolerance float64) {
	s.T.Helper()
	want := s.Expected()
	if s.Kernel.Kind == kernel.AttentionGrad {
		run(s.T, s.ForwardCall(), s.Buffers)
	}
	run(s.T, s.Call(), s.Buffers)
	s.Compare(want, tolerance)
}

// Compare fails the test unless the buffers hold want. Floats may differ by tolerance, which is absolute for a
// product, and otherwise relative to 1 or to themselves.
func (s *Sketch) Compare(want []Buffer, tolerance float64) {
	s.T.Helper()
	for b, got := range s.Buffers {
		for i := range got.Len() {
			x, y := got.Get(i), want[b].Get(i)
			if x == y {
				continue
			}
			exact, allowed := y.Float(got.DType), tolerance
			if !s.Kernel.IsProduct() {
				allowed *= max(1, math.Abs(exact))
			}
			if !got.DType.IsFloat() || !Near(x.Float(got.DType), exact, allowed) {
				s.T.Fatalf("buffer %d[%d] = %s, want %s, at sizes %v of\n%v", b, i, x.Format(got.DType), y.Format(got.DType), s.Dims, s.Kernel)
			}
		}
	}
}

// Near reports whether got is within tolerance of want, or both are the same infinity or NaN.
func Near(got, want, tolerance float64) bool {
	if math.IsNaN(want) || math.IsInf(want, 0) {
		return got == want || math.IsNaN(got) && math.IsNaN(want)
	}
	return math.Abs(got-want) <= tolerance
}
