// Package cpu is the back end that runs generated kernels on the host's threads. It is the compiler's own, and
// not part of the users' API.
package cpu

import (
	"log/slog"
	"os"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/gocompile/gocompile/codegen/cpu"
	"github.com/gocompile/gocompile/codegen/llvm"
	"github.com/gocompile/gocompile/graph"
	"github.com/gocompile/gocompile/graph/kernel"
	"github.com/gocompile/gocompile/passes"
	"github.com/gocompile/gocompile/runtime/backend"
	"github.com/gocompile/gocompile/runtime/cpu/threads"
)

// Backend is the CPU's [backend.Backend].
type Backend struct{ backend.Host }

// Name implements [backend.Backend].
func (Backend) Name() (string, error) {
	_, err := hostJIT()
	return "llvm", err
}

// Plan implements [backend.Backend].
func (Backend) Plan(g *graph.Graph, options backend.Options) (*backend.Plan, error) {
	program := passes.Compile(g, options.Passes)
	p := &backend.Plan{ScratchBytes: program.ArenaBytes + program.HostArenaBytes}
	for _, launch := range program.Launches {
		if launch.Start != nil {
			p.Exchanges = append(p.Exchanges, &launch.Start.Exchange)
		} else if len(launch.Calls) > 0 {
			kind, ops := launch.Describe()
			l := backend.Launch{Name: launch.Calls[0].Kernel.Name(), Kind: kind, Ops: ops}
			if options.Describe {
				target := describedTarget()
				l.Alone, l.Shared = estimate(target, launch.Calls, 1), estimate(target, launch.Calls, threads.Shared().Size())
			}
			p.Launches = append(p.Launches, l)
		}
	}
	if options.Describe {
		return p, nil
	}
	j, err := hostJIT()
	if err == nil {
		x := newExecutable(j, program)
		p.Executable = x
		p.NewKernels, err = j.load(x.launches)
	}
	return p, err
}

// jit turns kernels into functions of this process, each once.
type jit struct {
	llvm   *llvm.Library
	target cpu.Target
	// checked is target, once its instructions that need a check have had one.
	checked func() cpu.Target
	loader  backend.Loader[llvm.Function] // of routines, which one kernel or several call
	codes   sync.Map                      // of *code, by kernel key
}

// code is one kernel's machine code.
type code struct {
	kernel  *kernel.Kernel
	name    string
	target  cpu.Target
	entries atomic.Pointer[[]llvm.Function] // of its routines, once they are loaded
}

var hostJIT = sync.OnceValues(func() (*jit, error) {
	library, err := llvm.Load()
	if err != nil {
		return nil, err
	}
	j := &jit{llvm: library, target: cpu.NewTarget(library.HostFeatures).WithCaches(os.DirFS("/sys"))}
	j.checked = sync.OnceValue(func() cpu.Target {
		target, err := j.target.Checked(func(r cpu.Routine) (llvm.Function, error) { return j.source(r.Symbol, r.IR).Build() })
		if err != nil {
			slog.Warn("gocompile: multiplying without AMX, which is slower, and for bf16 several times so", "cause", err)
		}
		return target
	})
	return j, nil
})

// describedTarget returns the target of plans that do not run.
func describedTarget() cpu.Target {
	if j, err := hostJIT(); err == nil {
		return j.target
	}
	return cpu.NewTarget("")
}

// Source returns a kernel's LLVM IR for this machine.
func Source(k *kernel.Kernel) string { return describedTarget().Generate(k) }

func (j *jit) codeOf(k *kernel.Kernel) *code {
	key := k.Key()
	c, known := j.codes.Load(key)
	if !known {
		target := j.target
		if target.NeedsCheck(k) {
			target = j.checked()
		}
		c, _ = j.codes.LoadOrStore(key, &code{kernel: k, name: k.Name(), target: target})
	}
	return c.(*code)
}

// load makes the codes of some launches ready, and returns how many were not.
func (j *jit) load(launches []launch) (int, error) {
	var missing []*code
	for _, l := range launches {
		if l.code != nil && l.code.entries.Load() == nil && !slices.Contains(missing, l.code) {
			missing = append(missing, l.code)
		}
	}
	// Loops are quick to build, and go last to fill the gaps.
	slices.SortStableFunc(missing, func(a, b *code) int { return int(b.kernel.Kind) - int(a.kernel.Kind) })
	var sources []backend.Source[llvm.Function]
	counts := make([]int, len(missing))
	for i, c := range missing {
		for _, r := range c.target.Routines(c.kernel) {
			sources, counts[i] = append(sources, j.source(r.Symbol, r.IR)), counts[i]+1
		}
	}
	functions, _, err := j.loader.Load(sources)
	for i := 0; err == nil && i < len(missing); i++ {
		missing[i].entries.Store(new(functions[:counts[i]]))
		functions = functions[counts[i]:]
	}
	return len(missing), err
}

func (j *jit) source(symbol string, ir func() string) backend.Source[llvm.Function] {
	return backend.Source[llvm.Function]{
		Symbol: symbol, IR: ir, Identity: j.llvm.Identity(j.target.Features),
		Compile: func(ir string) ([]byte, error) { return j.llvm.Compile(ir, j.target.Features) },
		Link:    func(_ string, object []byte) (llvm.Function, error) { return j.llvm.Link(object, symbol) },
	}
}
