package runtime

import (
	"errors"
	"fmt"
	goruntime "runtime"
	"sync"
	"sync/atomic"

	"github.com/gocompile/gocompile/codegen/cache"
	"github.com/gocompile/gocompile/codegen/ptx"
	"github.com/gocompile/gocompile/graph"
	"github.com/gocompile/gocompile/runtime/gpu"
	"github.com/gocompile/gocompile/runtime/gpu/driver"
)

// accelerator is a GPU, and the kernels that it has loaded.
type accelerator struct {
	*gpu.Device

	mu      sync.Mutex
	entries map[string]*entry // by symbol
}

// entry is one kernel on the device, once it is ready.
type entry struct {
	code     ptx.Code
	once     sync.Once
	ready    atomic.Bool
	function driver.Function
	err      error
}

func newAccelerator(device driver.Device) (*accelerator, error) {
	opened, err := gpu.Open(device)
	return &accelerator{Device: opened, entries: map[string]*entry{}}, err
}

// load returns the functions for some codes, and how many it had to make ready.
func (a *accelerator) load(codes []ptx.Code) (functions map[string]driver.Function, missing int, err error) {
	var wanted, queue []*entry
	a.mu.Lock()
	for _, code := range codes {
		if a.entries[code.Symbol] == nil {
			a.entries[code.Symbol] = &entry{code: code}
		}
		e := a.entries[code.Symbol]
		if wanted = append(wanted, e); !e.ready.Load() {
			queue = append(queue, e)
		}
	}
	a.mu.Unlock()
	onAllCores(queue, func(e *entry) { e.once.Do(func() { a.build(e) }) })

	functions = map[string]driver.Function{}
	for _, e := range wanted {
		functions[e.code.Symbol], err = e.function, errors.Join(err, e.err)
	}
	return functions, len(queue), err
}

func (a *accelerator) build(e *entry) {
	var source GPUSource
	if source, e.err = buildPTX(e.code); e.err != nil {
		return
	}
	load := func() (err error) {
		e.function, err = a.Load(e.code, source.PTX)
		return err
	}
	if e.err = load(); errors.Is(e.err, driver.ErrOutOfMemory) { // until then, kernels load side by side
		streams.Lock()
		e.err = a.WithRoom(load)
		streams.Unlock()
	}
	if e.err != nil {
		e.err = fmt.Errorf("loading %s: %w", e.code.Symbol, e.err)
	}
	e.ready.Store(e.err == nil)
}

// GPUSource is the text of one of a GPU's kernels.
type GPUSource struct{ Symbol, IR, PTX string }

// GPUSources generates the text of some codes, on all cores. It needs no GPU.
func GPUSources(codes []ptx.Code) ([]GPUSource, error) {
	sources, errs, order := make([]GPUSource, len(codes)), make([]error, len(codes)), make([]int, len(codes))
	for i := range order {
		order[i] = i
	}
	onAllCores(order, func(i int) { sources[i], errs[i] = buildPTX(codes[i]) })
	return sources, errors.Join(errs...)
}

// buildPTX takes a code's PTX from the disk cache, under a key made as the CPU's is, or else builds it.
func buildPTX(code ptx.Code) (s GPUSource, err error) {
	defer func() {
		if fault := recover(); fault != nil {
			err = fmt.Errorf("%v", fault)
		}
		if err != nil {
			err = fmt.Errorf("building %s: %w", code.Symbol, err)
		}
	}()
	j, err := hostJIT()
	if err != nil {
		return s, err
	}
	s = GPUSource{Symbol: code.Symbol, IR: code.Generate()}
	disk, key := cache.Default(), cache.NewKey(j.llvm.PTXIdentity(), s.IR)
	if s.PTX = string(disk.Get(key)); s.PTX != "" {
		return s, nil
	}
	if s.PTX, err = j.llvm.PTX(s.IR); err != nil {
		return s, err
	}
	counters.generated.Add(1)
	disk.Put(key, []byte(s.PTX))
	return s, nil
}

// accelerated runs a program's generated kernels on a GPU.
type accelerated struct {
	device     *gpu.Device
	executable *gpu.Executable
	launches   int
	args       gpu.Arguments
}

func (x *accelerated) newOutput(size int) (*Buffer, error) { return newUnplaced(size, nil), nil }

func (x *accelerated) run(o *Operands, scalars []graph.Bits) (err error) {
	streams.Lock()
	defer streams.Unlock()
	defer goruntime.KeepAlive(o)
	args := gpu.Arguments{Inputs: x.args.Inputs[:0], Outputs: x.args.Outputs[:0], Scalars: scalars, Poison: Checking.Load()}
	for _, w := range o.Inputs {
		if args.Inputs, err = x.appendRange(args.Inputs, w); err != nil {
			return err
		}
	}
	for _, b := range o.Outputs {
		if args.Outputs, err = x.appendRange(args.Outputs, Window{Buffer: b}); err != nil {
			return err
		}
	}
	x.args = args
	counters.launches.Add(int64(x.launches))
	if observer := profiler.Load(); observer != nil {
		return x.profile(*observer)
	}
	return x.executable.Run(args)
}

func (x *accelerated) appendRange(ranges []gpu.Range, w Window) ([]gpu.Range, error) {
	if w.Buffer == nil {
		return append(ranges, gpu.Range{}), nil
	}
	start, err := w.Buffer.moveTo(x.device)
	return append(ranges, gpu.Range{Address: start + driver.Address(w.Offset), Bytes: w.Buffer.size - w.Offset}), err
}
