package ptx_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/gocompile/gocompile/codegen/ptx"
	"github.com/gocompile/gocompile/graph"
	"github.com/gocompile/gocompile/graph/kernel"
)

// On one multiprocessor every product gets the widest tiles that it fills, and one block takes them all.
var (
	oneSM  = ptx.Target{Multiprocessors: 1}
	twoSMs = ptx.Target{Multiprocessors: 2}
)

// lastRole returns what kind of code multiplies, such as "gemm_wgmma".
func lastRole(b ptx.Binding) string {
	symbol := b.Grids[len(b.Grids)-1].Code.Symbol
	return symbol[:strings.LastIndexByte(symbol, '_')]
}

func wantGrids(t *testing.T, b ptx.Binding, loops int, role string) {
	t.Helper()
	if len(b.Grids) != loops+1 || lastRole(b) != role {
		t.Errorf("%d grids ending in %s, want %d loops and %s", len(b.Grids), lastRole(b), loops, role)
	}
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
				s := newGEMMSketch(t, size[:]...).plain(test.a, test.b, test.layouts)
				wantGrids(t, s.verify([]ptx.Target{twoSMs, oneSM}[min(i, 1)]), test.loops, test.role)
			}
		})
	}
}

func TestGEMMBatches(t *testing.T) {
	for _, dtype := range []graph.DType{graph.BF16, graph.F32} {
		newGEMMSketch(t, 2, 3, 10, 12, 70).plain(dtype, dtype, "bmk kbn mbn").verify(twoSMs)
	}
	newGEMMSketch(t, 2, 130, 8, 9).plain(graph.BF16, graph.BF16, "!bmk nk bmn").verify(twoSMs)

	// A tensor map has room for three dimensions of a batch.
	s := newGEMMSketch(t, 2, 1, 2, 2, 3, 4, 5).plain(graph.BF16, graph.BF16, "bmk bnk bmn")
	wantGrids(t, s.verify(twoSMs), 0, "gemm_fma")
}

// rounded loads f32 and casts it, as a product in mixed precision does.
func (s *gemmSketch) rounded(dtype graph.DType, layout string) term {
	x := s.load(graph.F32, layout)
	if dtype != graph.F32 {
		s.fill(x, func([]int) float64 { return float64(s.rng.IntN(9)-4) * (1 + float64(s.rng.IntN(3)-1)/1024) })
	}
	return s.cast(dtype, x)
}

func TestGEMMWithProloguesAndSeveralStores(t *testing.T) {
	for _, dtype := range []graph.DType{graph.BF16, graph.F32} {
		s := newGEMMSketch(t, 37, 136, 20)
		a := s.cast(dtype, s.op(graph.Mul, s.load(graph.F32, "km"), s.load(graph.F32, "m")))
		sum, old := s.multiply(a, s.rounded(dtype, "nk")), s.load(graph.F32, "mn")
		s.storeOver(s.op(graph.Add, old, sum), old)
		s.store(s.cast(graph.BF16, s.op(graph.Mul, s.op(graph.Add, sum, s.load(graph.F32, "n")), s.load(graph.F32, ""))), "mn")
		s.store(s.op(graph.Lt, sum, s.op(graph.Add, old, s.load(graph.F32, "m"))), "mn")
		s.store(s.op(graph.Add, s.cast(graph.I64, sum), s.iota(1<<40, 1<<31, 0)), "mn")
		s.store(s.cast(graph.E4M3, s.op(graph.Add, sum, s.load(graph.F32, "nm"))), "nm")
		s.verify(oneSM)
	}
}

