package ptx_test

import (
	"fmt"
	"math"
	"strings"
	"testing"

	"github.com/gocompile/gocompile/codegen/ptx"
	"github.com/gocompile/gocompile/graph"
	"github.com/gocompile/gocompile/graph/kernel"
	"github.com/gocompile/gocompile/graph/kernel/kerneltest"
)

// On one multiprocessor every product gets the widest tiles that it fills, and one block takes them all.
var (
	oneSM  = ptx.Target{Multiprocessors: 1}
	twoSMs = ptx.Target{Multiprocessors: 2}
)

// lastRole returns what kind of code multiplies, such as "gemm_wgmma".
func lastRole(b ptx.Binding) string {
	symbol := strings.TrimSuffix(b.Grids[len(b.Grids)-1].Code.Symbol, "_sm80")
	return symbol[:strings.LastIndexByte(symbol, '_')]
}

func wantGrids(t *testing.T, b ptx.Binding, loops int, role string) {
	t.Helper()
	if len(b.Grids) != loops+1 || lastRole(b) != role {
		t.Errorf("%d grids ending in %s, want %d loops and %s", len(b.Grids), lastRole(b), loops, role)
	}
}

// verify checks a product in the simulator, and returns its binding.
func verify(s *kerneltest.Sketch, target ptx.Target) ptx.Binding {
	s.T.Helper()
	s.Check(simulator(target), 0)
	return target.Bind([]kernel.Call{s.Call()})
}

func TestGEMMLayouts(t *testing.T) {
	for _, test := range []struct {
		a, b    graph.DType
		layouts string
		loops   int
		role    string
		sizes   [][3]int
	}{
		{graph.BF16, graph.BF16, "mk nk mn", 0, "gemm_wgmma", [][3]int{{129, 260, 65}, {2, 132, 330}, {63, 128, 400}, {2200, 4, 8}, {128, 64, 600}}},
		{graph.BF16, graph.BF16, "mk kn mn", 0, "gemm_wgmma", [][3]int{{65, 256, 130}}},
		{graph.BF16, graph.BF16, "km kn mn", 0, "gemm_wgmma", [][3]int{{127, 257, 63}, {130, 129, 2}}},
		{graph.F16, graph.F16, "km nk nm", 0, "gemm_wgmma", [][3]int{{68, 130, 70}}},
		{graph.BF16, graph.BF16, "!mk !kn !mn", 2, "gemm_wgmma", [][3]int{{33, 35, 67}, {1, 1, 1}}},
		{graph.BF16, graph.BF16, "m k-n mn2", 2, "gemm_wgmma", [][3]int{{20, 30, 40}}},
		{graph.E4M3, graph.E4M3, "mk nk mn", 0, "gemm_wgmma", [][3]int{{70, 132, 129}, {5, 68, 900}}},
		{graph.E5M2, graph.E4M3, "km kn mn", 2, "gemm_wgmma", [][3]int{{48, 32, 141}}},
		{graph.E5M2, graph.F16, "mk kn mn", 1, "gemm_wgmma", [][3]int{{9, 8, 70}}},
		{graph.F32, graph.F32, "mk nk mn", 0, "gemm_fma", [][3]int{{129, 132, 17}, {15, 128, 49}}},
		{graph.F32, graph.F32, "!km !kn !mn", 0, "gemm_fma", [][3]int{{127, 65, 16}, {1, 1, 1}, {2100, 3, 2}}},
		{graph.F32, graph.F16, "mk2 k-n nm", 0, "gemm_fma", [][3]int{{20, 30, 40}}},
	} {
		t.Run(fmt.Sprint(test.a, " ", test.b, " ", test.layouts), func(t *testing.T) {
			for i, size := range test.sizes {
				s := kerneltest.NewGEMM(t, size[:]...).Padded().PlainOf(test.a, test.b, test.layouts)
				wantGrids(t, verify(s, []ptx.Target{twoSMs, oneSM}[min(i, 1)]), test.loops, test.role)
			}
		})
	}
}

func TestGEMMBatches(t *testing.T) {
	for _, dtype := range []graph.DType{graph.BF16, graph.F32} {
		verify(kerneltest.NewGEMM(t, 2, 3, 10, 12, 70).Padded().PlainOf(dtype, dtype, "bmk kbn mbn"), twoSMs)
	}
	verify(kerneltest.NewGEMM(t, 2, 130, 8, 9).Padded().PlainOf(graph.BF16, graph.BF16, "!bmk nk bmn"), twoSMs)

	// A tensor map has room for three dimensions of a batch.
	s := kerneltest.NewGEMM(t, 2, 1, 2, 2, 3, 4, 5).Padded().PlainOf(graph.BF16, graph.BF16, "bmk bnk bmn")
	wantGrids(t, verify(s, twoSMs), 0, "gemm_fma")
}

