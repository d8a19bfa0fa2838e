package kerneltest

import (
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/gocompile/gocompile/graph"
	"github.com/gocompile/gocompile/graph/kernel"
)

// NewGEMM returns an empty product over [batch..., M, N, K].
func NewGEMM(t testing.TB, dims ...int) *Sketch { return New(t, kernel.GEMM, dims...) }

// NewGrouped returns an empty product whose groups have the given sizes.
func NewGrouped(t testing.TB, ragged int, counts []int, m, n, k int) *Sketch {
	s := New(t, kernel.GroupedGEMM, len(counts), m, n, k)
	s.Kernel.Ragged = ragged
	sizes := s.Buffer(s.Operand(graph.I64, s.Strides("b"), false))
	for g, count := range counts {
		sizes.Set(g, graph.IntBits(graph.I64, int64(count)))
	}
	return s
}

// Groupings returns the sizes of five groups over n indices, in every way that is a special case.
func Groupings(rng *rand.Rand, n int) [][]int {
	some := func() int { return rng.IntN(n/4 + 2) }
	return [][]int{
		{n / 3, 0, 0, n - n/3, 0},
		{0, 0, 0, 0, 0},
		{0, 0, n, 0, 0},
		{0, some(), some(), 0, some()},
		{some(), -3, some(), math.MaxInt64, 7},
		{some(), some(), some(), some(), n},
	}
}

// Padded makes the lines of later operands a multiple of 16 elements, as a GPU's tensor maps want them.
func (s *Sketch) Padded() *Sketch {
	s.Padding = 16
	return s
}

// Strides returns those of a layout, which is spelt as a product's dimensions, outermost first, such as "bmk":
// b stands for all the batch dimensions or the groups. A 2 or a - doubles or reverses the dimensions before it.
// After a leading !, lines are not padded, and start one element into their buffer.
//
// No outer dimension gets a stride of 1, so that sizes of 1 do not make another kernel.
func (s *Sketch) Strides(layout string) []int {
	strides, stride, padding, batch := make([]int, len(s.Dims)), 1, s.Padding, len(s.Dims)-3
	if strings.HasPrefix(layout, "!") {
		padding = 1
	}
	step := func(d int) { strides[d], stride = stride, stride*((max(2, s.Dims[d])+padding-1)&-padding) }
	for _, c := range slices.Backward([]byte(layout)) {
		switch c {
		case '2':
			stride *= 2
		case '-':
			stride = -stride
		case 'b':
			for d := range batch {
				step(batch - 1 - d)
			}
		case 'm', 'n', 'k':
			step(batch + strings.IndexByte("mnk", c))
			padding = 1
		}
	}
	return strides
}

func (s *Sketch) laidOut(dtype graph.DType, layout string) int {
	return s.operandFrom(strings.Count(layout, "!"), dtype, s.Strides(layout), false)
}

// StoreAs writes v to a new operand of a layout.
func (s *Sketch) StoreAs(v kernel.Value, layout string) *Sketch {
	s.Kernel.Stores = append(s.Kernel.Stores, kernel.Store{Operand: s.laidOut(s.Kernel.Body[v].DType, layout), Value: v})
	return s
}

// IntegersOf loads small whole numbers, whose sums are exact in any order. NaNs lie between them.
func (s *Sketch) IntegersOf(dtype graph.DType, layout string) kernel.Value {
	v, most := s.Instr(kernel.Instr{Op: graph.Input, DType: dtype, Operand: s.laidOut(dtype, layout)}), 8
	if graph.IsFloat8(dtype) {
		most = 4
	}
	s.Fill(v, func([]int) float64 { return float64(s.Rand.IntN(2*most+1) - most) })
	return v
}

// Integers is IntegersOf for f32.
func (s *Sketch) Integers(layout string) kernel.Value { return s.IntegersOf(graph.F32, layout) }

// Factor loads whole numbers as a product takes them: as bf16, or else widened to f32.
func (s *Sketch) Factor(dtype graph.DType, layout string) kernel.Value {
	if dtype == graph.BF16 {
		return s.IntegersOf(dtype, layout)
	}
	return s.Cast(graph.F32, s.IntegersOf(dtype, layout))
}

// BF16 loads whole numbers as bf16, or rounds them from f32 if layout is in capitals, as mixed precision does.
func (s *Sketch) BF16(layout string) kernel.Value {
	lower := strings.ToLower(layout)
	if lower == layout {
		return s.IntegersOf(graph.BF16, layout)
	}
	v := s.Integers(lower)
	for elements, i := s.Input(v).Floats(), 0; i < len(elements); i++ {
		elements[i] *= 1 + float32(s.Rand.IntN(3)-1)/1024
	}
	return s.Cast(graph.BF16, v)
}

// SwiGLU returns the gated product of two random loads.
func (s *Sketch) SwiGLU(layout string) kernel.Value {
	gate, up := s.Load(graph.F32, s.Strides(layout)), s.Load(graph.F32, s.Strides(layout))
	return s.Op(graph.Mul, s.Op(graph.Mul, gate, s.Op(graph.Sigmoid, gate)), up)
}

