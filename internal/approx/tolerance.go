package approx

import (
	"bytes"
	"fmt"
	"maps"
	"math"

	"github.com/gocompile/gocompile/graph"
)

// Tolerance lets a float be off by Absolute + Relative·max(|x|, r), where r is the root mean square
// of its tensor. An element that is small because its terms cancel has the error of those terms, which
// the rest of the tensor shows better than it does.
type Tolerance struct {
	Relative, Absolute float64
	// Strays is the share of elements that may exceed even the measured noise, by a finite amount.
	// Rounding to a half is so coarse that a few probes miss some of the elements that it can flip.
	Strays float64
}

// Tolerances overrides the defaults, by dtype. It may be nil.
type Tolerances map[graph.DType]Tolerance

// precisions has a row for each float dtype.
var precisions = map[graph.DType]struct {
	tolerance Tolerance
	nudge     float64 // relative: several times the error of one rounding
}{
	graph.E5M2: {Tolerance{Relative: 0.25, Strays: 1e-3}, 0x1p-2},
	graph.E4M3: {Tolerance{Relative: 0.125, Strays: 1e-3}, 0x1p-3},
	graph.BF16: {Tolerance{Relative: 1.6e-2, Strays: 1e-3}, 0x1p-6},
	graph.F16:  {Tolerance{Relative: 2e-3, Strays: 1e-3}, 0x1p-9},
	graph.F32:  {Tolerance{Relative: 1e-5}, 0x1p-19},
	graph.F64:  {Tolerance{Relative: 1e-12}, 0x1p-48},
}

// Coarsest returns the least precise float among so far and the values of g, or graph.None. A float8
// counts as bf16: two runs round nearly all its elements alike, and its own error would excuse anything.
func Coarsest(soFar graph.DType, g *graph.Graph) graph.DType {
	for _, n := range g.Nodes {
		dtype := n.DType
		if graph.IsFloat8(dtype) {
			dtype = graph.BF16
		}
		if dtype.IsFloat() && (soFar == graph.None || isCoarser(dtype, soFar)) {
			soFar = dtype
		}
	}
	return soFar
}

func isCoarser(a, b graph.DType) bool { return precisions[a].nudge > precisions[b].nudge }

// After returns the tolerances for results of a computation that rounded to a coarse dtype on the way:
// its errors stay in them, whatever their own dtypes. Overrides stay as they are.
func (t Tolerances) After(coarsest graph.DType) Tolerances {
	after := Tolerances{}
	for dtype := range precisions {
		if isCoarser(coarsest, dtype) {
			after[dtype] = t.Of(coarsest)
		}
	}
	maps.Copy(after, t)
	return after
}

// Of returns the tolerance of a float dtype.
func (t Tolerances) Of(dtype graph.DType) Tolerance {
	if tolerance, ok := t[dtype]; ok {
		return tolerance
	}
	return precisions[dtype].tolerance
}

// Slack returns a function that says how far each element of a may be off.
func (t Tolerances) Slack(a Array) func(i int) float64 {
	if !a.DType.IsFloat() {
		return func(int) float64 { return 0 }
	}
	tolerance, typical := t.Of(a.DType), a.typical()
	return func(i int) float64 { return tolerance.Absolute + tolerance.Relative*max(math.Abs(a.float(i)), typical) }
}

// Close reports whether two elements agree. NaN equals NaN; infinities and integers must be equal.
func Close(dtype graph.DType, x, y graph.Bits, slack float64) bool {
	if x == y || !dtype.IsFloat() {
		return x == y
	}
	u, v := x.Float(dtype), y.Float(dtype)
	return math.IsNaN(u) && math.IsNaN(v) || isFinite(u-v) && math.Abs(u-v) <= slack
}

// Identical reports whether two arrays are the same, bit for bit.
func Identical(a, b Array) bool { return a.Is(b.Type) && bytes.Equal(a.Data, b.Data) }

// Difference describes how got differs from want by more than the tolerance and the noise, which may
// be nil. It returns "" if they agree.
func (t Tolerances) Difference(got, want Array, noise *Noise) string {
	switch {
	case !got.Is(want.Type):
		return fmt.Sprintf("got %s, want %s", TypeText(got.Type), TypeText(want.Type))
	case Identical(got, want):
		return ""
	}
	slack, excused := t.Slack(want), noise.slack()
	count, worst, gap := 0, 0, -1.0
	for i := range want.Len() {
		if Close(want.DType, got.At(i), want.At(i), slack(i)+excused(i)) {
			continue
		}
		count++
		if d := math.Abs(got.float(i) - want.float(i)); !(d <= gap) && isFinite(gap) {
			worst, gap = i, d
		}
	}
	measured := noise != nil && noise.moved != nil
	if count == 0 || measured && isFinite(gap) && float64(count) <= t.Of(want.DType).Strays*float64(want.Len()) {
		return ""
	}
	values := fmt.Sprintf("got %s, want %s", got.At(worst).Format(got.DType), want.At(worst).Format(want.DType))
	if want.Len() == 1 {
		return values
	}
	return fmt.Sprintf("%d of %d elements differ, most at %v: %s", count, want.Len(), want.Index(worst), values)
}
