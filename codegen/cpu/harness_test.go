package cpu

import (
	"bytes"
	"math"
	"math/rand/v2"
	"runtime"
	"sync"
	"syscall"
	"testing"
	"time"
	"unsafe"

	"github.com/gocompile/gocompile/codegen/llvm"
	"github.com/gocompile/gocompile/graph"
	"github.com/gocompile/gocompile/graph/kernel"
)

func library(t testing.TB) *llvm.Library {
	lib, err := llvm.Load()
	if err != nil {
		t.Skip(err)
	}
	return lib
}

// hostTarget returns the target that a program would get.
func hostTarget(t testing.TB) Target { return NewTarget(library(t).HostFeatures) }

// onEachTarget runs test for every vector width that this processor has.
func onEachTarget(t *testing.T, test func(t *testing.T, target Target)) {
	t.Parallel()
	for _, target := range Targets(library(t).HostFeatures) {
		t.Run(target.Name, func(t *testing.T) {
			t.Parallel()
			test(t, target)
		})
	}
}

func seeded() *rand.Rand { return rand.New(rand.NewPCG(1, 2)) }

// buffer is memory that ends at a guard page, and lies within a page of another.
type buffer struct {
	dtype graph.DType
	bytes []byte
}

// newBuffer returns n elements with every bit set, which for floats is a NaN.
func newBuffer(t testing.TB, dtype graph.DType, n int) buffer {
	page, size := syscall.Getpagesize(), n*dtype.Size()
	end := page + (size+page-1)/page*page
	mapping, err := syscall.Mmap(-1, 0, end+page, syscall.PROT_NONE, syscall.MAP_ANON|syscall.MAP_PRIVATE)
	if err == nil && size > 0 {
		err = syscall.Mprotect(mapping[page:end], syscall.PROT_READ|syscall.PROT_WRITE)
	}
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = syscall.Munmap(mapping) })
	b := buffer{dtype, mapping[end-size : end]}
	b.poison()
	return b
}

// randomBuffer returns n elements: floats from the standard normal, or small integers.
func randomBuffer(t testing.TB, rng *rand.Rand, dtype graph.DType, n int) buffer {
	b := newBuffer(t, dtype, n)
	for i := range n {
		switch dtype {
		case graph.F32:
			b.floats()[i] = float32(rng.NormFloat64())
		case graph.E4M3, graph.E5M2, graph.F16, graph.BF16, graph.F64:
			b.set(i, graph.FloatBits(dtype, rng.NormFloat64()))
		case graph.Bool:
			b.set(i, graph.Bits(rng.IntN(2)))
		default:
			b.set(i, graph.IntBits(dtype, rng.Int64N(201)-100))
		}
	}
	return b
}

func (b buffer) poison() {
	for i := range b.bytes {
		b.bytes[i] = 0xff
	}
}

func (b buffer) len() int { return len(b.bytes) / b.dtype.Size() }

func (b buffer) address() uintptr { return uintptr(unsafe.Pointer(unsafe.SliceData(b.bytes))) }

func (b buffer) floats() []float32 {
	return unsafe.Slice((*float32)(unsafe.Pointer(unsafe.SliceData(b.bytes))), len(b.bytes)/4)
}

func (b buffer) get(i int) (bits graph.Bits) {
	size := b.dtype.Size()
	for j, x := range b.bytes[i*size : (i+1)*size] {
		bits |= graph.Bits(x) << (8 * j)
	}
	return bits
}

func (b buffer) set(i int, bits graph.Bits) {
	size := b.dtype.Size()
	for j := range size {
		b.bytes[i*size+j] = byte(bits >> (8 * j))
	}
}

// compilations holds a function that compiles once for each target and routine.
var compilations sync.Map

