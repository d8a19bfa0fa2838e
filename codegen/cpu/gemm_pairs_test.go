package cpu

import (
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/gocompile/gocompile/codegen/llvm"
	"github.com/gocompile/gocompile/graph"
	"github.com/gocompile/gocompile/graph/kernel"
	"github.com/gocompile/gocompile/graph/kernel/kerneltest"
)

func TestBF16GEMMLayouts(t *testing.T) {
	for _, layouts := range []string{
		"mk NK mn", "mk KN mn", "km kn MN", "mk nk mn", "MK kn mn", "KM nk MN", "mk NK nm", "mk2 kn- mn2", "mk- nk2 mn", "m k mn",
	} {
		t.Run(layouts, func(t *testing.T) {
			l := strings.Fields(layouts)
			onGEMMShapes(t, 30, func(t *testing.T, m, n, k int) *kerneltest.Sketch {
				return kerneltest.NewGEMM(t, m, n, k).Mixed(l[0], l[1], l[2])
			})
		})
	}
}

// Rows of an even length can lie at odd distances, with NaNs between them.
func TestBF16GEMMBatches(t *testing.T) {
	onGEMMShapes(t, 8, func(t *testing.T, m, n, k int) *kerneltest.Sketch {
		s := kerneltest.NewGEMM(t, 3, m, n, k)
		padded := func(dim int) valueID {
			strides := []int{(k + 3) * s.Dims[dim], 0, 0, 1}
			strides[dim] = k + 3
			v := s.Instr(kernel.Instr{Op: graph.Input, DType: graph.BF16, Operand: s.Operand(graph.BF16, strides, false)})
			for row := range 3 * s.Dims[dim] {
				for i := range k {
					s.Input(v).Set(row*(k+3)+i, graph.IntBits(graph.BF16, s.Rand.Int64N(17)-8))
				}
			}
			return v
		}
		s.Store(s.Multiply(padded(1), padded(2)), s.Strides("bmn"))
		return s
	})
}

func TestBF16GEMMAddsALoad(t *testing.T) {
	for _, dtype := range []graph.DType{graph.F32, graph.BF16} {
		t.Run(dtype.String(), func(t *testing.T) {
			onGEMMShapes(t, 15, func(t *testing.T, m, n, k int) *kerneltest.Sketch {
				s := kerneltest.NewGEMM(t, m, n, k)
				rounded := s.Cast(graph.F32, s.Cast(graph.BF16, s.Multiply(s.BF16("mk"), s.BF16("NK"))))
				if dtype == graph.F32 {
					s.Store(s.Op(graph.Add, rounded, s.Integers("mn")), s.Strides("mn"))
				} else {
					s.Store(s.Cast(dtype, s.Op(graph.Add, s.Cast(graph.F32, s.BF16("mn")), rounded)), s.Strides("mn"))
				}
				return s
			})
		})
	}
}

// x/x is a NaN in the lanes past the end of K, which are loaded as zeros.
func TestBF16GEMMPadsProloguesWithZeros(t *testing.T) {
	for _, layouts := range []string{"mk nk", "km kn"} {
		t.Run(layouts, func(t *testing.T) {
			onGEMMShapes(t, 10, func(t *testing.T, m, n, k int) *kerneltest.Sketch {
				s := kerneltest.NewGEMM(t, m, n, k)
				var factors []valueID
				for layout := range strings.FieldsSeq(layouts) {
					x := s.Load(graph.F32, s.Strides(layout))
					factors = append(factors, s.Cast(graph.BF16, s.Op(graph.Div, x, s.Op(graph.Abs, x))))
				}
				s.Store(s.Multiply(factors[0], factors[1]), s.Strides("mn"))
				return s
			})
		})
	}
}

func TestBF16GEMMKeepsInfinitiesInPlace(t *testing.T) {
	for _, layouts := range []string{"mk nk", "km kn"} {
		t.Run(layouts, func(t *testing.T) {
			l := strings.Fields(layouts)
			onGEMMShapes(t, 10, func(t *testing.T, m, n, k int) *kerneltest.Sketch {
				s := kerneltest.NewGEMM(t, m, n, k).Mixed(l[0], l[1], "mn")
				for _, b := range []kerneltest.Buffer{s.Input(s.A), s.Input(s.B)} {
					b.Set(b.Len()-1, graph.FloatBits(graph.BF16, math.Inf(1)))
					b.Set(s.Rand.IntN(b.Len()), graph.FloatBits(graph.BF16, math.NaN()))
				}
				return s
			})
		})
	}
}

