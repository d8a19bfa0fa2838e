package doctor

import (
	"fmt"
	"math"

	"github.com/gocompile/gocompile/tensor"
)

type result struct {
	shape  []int
	values []float64
}

func valuesOf(all tensors) (results []result) {
	for _, t := range all {
		results = append(results, result{t.Shape(), tensor.ToSlice[float64](t)})
	}
	return results
}

// compare returns the largest finite difference, as a share of the largest value of its result. The error
// names the first element that is off by more than the tolerance.
func compare(got, want []result, tolerance float64, source string) (worst float64, err error) {
	for r, w := range want {
		largest, first, wrong := math.SmallestNonzeroFloat64, 0, 0
		for _, value := range w.values {
			largest = max(largest, math.Abs(value))
		}
		for i, value := range got[r].values {
			off := math.Abs(value-w.values[i]) / largest
			if off < math.Inf(1) {
				worst = max(worst, off)
			}
			if off <= tolerance {
				continue
			}
			if wrong++; wrong == 1 {
				first = i
			}
		}
		if wrong > 0 && err == nil {
			err = fmt.Errorf("element %v of result %d, which is %v, is %.7g where %s has %.7g; %d of its %d elements are wrong",
				w.position(first), r+1, w.shape, got[r].values[first], source, w.values[first], wrong, len(w.values))
		}
	}
	return worst, err
}

func (r result) position(element int) []int {
	position := make([]int, len(r.shape))
	for d := len(r.shape) - 1; d >= 0; d-- {
		position[d], element = element%r.shape[d], element/r.shape[d]
	}
	return position
}
