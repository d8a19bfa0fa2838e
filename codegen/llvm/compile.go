package llvm

import (
	"bytes"
	"fmt"
	"sync"
	"unsafe"
)

// passes are the IR passes that pay for themselves, by shrinking what the back end must select. The
// builder's code is already in SSA form, tiled and vectorised, and other passes make it no faster.
const passes = "function(early-cse,adce)"

// Machine is a processor to compile for, in LLVM's terms.
type Machine struct {
	Triple   string // such as "aarch64-unknown-linux-gnu"
	CPU      string // such as "neoverse-n1"
	Features string // changes to the CPU's own, such as "+neon,-sve"; a later one overrides an earlier
}

// Host returns this processor, with features amending its own: "-avx512f" leaves it AVX2.
func (l *Library) Host(features string) Machine {
	if l.HostFeatures != "" && features != "" {
		features = "," + features
	}
	return Machine{Triple: l.hostTriple, CPU: l.HostCPU, Features: l.HostFeatures + features}
}

// Compile turns a module in LLVM's text form into an object file for l.Host(features).
func (l *Library) Compile(ir, features string) (object []byte, err error) {
	return l.CompileFor(l.Host(features), ir)
}

// Identity returns everything but the IR on which the result of Compile depends.
func (l *Library) Identity(features string) string {
	return fmt.Sprintf("%q %q %q %q", l.Path, l.Version, l.Host(features), passes)
}

// CompileFor turns a module in LLVM's text form into an object file for m.
func (l *Library) CompileFor(m Machine, ir string) (object []byte, err error) {
	return l.compile(m, ir, objectFile)
}

// Assembly returns the code that CompileFor would generate, as text.
func (l *Library) Assembly(m Machine, ir string) (string, error) {
	text, err := l.compile(m, ir, assemblyFile)
	return string(text), err
}

func (l *Library) compile(m Machine, ir string, file fileType) (code []byte, err error) {
	defer func() {
		if err != nil {
			err = fmt.Errorf("LLVM %s: %w", l.Version, err)
		}
	}()
	defer recoverAbort(&err)

	machine, err := l.machines.take(l.c, m)
	if err != nil {
		return nil, err
	}
	context := l.c.contextCreate()
	l.c.contextSetDiagnosticHandler(context, l.diagnosticHandler, 0)
	code, err = l.c.translate(context, machine, m.Triple, ir, file)

	// These are not deferred, because an abort must skip them.
	l.c.contextDispose(context)
	l.machines.give(m, machine)
	return code, err
}

// translate parses, checks, optimises and emits a module. The module belongs to context.
func (c *api) translate(context contextRef, machine machineRef, triple, ir string, file fileType) ([]byte, error) {
	var module moduleRef
	text := c.createBuffer(unsafe.StringData(ir), uintptr(len(ir)), "kernel")
	if err := c.try(func(message **byte) int32 { return c.parseIRInContext(context, text, &module, message) }); err != nil {
		return nil, err
	}
	if err := c.try(func(message **byte) int32 { return c.verifyModule(module, returnStatusAction, message) }); err != nil {
		return nil, err
	}

	c.setTarget(module, triple)
	layout := c.createTargetDataLayout(machine)
	c.setModuleDataLayout(module, layout)
	c.disposeTargetData(layout)

	options := c.createPassBuilderOptions()
	defer c.disposePassBuilderOptions(options)
	if err := c.takeError(c.runPasses(module, passes, machine, options)); err != nil {
		return nil, err
	}

	var code bufferRef
	if err := c.try(func(message **byte) int32 { return c.emitToMemoryBuffer(machine, module, file, message, &code) }); err != nil {
		return nil, err
	}
	defer c.disposeBuffer(code)
	return bytes.Clone(unsafe.Slice(c.getBufferStart(code), c.getBufferSize(code))), nil
}

// machinePool keeps idle target machines. One serves a single compilation at a time, and building
// its tables costs as much as compiling a small kernel.
type machinePool struct {
	mu   sync.Mutex
	idle map[Machine][]machineRef
}

func (p *machinePool) take(c *api, m Machine) (machineRef, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if idle := p.idle[m]; len(idle) > 0 {
		p.idle[m] = idle[:len(idle)-1]
		return idle[len(idle)-1], nil
	}
	var target targetRef
	if err := c.try(func(message **byte) int32 { return c.getTargetFromTriple(m.Triple, &target, message) }); err != nil {
		return 0, err
	}
	return c.createTargetMachine(target, m.Triple, m.CPU, m.Features, codeGenLevelDefault, relocPIC, codeModelSmall), nil
}

func (p *machinePool) give(m Machine, machine machineRef) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.idle == nil {
		p.idle = make(map[Machine][]machineRef)
	}
	p.idle[m] = append(p.idle[m], machine)
}
