package cpu

import (
	"math"
	"testing"

	"github.com/gocompile/gocompile/graph"
	"github.com/gocompile/gocompile/graph/kernel/kerneltest"
)

// onTriples runs test on the model of the tiles, and on the tiles if there are any. Every product of f32 is in triples.
func onTriples(t *testing.T, test func(t *testing.T, target Target)) {
	t.Parallel()
	for _, target := range []Target{modelTarget(t), Targets(library(t).HostFeatures)[0]} {
		if target.leastTriples > 0 {
			target.leastTriples = 0
			runOn(t, target, func(t *testing.T, target Target) { test(t, checked(t, target)) })
		}
	}
}

// multiplied returns the product of a[m][k] and b[n][k], and the factors as f32.
func multiplied(t *testing.T, target Target, m, n, k int, a, b func(i, k int) float64) (product, as, bs []float32) {
	s := kerneltest.NewGEMM(t, m, n, k)
	s.Store(s.Multiply(s.Load(graph.F32, s.Strides("mk")), s.Load(graph.F32, s.Strides("nk"))), s.Strides("mn"))
	s.Fill(s.A, func(index []int) float64 { return a(index[0], index[2]) })
	s.Fill(s.B, func(index []int) float64 { return b(index[1], index[2]) })
	run(t, target, s.Call(), s.Buffers)
	return s.Buffer(s.Kernel.Stores[0].Operand).Floats(), s.Input(s.A).Floats(), s.Input(s.B).Floats()
}

// Every kind of f32 comes through a product with the identity unchanged, from either side.
func TestTriplesLoseNoBit(t *testing.T) {
	onTriples(t, func(t *testing.T, target Target) {
		const side = 70
		rng := kerneltest.Seeded()
		anyFinite := func(i, _ int) float64 {
			exponent := uint32(i * 254 / (side - 1)) // one for each row, since a huge element sends its row to multiply-adds
			roundsUp := rng.Uint32N(2) * 0xff << 15  // to the next power of two
			return float64(math.Float32frombits(exponent<<23 | rng.Uint32N(1<<23) | roundsUp | rng.Uint32N(2)<<31))
		}
		identity := func(i, k int) float64 { return float64(asWord(i == k)) }
		left, a, _ := multiplied(t, target, side, side, side, anyFinite, identity)
		right, _, b := multiplied(t, target, side, side, side, identity, anyFinite)
		for i := range left {
			if turned := b[i%side*side+i/side]; left[i] != a[i] || right[i] != turned {
				t.Fatalf("%g became %g, and %g became %g", a[i], left[i], turned, right[i])
			}
		}
	})
}

// The scales take the factors, or the sums, into the denormals and up to the largest f32. Positive factors would show a bias.
func TestTriplesAreAsCloseAsMultiplyAdds(t *testing.T) {
	onTriples(t, func(t *testing.T, target Target) {
		const m, n, k = 37, 50, 250
		rng := kerneltest.Seeded()
		for _, draw := range []func() float64{rng.NormFloat64, rng.Float64} {
			for _, scales := range [][2]float64{{1, 1}, {0x1p-135, 0x1p30}, {0x1p-60, 0x1p-75}, {0x1p110, 0x1p-120}, {0x1p60, 0x1p58}} {
				factor := func(i int) func(int, int) float64 { return func(int, int) float64 { return draw() * scales[i] } }
				product, a, b := multiplied(t, target, m, n, k, factor(0), factor(1))
				var ours, chains float64
				for at, got := range product {
					exact, chain := 0.0, float32(0)
					for i := range k {
						term := float64(a[at/n*k+i]) * float64(b[at%n*k+i])
						exact, chain = exact+term, float32(float64(chain)+term)
					}
					ours, chains = math.Hypot(ours, float64(got)-exact), math.Hypot(chains, float64(chain)-exact)
				}
				if !(ours <= 1.001*chains) {
					t.Errorf("at the scales %g the error is %g, and that of multiply-adds %g", scales, ours, chains)
				}
			}
		}
	})
}

// A sum that is computed again changes no other, so the bits cannot depend on how the rows are dealt to tiles.
func TestTriplesKeepTheirBitsBesideAnInfinity(t *testing.T) {
	onTriples(t, func(t *testing.T, target Target) {
		const m, n, k, row = 40, 40, 100, 21
		wave := func(i, k int) float64 { return math.Sin(float64(1 + i*100 + k)) }
		clean, _, b := multiplied(t, target, m, n, k, wave, wave)
		spoilt, _, _ := multiplied(t, target, m, n, k, func(i, k int) float64 {
			if i == row && k == 50 {
				return math.Inf(1)
			}
			return wave(i, k)
		}, wave)
		for at, want := range clean {
			if at/n == row {
				want = float32(math.Inf(1)) * b[at%n*k+50]
			}
			if spoilt[at] != want {
				t.Fatalf("element %d is %g, want %g", at, spoilt[at], want)
			}
		}
	})
}