func compile(t testing.TB, target Target, k *kernel.Kernel) (code []llvm.Function) {
	t.Helper()
	lib := library(t)
	for _, routine := range target.Routines(k) {
		once, _ := compilations.LoadOrStore(target.Name+routine.Symbol, sync.OnceValues(func() (llvm.Function, error) {
			ir := routine.IR()
			if target.Name == emulated.Name {
				ir = emulateAVX512(ir)
			}
			object, err := lib.Compile(ir, target.Features)
			if err != nil {
				return 0, err
			}
			return lib.Link(object, routine.Symbol)
		}))
		entry, err := once.(func() (llvm.Function, error))()
		if err != nil {
			t.Fatalf("%v\n%v", err, k)
		}
		code = append(code, entry)
	}
	return code
}

// launch is a call that is ready to run.
type launch struct {
	Binding
	code               []llvm.Function
	workspace, scratch buffer
	worker             Worker
}

// newLaunch compiles and binds c, whose BufferIDs are positions in buffers.
func newLaunch(t testing.TB, target Target, c kernel.Call, buffers []buffer) *launch {
	t.Helper()
	l := &launch{Binding: target.Bind(c), code: compile(t, target, c.Kernel)}
	for i, arg := range c.Args {
		if arg.Buffer != kernel.NoBuffer {
			b := buffers[arg.Buffer]
			l.Block[i] = int64(b.address()) + int64(arg.Offset*b.dtype.Size())
		}
	}
	l.workspace = newBuffer(t, graph.Bool, (l.Workspace+63)&^63)
	l.scratch = newBuffer(t, graph.Bool, (l.Scratch+63)&^63)
	return l
}

func (l *launch) tasks(phase, begin, end int) {
	l.worker.Perform(Tasks{l.code, l.Driver, l.Block, phase, begin, end, l.workspace.address(), l.scratch.address()})
	runtime.KeepAlive(l)
}

// inOrder runs each phase as one range.
func (l *launch) inOrder() {
	for phase, p := range l.Phases {
		l.tasks(phase, 0, p.Tasks)
	}
}

// scrambled runs each phase in short ranges, last first, with fresh garbage in the scratch for each.
func (l *launch) scrambled() {
	rng := seeded()
	l.workspace.poison()
	for phase, p := range l.Phases {
		for end := p.Tasks; end > 0; {
			begin := max(0, end-1-rng.IntN(2+p.Tasks/8))
			l.scratch.poison()
			l.tasks(phase, begin, end)
			end = begin
		}
	}
}

// run performs c on buffers, and fails the test if the result depends on how its tasks are shared.
func run(t testing.TB, target Target, c kernel.Call, buffers []buffer) {
	t.Helper()
	l := newLaunch(t, target, c, buffers)
	saved := make([][]byte, len(buffers))
	for i, b := range buffers {
		saved[i] = bytes.Clone(b.bytes)
	}
	l.inOrder()
	for i, b := range buffers {
		result := bytes.Clone(b.bytes)
		copy(b.bytes, saved[i])
		saved[i] = result
	}
	l.scrambled()
	for i, b := range buffers {
		if !bytes.Equal(b.bytes, saved[i]) {
			t.Fatalf("buffer %d depends on the order of the tasks, at sizes %v of\n%v", i, c.Dims, c.Kernel)
		}
	}
}

// measure times c on one thread. It reports the fastest run, which other load disturbs least, and
// the rate at which that run did the given amount of work, in billions a second.
func measure(b *testing.B, c kernel.Call, buffers []buffer, work float64, unit string) {
	l := newLaunch(b, hostTarget(b), c, buffers)
	fastest := time.Duration(math.MaxInt64)
	for b.Loop() {
		start := time.Now()
		l.inOrder()
		fastest = min(fastest, time.Since(start))
	}
	b.ReportMetric(float64(fastest), "min-ns")
	b.ReportMetric(work/float64(fastest), unit)
}

// near reports whether got is within tolerance of want, or both are the same infinity or NaN.
func near(got, want, tolerance float64) bool {
	if math.IsNaN(want) || math.IsInf(want, 0) {
		return got == want || math.IsNaN(got) && math.IsNaN(want)
	}
	return math.Abs(got-want) <= tolerance
}
