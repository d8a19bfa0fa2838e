package runtime

import (
	"errors"
	"fmt"
	"os"
	goruntime "runtime"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/gocompile/gocompile/codegen/cache"
	"github.com/gocompile/gocompile/codegen/cpu"
	"github.com/gocompile/gocompile/codegen/llvm"
	"github.com/gocompile/gocompile/graph/kernel"
)

// jit turns kernels into functions of this process, each once.
type jit struct {
	llvm   *llvm.Library
	target cpu.Target

	mu       sync.Mutex
	codes    map[string]*code    // by kernel key
	routines map[string]*routine // by symbol
}

// code is one kernel's machine code, once it is ready.
type code struct {
	kernel   *kernel.Kernel
	name     string
	routines []*routine
	once     sync.Once
	ready    atomic.Bool
	entries  []llvm.Function
}

// routine is a function that one kernel or several call.
type routine struct {
	cpu.Routine
	once  sync.Once
	entry llvm.Function
	err   error
}

var hostJIT = sync.OnceValues(func() (*jit, error) {
	library, err := llvm.Load()
	if err != nil {
		return nil, err
	}
	target := cpu.NewTarget(library.HostFeatures).WithCaches(os.DirFS("/sys"))
	return &jit{llvm: library, target: target, codes: map[string]*code{}, routines: map[string]*routine{}}, nil
})

// Source returns a kernel's LLVM IR for this machine.
func Source(k *kernel.Kernel) string {
	if j, err := hostJIT(); err == nil {
		return j.target.Generate(k)
	}
	return cpu.NewTarget("").Generate(k)
}

func (j *jit) codeOf(k *kernel.Kernel) *code {
	key := k.Key()
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.codes[key] == nil {
		c := &code{kernel: k, name: k.Name()}
		for _, r := range j.target.Routines(k) {
			if j.routines[r.Symbol] == nil {
				j.routines[r.Symbol] = &routine{Routine: r}
			}
			c.routines = append(c.routines, j.routines[r.Symbol])
		}
		j.codes[key] = c
	}
	return j.codes[key]
}

// load makes the codes ready, on all cores, and returns how many were not.
func (j *jit) load(codes []*code) (int, error) {
	var missing []*code
	for _, c := range codes {
		if !c.ready.Load() && !slices.Contains(missing, c) {
			missing = append(missing, c)
		}
	}
	// Loops are quick to build, and go last to fill the gaps.
	slices.SortStableFunc(missing, func(a, b *code) int { return int(b.kernel.Kind) - int(a.kernel.Kind) })
	var queue []*routine
	for _, c := range missing {
		for _, r := range c.routines {
			if !slices.Contains(queue, r) {
				queue = append(queue, r)
			}
		}
	}
	onAllCores(queue, func(r *routine) { r.once.Do(func() { j.build(r) }) })
	var err error
	for _, r := range queue {
		err = errors.Join(err, r.err)
	}
	if err == nil {
		for _, c := range missing {
			c.once.Do(c.collect)
		}
	}
	return len(missing), err
}

// collect makes c ready, once its routines are.
func (c *code) collect() {
	for _, r := range c.routines {
		c.entries = append(c.entries, r.entry)
	}
	c.ready.Store(true)
}

// onAllCores does a job for each item, starting them in order.
func onAllCores[T any](queue []T, job func(T)) {
	var next atomic.Int32
	var builders sync.WaitGroup
	for range min(len(queue), goruntime.GOMAXPROCS(0)) {
		builders.Go(func() {
			for i := int(next.Add(1)) - 1; i < len(queue); i = int(next.Add(1)) - 1 {
				job(queue[i])
			}
		})
	}
	builders.Wait()
}

func (j *jit) build(r *routine) {
	defer func() {
		if fault := recover(); fault != nil {
			r.err = fmt.Errorf("%v", fault)
		}
		if r.err != nil {
			r.err = fmt.Errorf("building %s: %w", r.Symbol, r.err)
		}
	}()
	r.entry, r.err = j.link(r.IR(), r.Symbol)
}

// link loads a module's code from the disk cache, or else builds it. The key is the IR itself, so no
// change to a generator can meet the code of an older one.
func (j *jit) link(ir, symbol string) (llvm.Function, error) {
	disk, key := cache.Default(), cache.NewKey(j.llvm.Identity(j.target.Features), ir)
	if object := disk.Get(key); object != nil {
		if entry, err := j.llvm.Link(object, symbol); err == nil {
			return entry, nil
		}
	}
	object, err := j.llvm.Compile(ir, j.target.Features)
	if err != nil {
		return 0, err
	}
	counters.generated.Add(1)
	disk.Put(key, object)
	return j.llvm.Link(object, symbol)
}
