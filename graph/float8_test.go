package graph_test

import (
	"math"
	"slices"
	"testing"

	"github.com/gocompile/gocompile/graph"
)

// float8Tables lists the 128 values of each format that have no sign, by their bits.
func float8Tables() map[graph.DType][]float64 {
	count := func(least float64, perBinade int, largest float64) []float64 {
		var values []float64
		for v, step := 0.0, least; v <= largest; v += step {
			if values = append(values, v); len(values) > 2*perBinade && len(values)%perBinade == 1 {
				step *= 2
			}
		}
		return values
	}
	return map[graph.DType][]float64{
		graph.E4M3: append(count(0x1p-9, 8, 448), nan),
		graph.E5M2: append(count(0x1p-16, 4, 57344), inf, nan, nan, nan),
	}
}

func TestFloat8Tables(t *testing.T) {
	for dtype, table := range float8Tables() {
		if len(table) != 128 {
			t.Fatalf("the table of %s has %d values", dtype, len(table))
		}
		top := slices.Index(table, graph.FormatOf(dtype).Max)
		for sign, signBit := range map[float64]int{1: 0, -1: 0x80} {
			wantBits := func(v float64, want int) {
				t.Helper()
				if got := graph.FloatBits(dtype, sign*v); got != graph.Bits(want|signBit) {
					t.Errorf("%v as %s is %#02x, want %#02x", sign*v, dtype, got, want|signBit)
				}
			}
			for bits, v := range table {
				got := graph.Bits(bits | signBit).Float(dtype)
				if math.Float64bits(got) != math.Float64bits(sign*v) && (!math.IsNaN(got) || !math.IsNaN(v)) {
					t.Errorf("%s %#02x is %v, want %v", dtype, bits|signBit, got, sign*v)
				}
				if bits < top {
					tie := float32(v+table[bits+1]) / 2
					wantBits(v, bits)
					wantBits(float64(math.Nextafter32(tie, 0)), bits)
					wantBits(float64(tie), bits+bits%2)
					wantBits(float64(math.Nextafter32(tie, math.MaxFloat32)), bits+1)
				}
			}
			for _, large := range []float64{table[top], table[top] * 1.1, table[top] * 2, 1e300, inf} {
				wantBits(large, top)
			}
		}
		if got := graph.FloatBits(dtype, nan).Float(dtype); !math.IsNaN(got) {
			t.Errorf("NaN as %s is %v", dtype, got)
		}
	}
}

func TestFloat8Promotes(t *testing.T) {
	for _, c := range [][3]graph.DType{
		{graph.E4M3, graph.E4M3, graph.E4M3}, {graph.E4M3, graph.E5M2, graph.F32}, {graph.E5M2, graph.I64, graph.E5M2},
		{graph.E4M3, graph.F16, graph.F16}, {graph.E5M2, graph.BF16, graph.BF16}, {graph.E5M2, graph.F64, graph.F64},
	} {
		if ab, ba := graph.Promote(c[0], c[1]), graph.Promote(c[1], c[0]); ab != c[2] || ba != c[2] {
			t.Errorf("%s with %s gives %s and %s, want %s", c[0], c[1], ab, ba, c[2])
		}
	}
}

// float8MatMul returns the decomposition, which has the gradient.
func (b *bench) float8MatMul(scaling int, args ...*graph.Node) *graph.Node {
	return b.Expand(&graph.Node{Op: graph.Float8MatMul, Type: args[0].Type, Args: args, Attr: graph.Attr{Index: scaling}})
}

// Each group is scaled as if it were alone, wherever it lies among the blocks whose amax is found together.
func TestGroupedFloat8IsAProductForEachGroup(t *testing.T) {
	const depth, width, leftOver = 3, 2, 2
	for _, scaling := range []int{graph.Tensorwise, graph.Rowwise} {
		for _, counts := range [][]float64{{3, 0, 5}, {64, 1, 127, 0}, {10, 300, 70}} {
			b, rows := newBench(t, 1), 0
			for _, count := range counts {
				rows += int(count)
			}
			padded := func(x *graph.Node) *graph.Node {
				return b.Concat(0, x, b.Const(graph.Type{DType: x.DType, Shape: []int{leftOver, x.Shape[1]}}, nan))
			}
			x, w, seed := b.variable(rows, depth), b.variable(len(counts), depth, width), b.noise(rows, width)
			var parts []*graph.Node
			start := 0
			for g, count := range counts {
				parts = append(parts, b.float8MatMul(scaling, b.Narrow(x, 0, start, int(count)), b.Reshape(b.Narrow(w, 0, g, 1), depth, width)))
				start += int(count)
			}
			apart, grouped := b.Concat(0, parts...), b.float8MatMul(scaling, padded(x), w, b.ints(counts...))
			want := b.run(append(b.gradients([]*graph.Node{apart}, []*graph.Node{seed}), apart)...)
			got := b.run(append(b.gradients([]*graph.Node{grouped}, []*graph.Node{padded(seed)}), grouped)...)
			want[2] = append(want[2], make([]float64, leftOver*width)...)
			for i := range want {
				b.wantClose(got[i], want[i], 0)
			}
		}
	}
}
