package ptx_test

import (
	"encoding/binary"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/gocompile/gocompile/codegen/ptx"
	"github.com/gocompile/gocompile/graph"
	"github.com/gocompile/gocompile/graph/kernel"
)

// gemmSketch builds a GEMM's call and, beside it, what the call means. Inputs are small whole numbers, so
// sums are exact in any order.
//
// A layout is spelt as its dimensions, outermost first, such as "bmk": b stands for all the batch dimensions
// or the groups. Lines are padded to 16 elements, unless it starts with !, which also moves it by one. A 2 or
// a - in it doubles or reverses the dimensions before it.
type gemmSketch struct {
	t      *testing.T
	rng    *rand.Rand
	k      *kernel.Kernel
	dims   []int
	counts []int
	args   []kernel.Access
	arrays []array
	stored []term
}

// array is a buffer's elements.
type array struct {
	dtype graph.DType
	bytes []byte
}

func (a array) get(i int) float64 {
	var word [8]byte
	copy(word[:], a.bytes[i*a.dtype.Size():][:a.dtype.Size()])
	return graph.Bits(binary.LittleEndian.Uint64(word[:])).Float(a.dtype)
}

func (a array) set(i int, x graph.Bits) {
	copy(a.bytes[i*a.dtype.Size():][:a.dtype.Size()], binary.LittleEndian.AppendUint64(nil, uint64(x)))
}

// term is an instruction, and its value at each index.
type term struct {
	kernel.Value
	at func(index []int) float64
}

func newGEMMSketch(t *testing.T, dims ...int) *gemmSketch {
	return &gemmSketch{t: t, rng: rand.New(rand.NewPCG(1, 2)), k: &kernel.Kernel{Kind: kernel.GEMM}, dims: dims}
}

func newGroupedSketch(t *testing.T, ragged int, counts []int, m, n, k int) *gemmSketch {
	s := newGEMMSketch(t, len(counts), m, n, k)
	s.k.Kind, s.k.Ragged, s.counts = kernel.GroupedGEMM, ragged, counts
	sizes := s.arrays[s.operand(graph.I64, "b")]
	for g, count := range counts {
		sizes.set(g, graph.Bits(count))
	}
	return s
}

// operand adds one in a buffer of its own, which is just large enough and full of NaN.
func (s *gemmSketch) operand(dtype graph.DType, layout string) int {
	at := kernel.Access{Buffer: kernel.BufferID(len(s.arrays)), Strides: make([]int, len(s.dims))}
	stride, padding, batch := 1, 16, len(s.dims)-3
	if strings.HasPrefix(layout, "!") {
		at.Offset, padding = 1, 1
	}
	step := func(d int) { at.Strides[d], stride = stride, stride*((max(2, s.dims[d])+padding-1)&-padding) }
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
	size := at.Offset + 1
	for d, stride := range at.Strides {
		at.Offset += max(0, -stride) * (s.dims[d] - 1)
		size += max(stride, -stride) * (s.dims[d] - 1)
	}
	s.arrays = append(s.arrays, array{dtype, slices.Repeat([]byte{0xff}, size*dtype.Size())})
	return s.place(dtype, at)
}

func (s *gemmSketch) place(dtype graph.DType, at kernel.Access) int {
	s.k.Operands, s.args = append(s.k.Operands, kernel.Operand{DType: dtype}), append(s.args, at)
	return len(s.args) - 1
}

func (s *gemmSketch) offset(operand int, index []int) int {
	offset := s.args[operand].Offset
	for d, i := range index {
		offset += i * s.args[operand].Strides[d]
	}
	return offset
}

// forPoints visits each index whose dimensions are 0, but for those that are wanted.
func (s *gemmSketch) forPoints(wanted func(d int) bool, visit func(index []int)) {
	for index, d := make([]int, len(s.dims)), 0; d >= 0; {
		visit(index)
		for d = len(index) - 1; d >= 0 && (!wanted(d) || index[d] == s.dims[d]-1); d-- {
			index[d] = 0
		}
		if d >= 0 {
			index[d]++
		}
	}
}

func (s *gemmSketch) instr(in kernel.Instr, at func(index []int) float64) term {
	s.k.Body = append(s.k.Body, in)
	return term{kernel.Value(len(s.k.Body) - 1), at}
}

func (s *gemmSketch) load(dtype graph.DType, layout string) term {
	operand := s.operand(dtype, layout)
	elements := s.arrays[s.args[operand].Buffer]
	x := s.instr(kernel.Instr{Op: graph.Input, DType: dtype, Operand: operand}, func(index []int) float64 {
		return elements.get(s.offset(operand, index))
	})
	s.fill(x, func([]int) float64 { return float64(s.rng.IntN(9) - 4) })
	return x
}

// fill sets the elements of a load.
func (s *gemmSketch) fill(x term, with func(index []int) float64) {
	operand := s.k.Body[x.Value].Operand
	at := s.args[operand]
	elements := s.arrays[at.Buffer]
	s.forPoints(func(d int) bool { return at.Strides[d] != 0 }, func(index []int) {
		elements.set(s.offset(operand, index), graph.FloatBits(elements.dtype, with(index)))
	})
}

func (s *gemmSketch) iota(strides ...int) term {
	operand := s.place(graph.I64, kernel.Access{Buffer: kernel.NoBuffer, Offset: 5, Strides: strides})
	return s.instr(kernel.Instr{Op: graph.Iota, DType: graph.I64, Operand: operand}, func(index []int) float64 {
		return float64(s.offset(operand, index))
	})
}

