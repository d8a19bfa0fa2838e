package ptx_test

import (
	"testing"

	"github.com/gocompile/gocompile/codegen/llvm"
	"github.com/gocompile/gocompile/codegen/ptx"
	"github.com/gocompile/gocompile/graph/kernel"
	"github.com/gocompile/gocompile/graph/kernel/kerneltest"
	"github.com/gocompile/gocompile/runtime"
	"github.com/gocompile/gocompile/runtime/gpu"
	"github.com/gocompile/gocompile/runtime/gpu/driver"
	"github.com/gocompile/gocompile/runtime/sim"
)

func TestCorpus(t *testing.T) { kerneltest.RunCorpus(t, simulator(ptx.H100)) }

// simulator returns the back end that simulates calls on a target.
func simulator(target ptx.Target) kerneltest.Backend {
	return func(t testing.TB, c kernel.Call, buffers []kerneltest.Buffer) { simulate(t, target, c, buffers) }
}

// simulate performs a call on its buffers, in a simulator of its own. Unlike agree, it can have any target and
// any layout.
func simulate(t testing.TB, target ptx.Target, c kernel.Call, buffers []kerneltest.Buffer) {
	t.Helper()
	if lib, err := llvm.Load(); err != nil || lib.CheckPTX() != nil {
		t.Skip("needs libLLVM, with its NVPTX back end")
	}
	must := func(err error) {
		if t.Helper(); err != nil {
			t.Fatalf("%v, at sizes %v of\n%v", err, c.Dims, c.Kernel)
		}
	}
	device, err := gpu.Open(sim.New(sim.Options{}))
	must(err)
	program := &kernel.Program{Launches: []kernel.Launch{{Calls: []kernel.Call{c}}}}
	var args gpu.Arguments
	for i, b := range buffers {
		block, err := device.Alloc(gpu.OnDevice, len(b.Bytes))
		must(err)
		defer block.Free()
		must(device.Upload(block.Address, b.Bytes))
		program.Buffers = append(program.Buffers, kernel.Buffer{Place: kernel.Input, At: i, Bytes: len(b.Bytes)})
		args.Inputs = append(args.Inputs, gpu.Range{Address: block.Address, Bytes: len(b.Bytes)})
	}

	schedule, functions := gpu.Bind(target, program), map[string]driver.Function{}
	codes := schedule.Codes()
	sources, err := runtime.GPUSources(codes)
	must(err)
	for i, code := range codes {
		functions[code.Symbol], err = device.Load(code, sources[i].PTX)
		must(err)
	}
	assemble(t, codes)
	must(device.NewExecutable(schedule, functions).Run(args))
	for i, b := range buffers {
		must(device.Download(b.Bytes, args.Inputs[i].Address))
	}
}