// The fusion pass allows 24 operands that move. Each of these values is needed until the last is known.
func TestGEMMWithTheHeaviestEpilogues(t *testing.T) {
	for _, loads := range []int{5, 10, 21} {
		for _, dtype := range []graph.DType{graph.BF16, graph.F32} {
			s := newGEMMSketch(t, 19, 132, 8)
			values := []term{s.cast(graph.F64, s.multiply(s.load(dtype, "mk"), s.load(dtype, "nk")))}
			for i := range loads {
				values = append(values, s.op(graph.Add, values[i], s.load(graph.F64, []string{"mn", "mn", "nm"}[i%3])))
			}
			total := values[loads]
			for _, x := range values {
				total = s.op(graph.Add, s.op(graph.Mul, x, values[loads]), total)
			}
			s.store(total, "mn").verify(oneSM)
		}
	}
}

func TestTF32RoundsItsOperandsAndIsAnOption(t *testing.T) {
	inf := math.Inf(1)
	exact := []float64{1 + 0x1p-11 + 0x1p-20, -1 - 0x1p-12, 2 - 0x1p-20, 0x1p126 + 0x1p115 + 0x1p110, 0x1p-100, inf, -inf, math.NaN()}
	nearest := []float64{1 + 0x1p-10, -1, 2, 0x1p126 + 0x1p116, 0x1p-100, inf, -inf, math.NaN()}
	for tf32, want := range map[bool][]float64{false: exact, true: nearest} {
		s := newGEMMSketch(t, len(exact), 4, 40)
		a, b := s.load(graph.F32, "km"), s.load(graph.F32, "nk")
		lastOf := func(column []float64) func([]int) float64 {
			return func(index []int) float64 { return map[int]float64{39: column[index[0]]}[index[2]] }
		}
		s.fill(a, lastOf(exact))
		s.fill(b, func([]int) float64 { return 1 })
		s.store(s.multiply(term{a.Value, lastOf(want)}, b), "mn").verify(ptx.Target{Multiprocessors: 1, TF32: tf32})
	}
	s := newGEMMSketch(t, 70, 132, 70).plain(graph.F32, graph.F32, "km nk mn")
	wantGrids(t, s.verify(ptx.Target{Multiprocessors: 1, TF32: true}), 2, "gemm_wgmma")
}

// groupings returns the sizes of five groups over n indices, in every way that is a special case.
func groupings(n int) [][]int {
	rng := rand.New(rand.NewPCG(3, 4))
	some := func() int { return rng.IntN(n/4) + 1 }
	return [][]int{
		{n / 7, 0, 1, n - n/7 - 1, 0},
		{0, 0, 0, 0, 0},
		{0, some(), some(), 0, 3},
		{some(), -3, some(), math.MaxInt64, 7},
	}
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
			for _, counts := range groupings([]int{kernel.RaggedM: test.m, kernel.RaggedK: test.k}[test.ragged]) {
				s := newGroupedSketch(t, test.ragged, counts, test.m, test.n, test.k)
				a, b := s.load(test.dtype, l[0]), s.load(test.dtype, l[1])
				begin, end := s.span(2)
				_, last := s.span(len(counts) - 1)
				poison := func(x term) {
					s.fill(x, func(index []int) float64 {
						if i := index[test.ragged]; begin <= i && i < end || i >= last {
							return math.NaN()
						}
						return x.at(index)
					})
				}
				if poison(a); test.ragged == kernel.RaggedK {
					poison(b)
				}
				if test.dtype != graph.BF16 {
					a, b = s.cast(graph.F32, a), s.cast(graph.F32, b)
				}
				// An empty sum is still followed by the epilogue, and left-over rows see the last group's operands.
				s.store(s.op(graph.Add, s.multiply(a, b), s.load(graph.F32, "bn")), l[2]).verify(twoSMs)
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
			b := ptx.H100.Bind([]kernel.Call{newGEMMSketch(t, dims...).plain(graph.BF16, graph.BF16, layouts).call()})
			wantGrids(t, b, 0, "gemm_wgmma")
			symbols[b.Grids[0].Code.Symbol] = true
		}
		if len(symbols) != 1 {
			t.Errorf("%s takes %d kernels", layouts, len(symbols))
		}
	}
}
