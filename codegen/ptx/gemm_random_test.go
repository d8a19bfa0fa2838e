package ptx_test

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/gocompile/gocompile/codegen/ptx"
	"github.com/gocompile/gocompile/graph"
	"github.com/gocompile/gocompile/graph/kernel"
	"github.com/gocompile/gocompile/graph/kernel/kerneltest"
)

var randomGEMMs = flag.Int("gemms", 8, "how many random products to run in the simulator")

func oneOf[T any](rng *rand.Rand, choices ...T) T { return choices[rng.IntN(len(choices))] }

// TestRandomGEMMs mixes every kind, type, layout and epilogue, at sizes around each edge of a tile and a step.
func TestRandomGEMMs(t *testing.T) {
	for seed := range *randomGEMMs {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			rng := rand.New(rand.NewPCG(uint64(seed), 0))
			around := func(edges ...int) int { return max(1, oneOf(rng, edges...)+oneOf(rng, -4, -1, 0, 0, 1, 4)) }
			m, n, k := around(2, 16, 64, 128, 256), around(2, 64, 128, 256), around(2, 16, 32, 64, 128, 320)
			counts := func(total int) []int {
				counts := make([]int, 1+rng.IntN(4))
				for g := range counts {
					counts[g] = oneOf(rng, -1, 0, 1, 64, 128, rng.IntN(total+1), rng.IntN(total/2+1))
				}
				return counts
			}

			s, batches := kerneltest.NewGEMM(t, m, n, k).Padded(), [3]string{} // those of A, B and the result
			switch rng.IntN(4) {
			case 0:
				s, batches = kerneltest.NewGEMM(t, 2, m, n, k).Padded(), [3]string{oneOf(rng, "", "b"), oneOf(rng, "", "b"), "b"}
			case 1:
				s, batches = kerneltest.NewGrouped(t, kernel.RaggedM, counts(m), m, n, k).Padded(), [3]string{1: "b"}
			case 2:
				s, batches = kerneltest.NewGrouped(t, kernel.RaggedK, counts(k), m, n, k).Padded(), [3]string{2: "b"}
			}
			layout := func(of int, choices ...string) string {
				return oneOf(rng, "", "", "", "!") + batches[of] + oneOf(rng, choices...)
			}
			dtype := oneOf(rng, graph.BF16, graph.BF16, graph.F16, graph.E4M3, graph.E5M2, graph.F32)
			x := s.Multiply(s.Factor(dtype, layout(0, "mk", "mk", "km", "km", "m", "k")), s.Factor(dtype, layout(1, "nk", "nk", "kn", "kn", "n", "k")))
			for range rng.IntN(3) {
				x = s.Op(oneOf(rng, graph.Add, graph.Mul), x, s.Cast(graph.F32, s.IntegersOf(oneOf(rng, graph.F32, graph.BF16), layout(2, "mn", "nm", "m", "n", ""))))
			}
			for range 1 + rng.IntN(2) {
				s.StoreAs(s.Cast(oneOf(rng, graph.F32, graph.BF16), x), layout(2, "mn", "mn", "nm"))
			}
			verify(s, ptx.Target{Multiprocessors: oneOf(rng, 1, 2, 3, 132), TF32: rng.IntN(2) == 0, Generation: oneOf(rng, ptx.Hopper, ptx.Ampere)})
		})
	}
}