// A weight is rounded to nearest even while it is packed, and overflows or stays a NaN as a cast does.
func TestBF16GEMMRoundsItsWeights(t *testing.T) {
	weights := []uint32{0x3f808000, 0x3f818000, 0x3f808001, 0xbf817fff, 0x7f7fffff, 0x7f800001, 0xffffffff, 0x00800000}
	onEachGEMMTarget(t, func(t *testing.T, target Target) {
		for _, layout := range []string{"NK", "KN"} {
			s := kerneltest.NewGEMM(t, 9, len(weights), 1).Mixed("mk", layout, "mn")
			load := s.Kernel.Body[s.B].Args[0]
			for n, bits := range weights {
				s.Input(load).Set(s.Offset(s.Kernel.Body[load].Operand, 0, n), graph.Bits(bits))
			}
			s.Check(on(target), 0)
		}
	})
}

func TestBF16GroupedGEMM(t *testing.T) {
	for layouts, ragged := range map[string]int{
		"mk BKN mn": kernel.RaggedM, "mk BNK mn": kernel.RaggedM, "km kn BMN": kernel.RaggedK, "mk nk bmn": kernel.RaggedK,
	} {
		t.Run(layouts, func(t *testing.T) {
			l := strings.Fields(layouts)
			onEachGEMMTarget(t, func(t *testing.T, target Target) {
				rng := kerneltest.Seeded()
				for i, shape := range gemmShapes(target, 16) {
					all := kerneltest.Groupings(rng, shape[ragged-1])
					s := kerneltest.NewGrouped(t, ragged, all[i%len(all)], shape[0], shape[1], shape[2]).Mixed(l[0], l[1], l[2])
					s.Check(on(withTinyCaches(target)), 0)
				}
			})
		})
	}
}

// Each odd group has a NaN for a neighbour, in the other half of what would be its last pair.
func TestBF16GroupsShareNoPair(t *testing.T) {
	onEachGEMMTarget(t, func(t *testing.T, target Target) {
		for _, layouts := range [][]string{{"km", "kn", "BMN"}, {"mk", "nk", "bmn"}} {
			s := kerneltest.NewGrouped(t, kernel.RaggedK, []int{3, 1, 33, 1, 1}, 140, 50, 40).Mixed(layouts[0], layouts[1], layouts[2])
			for _, v := range []valueID{s.A, s.B} {
				index := make([]int, len(s.Dims))
				s.ForPoints(index, 1, len(s.Dims), func() {
					if slices.Contains([]int{3, 37, 39}, index[kernel.RaggedK]) {
						s.Input(v).Set(s.Offset(s.Kernel.Body[v].Operand, index...), graph.FloatBits(graph.BF16, math.NaN()))
					}
				})
			}
			s.Check(on(target), 0)
		}
	})
}

func TestF16GEMM(t *testing.T) {
	onGEMMShapes(t, 6, func(t *testing.T, m, n, k int) *kerneltest.Sketch {
		s := kerneltest.NewGEMM(t, m, n, k)
		a, b := s.Cast(graph.F32, s.IntegersOf(graph.F16, "mk")), s.Cast(graph.F32, s.IntegersOf(graph.F16, "nk"))
		s.Store(s.Cast(graph.F16, s.Multiply(a, b)), s.Strides("mn"))
		return s
	})
}

func TestBF16ProductsUseTheFastestInstructions(t *testing.T) {
	t.Parallel()
	const avx512 = "+sse2,+avx2,+fma,+avx512f,+avx512vl,+avx512bw,+avx512dq"
	attention := kerneltest.NewAttention(t, kerneltest.Causal, 1, 2, 2, 3, 3, 64).NarrowHeads(graph.BF16)
	for _, c := range []struct{ features, want string }{
		{",+avx512bf16", "vfmadd"}, // Intel's dot products are slower than widening
		{",+avx512bf16,+sse4a", "vdpbf16ps"},
		{",+avx512bf16,+amx-tile,+amx-bf16", "tdpbf16ps"},
	} {
		target := Targets(avx512 + c.features)[0]
		kernels := []*kernel.Kernel{kerneltest.NewGEMM(t, 9, 9, 9).Mixed("km", "KN", "mn").Call().Kernel}
		if target.bf16 == amx { // no other test may get to assemble these
			kernels = append(kernels, attention.ForwardCall().Kernel, attention.Call().Kernel)
		}
		for _, k := range kernels {
			machine := llvm.Machine{Triple: "x86_64-unknown-linux-gnu", CPU: "x86-64", Features: target.Features}
			code, err := library(t).Assembly(machine, target.Generate(k))
			if err != nil || !strings.Contains(code, c.want) || strings.Contains(code, "dpbf16ps") != target.MultipliesBF16() {
				t.Errorf("%v with %s: want %s; error %v", k.Kind, c.features, c.want, err)
			}
			if strings.Contains(code, "ldtilecfg") != (target.bf16 == amx) {
				t.Errorf("%v with %s: the tiles must be configured just where they are used", k.Kind, c.features)
			}
		}
	}
}
