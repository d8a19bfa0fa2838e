package cpu

import (
	"math"
	"strings"
	"testing"

	"github.com/gocompile/gocompile/codegen/llvm"
	"github.com/gocompile/gocompile/graph"
	"github.com/gocompile/gocompile/graph/kernel"
	"github.com/gocompile/gocompile/graph/kernel/kerneltest"
)

// withTinyCaches returns a target whose binder cuts small matrices as it would large ones.
func withTinyCaches(target Target) Target {
	target.L1, target.L2, target.leastTriples = 2<<10, 32<<10, 0
	return target
}

// gemmShapes returns sizes M, N and K: at each edge of a tile, a strip and a block, and long enough
// in each dimension for every mode of staging and for a split of K.
func gemmShapes(target Target, random int) [][3]int {
	shapes := [][3]int{
		{1, 1, 1}, {300, 1, 40}, {1, 300, 40}, {300, 200, 70}, {270, 64, 20}, {9, 20, 1100}, {32, 32, 700}, {1100, 17, 40},
		{3, 37, 131}, {2, 16, 66}, {16, 300, 70}, {9, 41, 129}, {15, 25, 64},
	}
	rng := kerneltest.Seeded()
	around := func(edges ...int) int { return edges[rng.IntN(len(edges))] + rng.IntN(3) - 1 }
	for range random {
		rows, lanes := target.unitFor(graph.BF16).tile.rows, target.Lanes
		shapes = append(shapes, [3]int{around(2, rows, 2*rows, 64, 128), around(2, lanes, 2*lanes, 3*lanes, 4*lanes, 96), around(2, lanes, 32, 64)})
	}
	return shapes
}

// onGEMMShapes verifies the exact kernel that build makes, at many shapes and with both sizes of cache.
func onGEMMShapes(t *testing.T, random int, build func(t *testing.T, m, n, k int) *kerneltest.Sketch) {
	onEachGEMMTarget(t, func(t *testing.T, target Target) {
		for i, shape := range gemmShapes(target, random) {
			build(t, shape[0], shape[1], shape[2]).Check(on(withTinyCaches(target)), 0)
			if i%2 == 1 {
				build(t, shape[0], shape[1], shape[2]).Check(on(target), 0)
			}
		}
	})
}

func TestGEMMLayouts(t *testing.T) {
	for _, layouts := range []string{"mk kn mn", "mk nk mn", "km kn mn", "km nk mn", "mk nk nm", "mk2 kn- mn2", "m k mn"} {
		t.Run(layouts, func(t *testing.T) {
			l := strings.Fields(layouts)
			onGEMMShapes(t, 40, func(t *testing.T, m, n, k int) *kerneltest.Sketch {
				return kerneltest.NewGEMM(t, m, n, k).Plain(l[0], l[1], l[2])
			})
		})
	}
}

func TestGEMMBatches(t *testing.T) {
	for _, layouts := range []string{"bmk bnk bmn", "km kbn mbn", "bmk nk bmn"} {
		t.Run(layouts, func(t *testing.T) {
			l := strings.Fields(layouts)
			onGEMMShapes(t, 4, func(t *testing.T, m, n, k int) *kerneltest.Sketch {
				return kerneltest.NewGEMM(t, 2, 1+k%2, m, n, k).Plain(l[0], l[1], l[2])
			})
		})
	}
}

func TestGEMMAddsALoad(t *testing.T) {
	for _, layout := range []string{"mn", "n", "nm"} {
		t.Run(layout, func(t *testing.T) {
			onGEMMShapes(t, 15, func(t *testing.T, m, n, k int) *kerneltest.Sketch {
				s := kerneltest.NewGEMM(t, m, n, k)
				product := s.Multiply(s.Integers("mk"), s.Integers("nk"))
				s.Store(s.Op(graph.Add, s.Integers(layout), product), s.Strides("mn"))
				return s
			})
		})
	}
}

// This epilogue ends in an addition too, but is more than the microkernel can do.
func TestGEMMScalesAndAdds(t *testing.T) {
	onGEMMShapes(t, 6, func(t *testing.T, m, n, k int) *kerneltest.Sketch {
		s := kerneltest.NewGEMM(t, m, n, k)
		scaled := s.Op(graph.Mul, s.Multiply(s.Integers("mk"), s.Integers("kn")), s.Integers(""))
		s.Store(s.Op(graph.Add, scaled, s.Integers("mn")), s.Strides("mn"))
		return s
	})
}

func TestGEMMWithProloguesAndSeveralStores(t *testing.T) {
	for _, layouts := range []string{"mk nk", "km kn"} {
		t.Run(layouts, func(t *testing.T) {
			l := strings.Fields(layouts)
			onGEMMShapes(t, 15, func(t *testing.T, m, n, k int) *kerneltest.Sketch {
				s := kerneltest.NewGEMM(t, m, n, k)
				a := s.Op(graph.Add, s.Op(graph.Mul, s.Integers(l[0]), s.Integers("m")), s.Constant(graph.F32, 1))
				b := s.Op(graph.Sub, s.Cast(graph.F32, s.Load(graph.I32, s.Strides(l[1]))), s.Integers("k"))
				product := s.Multiply(a, b)
				s.Store(s.Op(graph.Max, product, s.Integers("n")), s.Strides("mn"))
				s.Store(s.Op(graph.Lt, product, s.Integers("m")), s.Strides("mn"))
				s.Store(s.Op(graph.Add, s.Cast(graph.I64, product), s.Iota(5, s.Strides("mn"))), s.Strides("nm"))
				return s
			})
		})
	}
}