// Multiply returns the sum over K of a·b.
func (s *Sketch) Multiply(a, b kernel.Value) kernel.Value {
	s.A, s.B = a, b
	return s.Instr(kernel.Instr{Op: graph.MatMul, DType: graph.F32, Args: []kernel.Value{a, b}})
}

// PlainOf completes s as the product of two loads, given the layouts of those and of the output: "mk nk mn".
func (s *Sketch) PlainOf(a, b graph.DType, layouts string) *Sketch {
	l := strings.Fields(layouts)
	return s.StoreAs(s.Multiply(s.Factor(a, l[0]), s.Factor(b, l[1])), l[2])
}

// Plain is PlainOf for f32.
func (s *Sketch) Plain(a, b, out string) *Sketch {
	return s.StoreAs(s.Multiply(s.Integers(a), s.Integers(b)), out)
}

// Mixed is Plain for [Sketch.BF16]. The product is rounded to bf16, and then stored as f32 if out is in capitals.
func (s *Sketch) Mixed(a, b, out string) *Sketch {
	result, lower := s.Cast(graph.BF16, s.Multiply(s.BF16(a), s.BF16(b))), strings.ToLower(out)
	if lower != out {
		result = s.Cast(graph.F32, result)
	}
	return s.StoreAs(result, lower)
}

// Span returns a group's part of the ragged dimension.
func (s *Sketch) Span(group int) (begin, end int) {
	for g := range group + 1 {
		begin, end = end, end+max(0, min(int(s.at(0, g)), s.Dims[s.Kernel.Ragged]-end))
	}
	return begin, end
}

// ranges returns the rows that the batch at index stores, how many of those are sums, and their range of K.
func (s *Sketch) ranges(index []int) (firstRow, summedEnd, rowEnd, firstK, endK int) {
	m, k := s.Dims[len(s.Dims)-3], s.Dims[len(s.Dims)-1]
	if s.Kernel.Kind == kernel.GEMM {
		return 0, m, m, 0, k
	}
	begin, end := s.Span(index[0])
	switch {
	case s.Kernel.Ragged == kernel.RaggedK:
		return 0, m, m, begin, end
	case index[0] == s.Dims[0]-1:
		return begin, end, m, 0, k
	}
	return begin, end, end, 0, k
}

// lines evaluates the factor v at the batch in index, as [index along dim][k].
func (s *Sketch) lines(v kernel.Value, dim int, index []int) [][]float64 {
	index, values, depth := slices.Clone(index), make([]graph.Bits, len(s.Kernel.Body)), len(s.Dims)-1
	clear(index[depth-2:])
	rows := make([][]float64, s.Dims[dim])
	for index[dim] = range rows {
		for index[depth] = range s.Dims[depth] {
			s.evaluate(values, int(v)+1, index)
			rows[index[dim]] = append(rows[index[dim]], values[v].Float(s.Kernel.Body[v].DType))
		}
	}
	return rows
}

func (s *Sketch) expectProduct(after []Buffer) {
	index, values, m, n := make([]int, len(s.Dims)), make([]graph.Bits, len(s.Kernel.Body)), len(s.Dims)-3, len(s.Dims)-2
	product := s.Kernel.Sum()
	s.ForPoints(index, 0, m, func() {
		a, b := s.lines(s.A, m, index), s.lines(s.B, n, index)
		firstRow, summedEnd, rowEnd, firstK, endK := s.ranges(index)
		for index[m] = firstRow; index[m] < rowEnd; index[m]++ {
			for index[n] = range s.Dims[n] {
				sum := 0.0
				for k := firstK; k < endK && index[m] < summedEnd; k++ {
					sum += a[index[m]][k] * b[index[n]][k]
				}
				values[product] = graph.FloatBits(graph.F32, sum)
				s.perform(after, values, index)
			}
		}
	})
}

// Gathered loads whole numbers from a table, whose rows lie along the dimension of the layout within. A random
// index along that of the layout by picks each.
func (s *Sketch) Gathered(dtype graph.DType, by, within string) kernel.Value {
	const rows = 7
	strides := s.Strides(within)
	width := s.Dims[slices.Index(strides, 1)]
	table := NewBuffer(s.T, dtype, rows*width)
	for i := range table.Len() {
		table.SetFloat(i, float64(s.Rand.IntN(17)-8))
	}
	start := s.Load(graph.I64, s.Strides(by))
	s.Fill(start, func([]int) float64 { return float64(s.Rand.IntN(rows) * width) })
	s.Buffers = append(s.Buffers, table)
	operand := s.Place(dtype, kernel.Access{Buffer: kernel.BufferID(len(s.Buffers) - 1), Strides: strides})
	return s.Instr(kernel.Instr{Op: graph.Input, DType: dtype, Operand: operand, Args: []kernel.Value{start}})
}

// Scatter adds the rows of v to random ones of a table.
func (s *Sketch) Scatter(v kernel.Value) *Sketch {
	old := s.Gathered(graph.F32, "m", "n")
	load := s.Kernel.Body[old]
	s.Kernel.Stores = append(s.Kernel.Stores, kernel.Store{Operand: load.Operand, Value: s.Op(graph.Add, old, v), Args: load.Args})
	return s
}