// Only a deep product has the widest tiles, and only with a half as its result.
func TestDeepGEMMHandsOverWideTiles(t *testing.T) {
	for _, layouts := range [][2]string{{"mk", "nk"}, {"km", "kn"}} {
		s := kerneltest.NewGEMM(t, 130, 260, 1100).Padded()
		s.StoreAs(s.Cast(graph.BF16, s.Multiply(s.BF16(layouts[0]), s.BF16(layouts[1]))), "mn")
		if b := verify(s, oneSM); b.Grids[0].Code.Threads != 384 {
			t.Errorf("%v: a block has %d threads, want the 384 that go with 256 columns", layouts, b.Grids[0].Code.Threads)
		}
	}
}

func TestLongSumsWithSmallResultsAreSplit(t *testing.T) {
	for _, test := range []struct {
		dtype  graph.DType
		a, b   string
		target ptx.Target
		dims   []int
		grids  int
	}{
		{graph.BF16, "km", "kn", twoSMs, []int{16, 8, 2048}, 2},
		{graph.BF16, "bmk", "nk", ampere, []int{2, 5, 8, 2100}, 3},
		{graph.E4M3, "mk", "nk", twoSMs, []int{3, 4, 3100}, 3},
	} {
		s := kerneltest.NewGEMM(t, test.dims...).Padded()
		sum, old := s.Multiply(s.Factor(test.dtype, test.a), s.Factor(test.dtype, test.b)), s.IntegersOf(graph.F32, "bmn")
		s.StoreOver(old, s.Op(graph.Add, old, s.Op(graph.Mul, sum, s.IntegersOf(graph.F32, "n"))))
		if b := verify(s, test.target); len(b.Grids) != test.grids {
			t.Errorf("sizes %v take %d grids, want %d", test.dims, len(b.Grids), test.grids)
		}
	}
}

func TestGEMMWithProloguesAndSeveralStores(t *testing.T) {
	for dtype, layout := range map[graph.DType]string{graph.BF16: "NK", graph.F32: "nk"} {
		s := kerneltest.NewGEMM(t, 37, 136, 20).Padded()
		a := s.Cast(dtype, s.Op(graph.Mul, s.IntegersOf(graph.F32, "km"), s.IntegersOf(graph.F32, "m")))
		sum, old := s.Multiply(a, s.Cast(dtype, s.BF16(layout))), s.IntegersOf(graph.F32, "mn")
		s.StoreOver(old, s.Op(graph.Add, old, sum))
		s.StoreAs(s.Cast(graph.BF16, s.Op(graph.Mul, s.Op(graph.Add, sum, s.IntegersOf(graph.F32, "n")), s.IntegersOf(graph.F32, ""))), "mn")
		s.StoreAs(s.Op(graph.Lt, sum, s.Op(graph.Add, old, s.IntegersOf(graph.F32, "m"))), "mn")
		s.StoreAs(s.Op(graph.Add, s.Cast(graph.I64, sum), s.Iota(5, []int{1 << 40, 1 << 31, 0})), "mn")
		s.StoreAs(s.Cast(graph.E4M3, s.Op(graph.Add, sum, s.IntegersOf(graph.F32, "nm"))), "nm")
		verify(s, oneSM)
	}
}

// The fusion pass allows 24 operands that move. Each of these values is needed until the last is known.
func TestGEMMWithTheHeaviestEpilogues(t *testing.T) {
	for _, loads := range []int{5, 10, 21} {
		for _, dtype := range []graph.DType{graph.BF16, graph.F32} {
			s := kerneltest.NewGEMM(t, 19, 132, 8).Padded()
			values := []kernel.Value{s.Cast(graph.F64, s.Multiply(s.IntegersOf(dtype, "mk"), s.IntegersOf(dtype, "nk")))}
			for i := range loads {
				values = append(values, s.Op(graph.Add, values[i], s.IntegersOf(graph.F64, []string{"mn", "mn", "nm"}[i%3])))
			}
			total := values[loads]
			for _, x := range values {
				total = s.Op(graph.Add, s.Op(graph.Mul, x, values[loads]), total)
			}
			verify(s.StoreAs(total, "mn"), oneSM)
		}
	}
}

