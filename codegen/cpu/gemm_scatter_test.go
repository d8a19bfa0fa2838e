package cpu

import (
	"testing"

	"github.com/gocompile/gocompile/graph"
	"github.com/gocompile/gocompile/graph/kernel"
	"github.com/gocompile/gocompile/graph/kernel/kerneltest"
)

// A third is no whole number, so the sums in the table show the order of their terms.
func TestGroupedGEMMGathersAndScatters(t *testing.T) {
	onEachGEMMTarget(t, func(t *testing.T, target Target) {
		const size, n, depth = 75, 211, 37
		target.Threads = 2
		for i, counts := range kerneltest.Groupings(kerneltest.Seeded(), size) {
			dtype, target := []graph.DType{graph.F32, graph.BF16}[i%2], []Target{target, withTinyCaches(target)}[i/3]

			s := kerneltest.NewGrouped(t, kernel.RaggedM, counts, size, n, depth)
			product := s.Multiply(s.Gathered(dtype, "m", "k"), s.IntegersOf(dtype, "bkn"))
			s.Scatter(s.Op(graph.Mul, product, s.Constant(graph.F32, 1.0/3))).Check(on(target), 0)

			s = kerneltest.NewGrouped(t, kernel.RaggedK, counts, depth, n, size)
			s.StoreAs(s.Multiply(s.Gathered(dtype, "k", "m"), s.Gathered(dtype, "k", "n")), "bmn").Check(on(target), 0)
		}
	})
}
