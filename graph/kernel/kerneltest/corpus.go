package kerneltest

import (
	"testing"

	"github.com/gocompile/gocompile/graph"
	"github.com/gocompile/gocompile/graph/kernel"
)

// corpus has every kind of kernel, at sizes that end within a vector and a tile, and suit a simulator too.
var corpus = []struct {
	name      string
	tolerance float64
	build     func(t testing.TB) *Sketch
}{
	{"update in place", 0, func(t testing.TB) *Sketch { return AdamW(t, 1031) }},
	{"strides of two", 0, func(t testing.TB) *Sketch { return Rotary(t, 2, 5, 3, 17) }},
	{"short rows of halves", 0, func(t testing.TB) *Sketch { return RotaryByFlip(t, graph.BF16, 2, 9, 3, 4, true) }},
	{"softmax", 1e-6, func(t testing.TB) *Sketch { return Softmax(t, 9, 131) }},
	{"column sums", 1e-6, func(t testing.TB) *Sketch { return ColumnSums(t, 65, 37) }},

	{"product", 0, func(t testing.TB) *Sketch { return NewGEMM(t, 2, 35, 41, 19).Plain("bmk", "kn", "bmn") }},
	{"product of bf16", 0, func(t testing.TB) *Sketch { return NewGEMM(t, 35, 41, 67).Mixed("mk", "NK", "mn") }},
	{"product of bf16 across K", 0, func(t testing.TB) *Sketch { return NewGEMM(t, 17, 9, 67).Mixed("!km", "kn", "NM") }},
	{"product of f16", 0, func(t testing.TB) *Sketch { return NewGEMM(t, 9, 24, 40).PlainOf(graph.F16, graph.F16, "mk nk mn") }},
	{"product of float8", 0, func(t testing.TB) *Sketch { return NewGEMM(t, 9, 24, 48).PlainOf(graph.E4M3, graph.E5M2, "mk nk mn") }},
	{"prologue and epilogue", 1e-4, func(t testing.TB) *Sketch {
		s := NewGEMM(t, 19, 21, 23)
		sum, old := s.Multiply(s.SwiGLU("mk"), s.Integers("nk")), s.Integers("mn")
		s.StoreOver(old, s.Op(graph.Add, old, sum))
		return s.StoreAs(s.Op(graph.Max, sum, s.Integers("n")), "nm")
	}},
	{"grouped rows", 0, func(t testing.TB) *Sketch {
		return NewGrouped(t, kernel.RaggedM, []int{3, 0, 37, -1, 5}, 50, 9, 35).Mixed("mk", "BNK", "mn")
	}},
	{"grouped sums", 0, func(t testing.TB) *Sketch {
		return NewGrouped(t, kernel.RaggedK, []int{3, 0, 37, -1, 50}, 9, 17, 50).Mixed("km", "kn", "BMN")
	}},
	{"product of 4 bits", 0, func(t testing.TB) *Sketch { return NewGEMM(t, 9, 21, 96).OfQuantized(graph.I32, graph.BF16, "nk") }},
	{"product of 4 bits in odd rows", 0, func(t testing.TB) *Sketch { return NewGEMM(t, 9, 37, 19).OfQuantized(graph.I32, graph.F32, "kn") }},
	{"grouped rows of scaled float8", 0, func(t testing.TB) *Sketch {
		return NewGrouped(t, kernel.RaggedM, []int{3, 0, 9}, 14, 48, 18).OfQuantized(graph.E4M3, graph.BF16, "bkn")
	}},

	{"attention", 1e-5, func(t testing.TB) *Sketch { return NewAttention(t, Causal, 1, 2, 2, 37, 37, 8) }},
	{"attention with a slope", 1e-5, func(t testing.TB) *Sketch { return NewAttention(t, CappedAndBiased, 2, 1, 2, 9, 35, 12) }},
	{"attention on bf16", 0.02, func(t testing.TB) *Sketch {
		return NewAttention(t, Gapped, 1, 1, 2, 70, 70, 64).NarrowHeads(graph.BF16)
	}},

	{"gather", 0, func(t testing.TB) *Sketch {
		return Indexed(t, kernel.Gather, graph.BF16, graph.I32, []int{9, 33, 50}, []int{kernel.TableDim, kernel.WidthDim})
	}},
	{"scatter", 0, func(t testing.TB) *Sketch {
		return Indexed(t, kernel.ScatterAdd, graph.F32, graph.I64, []int{70, 17, 50}, []int{kernel.TableDim, kernel.WidthDim})
	}},
	{"sort", 0, func(t testing.TB) *Sketch { return Sorting(t, graph.F32, 3, 70) }},
	{"scan", 0, func(t testing.TB) *Sketch { return RunningSums(t, graph.F32, 3, 70, 0, 1) }},
}

// RunCorpus checks a back end on each kernel of the corpus.
func RunCorpus(t *testing.T, run Backend) {
	for _, c := range corpus {
		t.Run(c.name, func(t *testing.T) { c.build(t).Check(run, c.tolerance) })
	}
}