func TestTF32RoundsItsOperandsAndIsAnOption(t *testing.T) {
	inf := math.Inf(1)
	exact := []float64{1 + 0x1p-11 + 0x1p-20, -1 - 0x1p-12, 2 - 0x1p-20, 0x1p126 + 0x1p115 + 0x1p110, 0x1p-100, inf, -inf, math.NaN()}
	nearest := []float64{1 + 0x1p-10, -1, 2, 0x1p126 + 0x1p116, 0x1p-100, inf, -inf, math.NaN()}
	for tf32, want := range map[bool][]float64{false: exact, true: nearest} {
		s := kerneltest.NewGEMM(t, len(exact), 4, 40).Padded()
		a, b := s.IntegersOf(graph.F32, "km"), s.IntegersOf(graph.F32, "nk")
		lastOf := func(column []float64) func([]int) float64 {
			return func(index []int) float64 { return map[int]float64{39: column[index[0]]}[index[2]] }
		}
		s.StoreAs(s.Multiply(a, b), "mn")
		s.Fill(a, lastOf(want))
		s.Fill(b, func([]int) float64 { return 1 })
		after := s.Expected()
		s.Fill(a, lastOf(exact))
		after[0] = s.Input(a).Clone()
		simulator(ptx.Target{Multiprocessors: 1, TF32: tf32})(t, s.Call(), s.Buffers)
		s.Compare(after, 0)
	}
	s := kerneltest.NewGEMM(t, 70, 132, 70).Padded().PlainOf(graph.F32, graph.F32, "km nk mn")
	wantGrids(t, verify(s, ptx.Target{Multiprocessors: 1, TF32: true}), 2, "gemm_wgmma")
}

// The third group, and whatever follows the last, holds NaN that must not reach the others.
func TestGroupedGEMM(t *testing.T) {
	for _, test := range []struct {
		dtype   graph.DType
		ragged  int
		layouts string
		m, n, k int
	}{
		{graph.BF16, kernel.RaggedM, "mk bkn mn", 170, 132, 20},
		{graph.BF16, kernel.RaggedM, "km bnk nm", 50, 9, 70},
		{graph.E4M3, kernel.RaggedM, "mk bnk mn", 50, 16, 140},
		{graph.F32, kernel.RaggedM, "mk bnk mn", 170, 8, 17},
		{graph.BF16, kernel.RaggedK, "km kn bmn", 9, 132, 170},
		{graph.F16, kernel.RaggedK, "mk kn bmn", 70, 8, 170},
		{graph.E5M2, kernel.RaggedK, "km kn bmn", 16, 16, 330},
		{graph.F32, kernel.RaggedK, "km kn bmn", 9, 8, 50},
	} {
		t.Run(fmt.Sprint(test.dtype, " ", test.layouts), func(t *testing.T) {
			l := strings.Fields(test.layouts)
			all := kerneltest.Groupings(kerneltest.Seeded(), []int{kernel.RaggedM: test.m, kernel.RaggedK: test.k}[test.ragged])
			for i := range 2 * len(all) {
				counts, target := all[i/2], []ptx.Target{twoSMs, ampere}[i%2]
				s := kerneltest.NewGrouped(t, test.ragged, counts, test.m, test.n, test.k).Padded()
				a, b := s.IntegersOf(test.dtype, l[0]), s.IntegersOf(test.dtype, l[1])
				begin, end := s.Span(2)
				_, last := s.Span(len(counts) - 1)
				poison := func(x kernel.Value) {
					s.Fill(x, func(index []int) float64 {
						if i := index[test.ragged]; begin <= i && i < end || i >= last {
							return math.NaN()
						}
						return s.Input(x).Float(s.Offset(s.Kernel.Body[x].Operand, index...))
					})
				}
				if poison(a); test.ragged == kernel.RaggedK {
					poison(b)
				}
				if test.dtype != graph.BF16 {
					a, b = s.Cast(graph.F32, a), s.Cast(graph.F32, b)
				}
				// An empty sum is still followed by the epilogue, and left-over rows see the last group's operands.
				verify(s.StoreAs(s.Op(graph.Add, s.Multiply(a, b), s.IntegersOf(graph.F32, "bn")), l[2]), target)
			}
		})
	}
}

func TestNewLengthsNeedNoNewGEMM(t *testing.T) {
	for _, layouts := range []string{"mk nk mn", "mk kn mn", "km kn mn"} {
		symbols := map[string]bool{}
		for _, tokens := range []int{3, 64, 77, 200} {
			dims := []int{tokens, 48, 32}
			if strings.HasPrefix(layouts, "km") {
				dims = []int{32, 48, tokens}
			}
			b := ptx.H100.Bind([]kernel.Call{kerneltest.NewGEMM(t, dims...).Padded().PlainOf(graph.BF16, graph.BF16, layouts).Call()})
			wantGrids(t, b, 0, "gemm_wgmma")
			symbols[b.Grids[0].Code.Symbol] = true
		}
		if len(symbols) != 1 {
			t.Errorf("%s takes %d kernels", layouts, len(symbols))
		}
	}
}