func TestGEMMRoundsWithinTolerance(t *testing.T) {
	onEachGEMMTarget(t, func(t *testing.T, target Target) {
		for _, shape := range [][3]int{{70, 500, 600}, {20, 30, 5000}} {
			s := kerneltest.NewGEMM(t, shape[:]...)
			s.Store(s.Multiply(s.SwiGLU("mk"), s.Load(graph.F32, s.Strides("nk"))), s.Strides("mn"))
			s.Check(on(target), 4e-6*math.Sqrt(float64(shape[2])))
		}
	})
}

// Padding must not turn an infinity into a NaN, nor carry either to another row or column.
func TestGEMMKeepsInfinitiesInPlace(t *testing.T) {
	onGEMMShapes(t, 10, func(t *testing.T, m, n, k int) *kerneltest.Sketch {
		s := kerneltest.NewGEMM(t, m, n, k).Plain("mk", "nk", "mn")
		a, b := s.Input(s.A).Floats(), s.Input(s.B).Floats()
		a[len(a)-1], b[0] = float32(math.Inf(1)), float32(math.NaN())
		return s
	})
}

// A large output of whole lines bypasses the caches, and one whose rows begin within a line cannot.
func TestGEMMStreamsALargeOutput(t *testing.T) {
	onEachGEMMTarget(t, func(t *testing.T, target Target) {
		target = withTinyCaches(target)
		for columns, streams := range map[int]bool{256: target.canStream(), 264: false} {
			s := kerneltest.NewGEMM(t, 260, columns, 9).Plain("mk", "kn", "mn")
			if got := target.Bind(s.Call()).Driver.(*gemmPlan).mayStream; got != streams {
				t.Errorf("with %d columns, streaming is %t", columns, got)
			}
			s.Check(on(target), 0)
		}
	})
}

func TestGroupedGEMM(t *testing.T) {
	for layouts, ragged := range map[string]int{
		"mk bkn mn": kernel.RaggedM, "mk bnk mn": kernel.RaggedM, "km bnk nm": kernel.RaggedM,
		"km kn bmn": kernel.RaggedK, "mk nk bnm": kernel.RaggedK,
	} {
		t.Run(layouts, func(t *testing.T) {
			l := strings.Fields(layouts)
			onEachGEMMTarget(t, func(t *testing.T, target Target) {
				rng := kerneltest.Seeded()
				for i, shape := range gemmShapes(target, 16) {
					all := kerneltest.Groupings(rng, shape[ragged-1])
					s := kerneltest.NewGrouped(t, ragged, all[i%len(all)], shape[0], shape[1], shape[2]).Plain(l[0], l[1], l[2])
					s.Check(on(withTinyCaches(target)), 0)
				}
			})
		})
	}
}

// An empty sum is still followed by the epilogue, and left-over rows see the last group's operands.
func TestGroupedGEMMWithPrologueAndEpilogue(t *testing.T) {
	onEachGEMMTarget(t, func(t *testing.T, target Target) {
		const size, n = 150, 110
		for _, counts := range kerneltest.Groupings(kerneltest.Seeded(), size) {
			for _, target := range []Target{target, withTinyCaches(target)} {
				s := kerneltest.NewGrouped(t, kernel.RaggedM, counts, size, n, 40)
				product := s.Multiply(s.Op(graph.Mul, s.Integers("mk"), s.Integers("mk")), s.Integers("bkn"))
				s.Store(s.Op(graph.Add, product, s.Integers("bn")), s.Strides("mn"))
				s.Check(on(target), 0)

				s = kerneltest.NewGrouped(t, kernel.RaggedK, counts, 40, n, size)
				product = s.Multiply(s.Op(graph.Mul, s.Integers("km"), s.Integers("km")), s.Integers("kn"))
				s.Store(s.Op(graph.Add, product, s.Integers("bmn")), s.Strides("bmn"))
				s.Check(on(target), 0)
			}
		}
	})
}

func TestGEMMCompilesForNEON(t *testing.T) {
	s := kerneltest.NewGEMM(t, 9, 9, 9)
	s.Store(s.Multiply(s.SwiGLU("km"), s.Integers("nk")), s.Strides("mn"))
	neon := llvm.Machine{Triple: "aarch64-unknown-linux-gnu", CPU: "neoverse-n1"}
	code, err := library(t).Assembly(neon, NewTarget("+neon").Generate(s.Call().Kernel))
	if err != nil || !strings.Contains(code, "fmla") {
		t.Errorf("no vector multiply-add; error %v", err)
	}
}

// Products of f32 and of bf16 have tiles of different widths, and share a process.
func TestRoutinesWithOneSymbolHaveOneCode(t *testing.T) {
	for _, target := range []Target{emulated, emulated.withTiles("amx", amx)} {
		code := map[string]string{}
		for _, l := range [][2]string{{"mk", "nk"}, {"mk", "kn"}, {"km", "kn"}} {
			single, mixed := kerneltest.NewGEMM(t, 2, 2, 2).Plain(l[0], l[1], "mn"), kerneltest.NewGEMM(t, 2, 2, 2).Mixed(l[0], l[1], "mn")
			for _, r := range append(target.Routines(single.Call().Kernel), target.Routines(mixed.Call().Kernel)...) {
				ir := r.IR()
				if known, ok := code[r.Symbol]; ok && known != ir {
					t.Errorf("%s has two routines named %s", target.Name, r.Symbol)
				}
				code[r.Symbol] = ir
			}
		}
	}
}
