package cpu

import (
	"bytes"
	"math"
	"runtime"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/gocompile/gocompile/codegen/llvm"
	"github.com/gocompile/gocompile/graph"
	"github.com/gocompile/gocompile/graph/kernel"
	"github.com/gocompile/gocompile/graph/kernel/kerneltest"
)

func library(t testing.TB) *llvm.Library {
	lib, err := llvm.Load()
	if err != nil {
		t.Skip(err)
	}
	return lib
}

// hostTarget returns the target that a program would get.
func hostTarget(t testing.TB) Target { return checked(t, NewTarget(library(t).HostFeatures)) }

// checked skips a target whose tiles the system withholds, and fails if they differ from their model.
func checked(t testing.TB, target Target) Target {
	if target.bf16 == amx {
		if err := requestTiles(); err != nil {
			t.Skip(err)
		}
	}
	if _, err := target.Checked(builder(t, target)); err != nil {
		t.Fatal(err)
	}
	return target
}

// onEachTarget runs test for every vector width that this processor has.
func onEachTarget(t *testing.T, test func(t *testing.T, target Target)) {
	t.Parallel()
	for _, target := range Targets(library(t).HostFeatures) {
		t.Run(target.Name, func(t *testing.T) {
			t.Parallel()
			test(t, checked(t, target))
		})
	}
}

// compilations holds a function that compiles once for each target and routine.
var compilations sync.Map

func builder(t testing.TB, target Target) func(Routine) (llvm.Function, error) {
	lib := library(t)
	return func(routine Routine) (llvm.Function, error) {
		once, _ := compilations.LoadOrStore(target.Name+routine.Symbol, sync.OnceValues(func() (llvm.Function, error) {
			ir := routine.IR()
			if strings.HasSuffix(target.Name, "emulated") {
				ir = emulateAVX512(ir)
			}
			object, err := lib.Compile(ir, target.Features)
			if err != nil {
				return 0, err
			}
			return lib.Link(object, routine.Symbol)
		}))
		return once.(func() (llvm.Function, error))()
	}
}

func compile(t testing.TB, target Target, k *kernel.Kernel) (code []llvm.Function) {
	t.Helper()
	for _, routine := range target.Routines(k) {
		entry, err := builder(t, target)(routine)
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
	workspace, scratch kerneltest.Buffer
	worker             Worker
}

// newLaunch compiles and binds c, whose BufferIDs are positions in buffers.
func newLaunch(t testing.TB, target Target, c kernel.Call, buffers []kerneltest.Buffer) *launch {
	t.Helper()
	return launchOf(t, target, target.Bind(c), c, buffers)
}

func launchOf(t testing.TB, target Target, binding Binding, c kernel.Call, buffers []kerneltest.Buffer) *launch {
	t.Helper()
	l := &launch{Binding: binding, code: compile(t, target, c.Kernel)}
	for i, arg := range c.Args {
		if arg.Buffer != kernel.NoBuffer {
			b := buffers[arg.Buffer]
			l.Block[i] = int64(b.Address()) + int64(arg.Offset*b.DType.Size())
		}
	}
	l.workspace = kerneltest.NewBuffer(t, graph.Bool, (l.Workspace+63)&^63)
	l.scratch = kerneltest.NewBuffer(t, graph.Bool, (l.Scratch+63)&^63)
	return l
}

func (l *launch) tasks(phase, begin, end int) {
	l.worker.Perform(Tasks{l.code, l.Driver, l.Block, phase, begin, end, l.workspace.Address(), l.scratch.Address()})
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
	rng := kerneltest.Seeded()
	l.workspace.Poison()
	for phase, p := range l.Phases {
		for end := p.Tasks; end > 0; {
			begin := max(0, end-1-rng.IntN(2+p.Tasks/8))
			l.scratch.Poison()
			l.tasks(phase, begin, end)
			end = begin
		}
	}
}

// run performs c on buffers, and fails the test if the result depends on how its tasks are cut or shared.
func run(t testing.TB, target Target, c kernel.Call, buffers []kerneltest.Buffer) {
	t.Helper()
	l := newLaunch(t, target, c, buffers)
	saved := make([][]byte, len(buffers))
	for i, b := range buffers {
		saved[i] = bytes.Clone(b.Bytes)
	}
	l.workspace.Poison()
	l.scratch.Poison()
	l.inOrder()
	for i, b := range buffers {
		result := bytes.Clone(b.Bytes)
		copy(b.Bytes, saved[i])
		saved[i] = result
	}
	target.Threads = 64
	newLaunch(t, target, c, buffers).scrambled()
	for i, b := range buffers {
		if !bytes.Equal(b.Bytes, saved[i]) {
			t.Fatalf("buffer %d depends on the tasks, at sizes %v of\n%v", i, c.Dims, c.Kernel)
		}
	}
}

// on returns the back end that runs calls on a target.
func on(target Target) kerneltest.Backend {
	return func(t testing.TB, c kernel.Call, buffers []kerneltest.Buffer) { run(t, target, c, buffers) }
}

// measure times c on one thread. It reports the fastest run, which other load disturbs least, and
// the rate at which that run did the given amount of work, in billions a second.
func measure(b *testing.B, c kernel.Call, buffers []kerneltest.Buffer, work float64, unit string) {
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
