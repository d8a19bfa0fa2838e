package doctor

import (
	"fmt"
	"math"
	"testing"
)

func TestCompareNamesTheFirstWrongElement(t *testing.T) {
	of := func(values ...float64) []result { return []result{{[]int{1}, []float64{0}}, {[]int{2, 2}, values}} }
	want := of(1, 2, 4, 8)
	if worst, err := compare(of(1, 2, 4.5, 8), want, 0.1, "the CPU"); worst != 0.0625 || err != nil {
		t.Errorf("got %v, %v", worst, err)
	}
	worst, err := compare(of(1, 2, math.NaN(), 6), want, 0.1, "the CPU")
	if worst != 0.25 || fmt.Sprint(err) != "element [1 0] of result 2, which is [2 2], is NaN where the CPU has 4; 2 of its 4 elements are wrong" {
		t.Errorf("got %v, %v", worst, err)
	}
}
