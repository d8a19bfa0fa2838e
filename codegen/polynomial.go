package codegen

import (
	"math"
	"slices"
)

// Polynomial is a list of coefficients, the constant one first.
type Polynomial []float64

// Economize is Interpolate for a power series.
func Economize(n int, low, high float64, coefficient func(i int) float64) Polynomial {
	const seriesTerms = 48
	return Interpolate(n, low, high, func(x float64) (sum float64) {
		for j := seriesTerms; j >= 0; j-- {
			sum = sum*x + coefficient(j)
		}
		return sum
	})
}

// Interpolate returns the polynomial of n terms that meets a function at the Chebyshev points of
// [low, high]. Its greatest error there is within a small factor of the least possible.
func Interpolate(n int, low, high float64, function func(x float64) float64) Polynomial {
	points, differences := make([]float64, n), make([]float64, n)
	for i := range points {
		points[i] = (low+high)/2 + (high-low)/2*math.Cos(math.Pi*(float64(i)+0.5)/float64(n))
		differences[i] = function(points[i])
	}
	for order := 1; order < n; order++ {
		for i := n - 1; i >= order; i-- {
			differences[i] = (differences[i] - differences[i-1]) / (points[i] - points[i-order])
		}
	}
	// Newton's form, multiplied out from its innermost factor.
	for i := n - 2; i >= 0; i-- {
		for j := i; j < n-1; j++ {
			differences[j] -= points[i] * differences[j+1]
		}
	}
	return differences
}

// After returns the polynomial whose first coefficients are leading, and whose others are p's.
func (p Polynomial) After(leading ...float64) Polynomial { return slices.Concat(leading, p) }

// At evaluates p by Horner's rule.
func (p Polynomial) At(x Value) Value {
	sum := x.Const(p[len(p)-1])
	for _, c := range slices.Backward(p[:len(p)-1]) {
		sum = sum.MulAdd(x, x.Const(c))
	}
	return sum
}

func factorial(n int) float64 { return math.Gamma(float64(n + 1)) }

// alternating returns (-1)^i.
func alternating(i int) float64 { return float64(1 - i%2*2) }
