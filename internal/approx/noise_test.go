package approx

import (
	"math"
	"strings"
	"testing"

	"github.com/gocompile/gocompile/graph"
)

func floats(values ...float64) Array {
	a := Array{graph.Type{DType: graph.F32, Shape: []int{len(values)}}, make([]byte, 4*len(values))}
	for i, v := range values {
		a.set(i, graph.FloatBits(graph.F32, v))
	}
	return a
}

func TestNoiseExcusesOnlyTheElementThatMoved(t *testing.T) {
	var defaults Tolerances
	var noise Noise
	want := floats(1, 1, 1, 1)
	noise.Add(floats(1.1, 1, 1, math.Inf(1)), want)
	if text := defaults.Difference(floats(0.9, 1, 1, 1), want, &noise); text != "" {
		t.Errorf("a sensitive element: %s", text)
	}
	if text := defaults.Difference(floats(0.9, 1.001, 1, 2), want, &noise); !strings.HasPrefix(text, "2 of 4 elements differ, most at [3]") {
		t.Errorf("its neighbours: %q", text)
	}
}

func TestNudgesAreSmallAndOpposite(t *testing.T) {
	a := floats(0.3, 7, 0, math.Inf(-1))
	up, down := Nudged(a, 0, 1, graph.F32), Nudged(a, 1, 1, graph.F32)
	if u, d := up.float(0)-a.float(0), down.float(0)-a.float(0); u*d >= 0 || math.Abs(u) > 1e-6 {
		t.Errorf("0.3 moved by %v and %v", u, d)
	}
	for i := 1; i < a.Len(); i++ {
		if up.At(i) != a.At(i) {
			t.Errorf("%v became %v", a.float(i), up.float(i))
		}
	}
}