func (s *gemmSketch) cast(dtype graph.DType, x term) term {
	if s.k.Body[x.Value].DType == dtype {
		return x
	}
	return s.instr(kernel.Instr{Op: graph.Cast, DType: dtype, Args: []kernel.Value{x.Value}}, func(index []int) float64 {
		return graph.FloatBits(dtype, x.at(index)).Float(dtype)
	})
}

// op applies graph.Add, graph.Mul or graph.Lt.
func (s *gemmSketch) op(op graph.Op, x, y term) term {
	dtype := s.k.Body[x.Value].DType
	if op == graph.Lt {
		dtype = graph.Bool
	}
	return s.instr(kernel.Instr{Op: op, DType: dtype, Args: []kernel.Value{x.Value, y.Value}}, func(index []int) float64 {
		a, b := x.at(index), y.at(index)
		switch {
		case op == graph.Add:
			return graph.FloatBits(dtype, a+b).Float(dtype)
		case op == graph.Mul:
			return graph.FloatBits(dtype, a*b).Float(dtype)
		case a < b:
			return 1
		}
		return 0
	})
}

// factor loads one of a product's arguments, which are bf16 or else widened to f32.
func (s *gemmSketch) factor(dtype graph.DType, layout string) term {
	if dtype == graph.BF16 {
		return s.load(dtype, layout)
	}
	return s.cast(graph.F32, s.load(dtype, layout))
}

// span returns a group's part of the ragged dimension.
func (s *gemmSketch) span(group int) (begin, end int) {
	for _, count := range s.counts[:group+1] {
		begin, end = end, end+max(0, min(count, s.dims[s.k.Ragged]-end))
	}
	return begin, end
}

func (s *gemmSketch) multiply(a, b term) term {
	m, k := len(s.dims)-3, len(s.dims)-1
	lines := map[[3]int][]float64{} // by factor, matrix and index
	line := func(i int, index []int) []float64 {
		key := [3]int{i, 0, index[m+i]}
		for d, size := range s.dims[:m] {
			key[1] = key[1]*size + index[d]
		}
		if lines[key] == nil {
			for index = slices.Clone(index); index[k] < s.dims[k]; index[k]++ {
				lines[key] = append(lines[key], [2]term{a, b}[i].at(index))
			}
		}
		return lines[key]
	}
	return s.instr(kernel.Instr{Op: graph.MatMul, DType: graph.F32, Args: []kernel.Value{a.Value, b.Value}}, func(index []int) (sum float64) {
		begin, end := 0, s.dims[k]
		switch s.k.Ragged {
		case kernel.RaggedK:
			begin, end = s.span(index[0])
		case kernel.RaggedM:
			if _, rowEnd := s.span(index[0]); index[m] >= rowEnd {
				return 0
			}
		}
		row, column := line(0, index), line(1, index)
		for i := begin; i < end; i++ {
			sum += row[i] * column[i]
		}
		return sum
	})
}

func (s *gemmSketch) store(x term, layout string) *gemmSketch {
	return s.storeTo(x, s.operand(s.k.Body[x.Value].DType, layout))
}

// storeOver writes x over the elements of a load.
func (s *gemmSketch) storeOver(x, load term) *gemmSketch {
	in := s.k.Body[load.Value]
	return s.storeTo(x, s.place(in.DType, s.args[in.Operand]))
}

func (s *gemmSketch) storeTo(x term, operand int) *gemmSketch {
	s.k.Stores, s.stored = append(s.k.Stores, kernel.Store{Operand: operand, Value: x.Value}), append(s.stored, x)
	return s
}

// plain completes s as the product of two loads, given the layouts of those and of the output.
func (s *gemmSketch) plain(a, b graph.DType, layouts string) *gemmSketch {
	l := strings.Fields(layouts)
	return s.store(s.multiply(s.factor(a, l[0]), s.factor(b, l[1])), l[2])
}

func (s *gemmSketch) call() kernel.Call { return kernel.NewCall(s.k, s.dims, s.args) }

// expected returns what the buffers hold after the call.
func (s *gemmSketch) expected() []array {
	after := make([]array, len(s.arrays))
	for i, a := range s.arrays {
		after[i] = array{a.dtype, slices.Clone(a.bytes)}
	}
	s.forPoints(func(d int) bool { return d < len(s.dims)-1 }, func(index []int) {
		if s.k.Ragged == kernel.RaggedM {
			if begin, end := s.span(index[0]); index[1] < begin || index[1] >= end && index[0] < s.dims[0]-1 {
				return
			}
		}
		for i, store := range s.k.Stores {
			to := after[s.args[store.Operand].Buffer]
			to.set(s.offset(store.Operand, index), graph.FloatBits(to.dtype, s.stored[i].at(index)))
		}
	})
	return after
}

// verify runs the call in the simulator, compares every buffer with the expected one, and returns the binding.
func (s *gemmSketch) verify(target ptx.Target) ptx.Binding {
	s.t.Helper()
	want := s.expected()
	simulate(s.t, target, s.call(), s.arrays)
	for b, got := range s.arrays {
		for i := range len(got.bytes) / got.dtype.Size() {
			if x, y := got.get(i), want[b].get(i); x != y && (!math.IsNaN(x) || !math.IsNaN(y)) {
				s.t.Fatalf("buffer %d[%d] = %v, want %v, at sizes %v with groups %v, of\n%v", b, i, x, y, s.dims, s.counts, s.k)
			}
		}
	}
	return target.Bind([]kernel.Call{s.call()})
}
