package tensor_test

import (
	"math"
	"math/big"
	"slices"
	"testing"

	"github.com/gocompile/gocompile/tensor"
)

// A number from a part of the integers is the same fraction of its range as one from nearly all of them.
func TestRandIntScalesOneFractionToAnyRange(t *testing.T) {
	inEveryMode(t, func(t *testing.T, m mode) {
		draw := func(low, high int) []int {
			tensor.Seed(5)
			return m.run(func() T { return tensor.RandInt(low, high, 10, 20) }).Ints()
		}
		span := func(low, high int) *big.Int { return new(big.Int).Sub(big.NewInt(int64(high)), big.NewInt(int64(low))) }
		widest := draw(math.MinInt, math.MaxInt)
		for _, bounds := range [][2]int{{0, 1}, {-3, 4}, {0, 1<<32 + 1}, {0, 3 << 61}, {0, math.MaxInt}, {math.MinInt, 0}, {-3 << 61, 3 << 61}} {
			low, high := bounds[0], bounds[1]
			scaled := func(v int) int {
				x := span(math.MinInt, v)
				x.Mul(x, span(low, high)).Div(x, span(math.MinInt, math.MaxInt))
				return int(x.Add(x, big.NewInt(int64(low))).Int64())
			}
			for i, got := range draw(low, high) {
				if got < scaled(widest[i]) || got > scaled(widest[i]+1) || got >= high {
					t.Fatalf("number %d from %d up to %d is %d, want %d", i, low, high, got, scaled(widest[i]))
				}
			}
		}
	})
}

// From 64 bits alone, the numbers below 3·2⁶¹ would fall in the thirds or the remainders as 3 to 3 to 2.
func TestRandIntIsUniform(t *testing.T) {
	const n = 30_000
	inEveryMode(t, func(t *testing.T, m mode) {
		tensor.Seed(1)
		for _, high := range []int{3, 3 << 61} {
			var counts [6]float64
			for _, v := range m.run(func() T { return tensor.RandInt(0, high, n) }).Ints() {
				counts[v/(high/3)]++
				counts[3+v%3]++
			}
			if slices.Min(counts[:]) < 0.97*n/3 || slices.Max(counts[:]) > 1.03*n/3 {
				t.Errorf("below %d, the thirds and the remainders by 3 have %v", high, counts)
			}
		}
	})
}
