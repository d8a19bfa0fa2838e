package cpu

import (
	"slices"
	"strings"
	"testing"

	"github.com/gocompile/gocompile/graph"
	"github.com/gocompile/gocompile/graph/kernel"
)

// gemmSketch builds a GEMM. A layout is spelt as its dimensions, outermost first, such as "bmk": b
// stands for all the batch dimensions or the groups.
type gemmSketch struct {
	*sketch
	a, b, product valueID
}

func newGEMMSketch(t testing.TB, dims ...int) *gemmSketch {
	return &gemmSketch{sketch: newSketch(t, kernel.GEMM, dims...)}
}

func newGroupedSketch(t testing.TB, ragged int, counts []int, m, n, k int) *gemmSketch {
	s := &gemmSketch{sketch: newSketch(t, kernel.GroupedGEMM, len(counts), m, n, k)}
	s.k.Ragged = ragged
	sizes := s.buffer(s.operand(graph.I64, s.strides("b"), false))
	for g, count := range counts {
		sizes.set(g, graph.IntBits(graph.I64, int64(count)))
	}
	return s
}

// strides returns those of a layout. A 2 or a - in it doubles or reverses the dimensions before it.
// No outer dimension gets a stride of 1, so that sizes of 1 do not make another kernel.
func (s *gemmSketch) strides(layout string) []int {
	strides, stride, batch := make([]int, len(s.dims)), 1, len(s.dims)-3
	step := func(d int) { strides[d], stride = stride, stride*max(2, s.dims[d]) }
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
		default:
			step(batch + slices.Index([]byte("mnk"), c))
		}
	}
	return strides
}

// integers loads floats that are small whole numbers, whose sums are exact in any order.
func (s *gemmSketch) integers(layout string) valueID { return s.integersOf(graph.F32, layout) }

func (s *gemmSketch) integersOf(dtype graph.DType, layout string) valueID {
	v := s.instr(kernel.Instr{Op: graph.Input, DType: dtype, Operand: s.operand(dtype, s.strides(layout), false)})
	for elements, i := s.input(v), 0; i < elements.len(); i++ {
		elements.set(i, graph.IntBits(dtype, s.rng.Int64N(17)-8))
	}
	return v
}

// bf16 loads whole numbers as bf16, or rounds them from f32 if layout is in capitals.
func (s *gemmSketch) bf16(layout string) valueID {
	lower := strings.ToLower(layout)
	if lower == layout {
		return s.integersOf(graph.BF16, layout)
	}
	v := s.integers(lower)
	for elements, i := s.input(v).floats(), 0; i < len(elements); i++ {
		elements[i] *= 1 + float32(s.rng.IntN(3)-1)/1024
	}
	return s.cast(graph.BF16, v)
}

// mixed is plain for bf16 factors. The product is rounded to bf16, and then stored as f32 if out is in capitals.
func (s *gemmSketch) mixed(a, b, out string) *gemmSketch {
	result, lower := s.cast(graph.BF16, s.multiply(s.bf16(a), s.bf16(b))), strings.ToLower(out)
	if lower != out {
		result = s.cast(graph.F32, result)
	}
	s.store(result, s.strides(lower))
	return s
}

func (s *gemmSketch) swiGLU(layout string) valueID {
	gate, up := s.load(graph.F32, s.strides(layout)), s.load(graph.F32, s.strides(layout))
	return s.op(graph.Mul, s.op(graph.Mul, gate, s.op(graph.Sigmoid, gate)), up)
}

func (s *gemmSketch) multiply(a, b valueID) valueID {
	s.a, s.b, s.product = a, b, s.instr(kernel.Instr{Op: graph.MatMul, DType: graph.F32, Args: []valueID{a, b}})
	return s.product
}

// plain completes s as the product of two loads, given the layouts of those and of the output.
func (s *gemmSketch) plain(a, b, out string) *gemmSketch {
	s.store(s.multiply(s.integers(a), s.integers(b)), s.strides(out))
	return s
}

// ranges returns the rows that the batch at index stores, how many of those are sums, and their range of K.
func (s *gemmSketch) ranges(index []int) (firstRow, summedEnd, rowEnd, firstK, endK int) {
	m, k := s.dims[len(s.dims)-3], s.dims[len(s.dims)-1]
	if s.k.Kind == kernel.GEMM {
		return 0, m, m, 0, k
	}
	begin, end := 0, 0
	for g := range index[0] + 1 {
		begin, end = end, end+max(0, min(int(s.buffer(0).get(g)), s.dims[s.k.Ragged]-end))
	}
	switch {
	case s.k.Ragged == kernel.RaggedK:
		return 0, m, m, begin, end
	case index[0] == s.dims[0]-1:
		return begin, end, m, 0, k
	}
	return begin, end, end, 0, k
}

// factor evaluates v at the batch in index, as [index along dim][k].
func (s *gemmSketch) factor(v valueID, dim int, index []int) [][]float64 {
	index, values, depth := slices.Clone(index), make([]graph.Bits, len(s.k.Body)), len(s.dims)-1
	clear(index[depth-2:])
	rows := make([][]float64, s.dims[dim])
	for index[dim] = range rows {
		for index[depth] = range s.dims[depth] {
			s.evaluate(values, int(v)+1, index)
			rows[index[dim]] = append(rows[index[dim]], values[v].Float(s.k.Body[v].DType))
		}
	}
	return rows
}

// expected returns what the buffers hold after the kernel, with sums made in float64.
func (s *gemmSketch) expected() []buffer {
	after := make([]buffer, len(s.buffers))
	for i, b := range s.buffers {
		after[i] = buffer{b.dtype, slices.Clone(b.bytes)}
	}
	index, values, m, n := make([]int, len(s.dims)), make([]graph.Bits, len(s.k.Body)), len(s.dims)-3, len(s.dims)-2
	s.forPoints(index, 0, m, func() {
		a, b := s.factor(s.a, m, index), s.factor(s.b, n, index)
		firstRow, summedEnd, rowEnd, firstK, endK := s.ranges(index)
		for index[m] = firstRow; index[m] < rowEnd; index[m]++ {
			for index[n] = range s.dims[n] {
				sum := 0.0
				for k := firstK; k < endK && index[m] < summedEnd; k++ {
					sum += a[index[m]][k] * b[index[n]][k]
				}
				values[s.product] = graph.FloatBits(graph.F32, sum)
				s.evaluate(values, len(values), index)
				for _, store := range s.k.Stores {
					after[s.args[store.Operand].Buffer].set(s.offset(store.Operand, index...), values[store.Value])
				}
			}
		}
	})
	return after
}

// verify runs the kernel and compares every buffer with the expected one, within an absolute tolerance.
func (s *gemmSketch) verify(target Target, tolerance float64) {
	s.t.Helper()
	want := s.expected()
	run(s.t, target, s.call(), s.buffers)
	for b, got := range s.buffers {
		for i := range got.len() {
			x, y := got.get(i), want[b].get(i)
			if x != y && !near(x.Float(got.dtype), y.Float(got.dtype), tolerance) {
				s.t.Fatalf("buffer %d[%d] = %s, want %s, at sizes %v with caches of %d and %d, of\n%v",
					b, i, x.Format(got.dtype), y.Format(got.dtype), s.dims, target.L1, target.L2, s.k)
			}
		}
	}
}

func (s *gemmSketch) flops() float64 {
	flops := 2.0
	for _, size := range s.dims {
		flops *= float64(size)
	}
	if s.k.Kind == kernel.GroupedGEMM {
		flops /= float64(s.dims[0])
	}
	return flops
}
