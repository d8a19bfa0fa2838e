package llvm

import (
	"errors"
	"fmt"
	"strings"

	"github.com/ebitengine/purego"
	"golang.org/x/sys/unix"
)

// LLVM's opaque references.
type (
	bufferRef     uintptr
	contextRef    uintptr
	diagnosticRef uintptr
	dylibRef      uintptr
	errorRef      uintptr
	generatorRef  uintptr
	jitRef        uintptr
	layoutRef     uintptr
	machineRef    uintptr
	moduleRef     uintptr
	optionsRef    uintptr
	sessionRef    uintptr
	targetRef     uintptr
)

// Values of the C API's enumerations.
const (
	codeGenLevelDefault = 2
	relocPIC            = 2
	codeModelSmall      = 3
	returnStatusAction  = 2
	severityError       = 0
)

// fileType is an LLVMCodeGenFileType.
type fileType int32

const (
	assemblyFile fileType = iota
	objectFile
)

// api is the part of LLVM's C API that this package uses, all of it present since LLVM 14. An int32
// result is an LLVMBool, nonzero for failure.
type api struct {
	disposeMessage           func(*byte)
	getErrorMessage          func(errorRef) *byte
	disposeErrorMessage      func(*byte)
	installFatalErrorHandler func(callback uintptr)

	getDefaultTargetTriple func() *byte
	getHostCPUName         func() *byte
	getHostCPUFeatures     func() *byte
	getTargetFromTriple    func(triple string, target *targetRef, message **byte) int32
	createTargetMachine    func(target targetRef, triple, cpu, features string, level, reloc, model int32) machineRef
	createTargetDataLayout func(machineRef) layoutRef
	disposeTargetData      func(layoutRef)

	createBuffer   func(data *byte, size uintptr, name string) bufferRef
	getBufferStart func(bufferRef) *byte
	getBufferSize  func(bufferRef) uintptr
	disposeBuffer  func(bufferRef)

	contextCreate               func() contextRef
	contextDispose              func(contextRef)
	contextSetDiagnosticHandler func(context contextRef, callback, cookie uintptr)
	getDiagInfoSeverity         func(diagnosticRef) int32
	getDiagInfoDescription      func(diagnosticRef) *byte

	parseIRInContext          func(context contextRef, text bufferRef, module *moduleRef, message **byte) int32
	verifyModule              func(module moduleRef, action int32, message **byte) int32
	setTarget                 func(module moduleRef, triple string)
	setModuleDataLayout       func(moduleRef, layoutRef)
	createPassBuilderOptions  func() optionsRef
	disposePassBuilderOptions func(optionsRef)
	runPasses                 func(module moduleRef, passes string, machine machineRef, options optionsRef) errorRef
	emitToMemoryBuffer        func(machine machineRef, module moduleRef, file fileType, message **byte, out *bufferRef) int32

	createJIT               func(jit *jitRef, builder uintptr) errorRef
	jitGetMainDylib         func(jitRef) dylibRef
	jitGetSession           func(jitRef) sessionRef
	jitGetGlobalPrefix      func(jitRef) byte
	jitAddObjectFile        func(jitRef, dylibRef, bufferRef) errorRef
	jitLookup               func(jit jitRef, address *uintptr, symbol string) errorRef
	sessionSetErrorReporter func(session sessionRef, callback, cookie uintptr)
	createProcessGenerator  func(generator *generatorRef, prefix byte, filter, cookie uintptr) errorRef
	dylibAddGenerator       func(dylibRef, generatorRef)
}

func bindAPI(handle uintptr) (*api, error) {
	c, b := new(api), &binder{handle: handle}
	bind(b, &c.disposeMessage, "LLVMDisposeMessage")
	bind(b, &c.getErrorMessage, "LLVMGetErrorMessage")
	bind(b, &c.disposeErrorMessage, "LLVMDisposeErrorMessage")
	bind(b, &c.installFatalErrorHandler, "LLVMInstallFatalErrorHandler")

	bind(b, &c.getDefaultTargetTriple, "LLVMGetDefaultTargetTriple")
	bind(b, &c.getHostCPUName, "LLVMGetHostCPUName")
	bind(b, &c.getHostCPUFeatures, "LLVMGetHostCPUFeatures")
	bind(b, &c.getTargetFromTriple, "LLVMGetTargetFromTriple")
	bind(b, &c.createTargetMachine, "LLVMCreateTargetMachine")
	bind(b, &c.createTargetDataLayout, "LLVMCreateTargetDataLayout")
	bind(b, &c.disposeTargetData, "LLVMDisposeTargetData")

	bind(b, &c.createBuffer, "LLVMCreateMemoryBufferWithMemoryRangeCopy")
	bind(b, &c.getBufferStart, "LLVMGetBufferStart")
	bind(b, &c.getBufferSize, "LLVMGetBufferSize")
	bind(b, &c.disposeBuffer, "LLVMDisposeMemoryBuffer")

	bind(b, &c.contextCreate, "LLVMContextCreate")
	bind(b, &c.contextDispose, "LLVMContextDispose")
	bind(b, &c.contextSetDiagnosticHandler, "LLVMContextSetDiagnosticHandler")
	bind(b, &c.getDiagInfoSeverity, "LLVMGetDiagInfoSeverity")
	bind(b, &c.getDiagInfoDescription, "LLVMGetDiagInfoDescription")

	bind(b, &c.parseIRInContext, "LLVMParseIRInContext")
	bind(b, &c.verifyModule, "LLVMVerifyModule")
	bind(b, &c.setTarget, "LLVMSetTarget")
	bind(b, &c.setModuleDataLayout, "LLVMSetModuleDataLayout")
	bind(b, &c.createPassBuilderOptions, "LLVMCreatePassBuilderOptions")
	bind(b, &c.disposePassBuilderOptions, "LLVMDisposePassBuilderOptions")
	bind(b, &c.runPasses, "LLVMRunPasses")
	bind(b, &c.emitToMemoryBuffer, "LLVMTargetMachineEmitToMemoryBuffer")

	bind(b, &c.createJIT, "LLVMOrcCreateLLJIT")
	bind(b, &c.jitGetMainDylib, "LLVMOrcLLJITGetMainJITDylib")
	bind(b, &c.jitGetSession, "LLVMOrcLLJITGetExecutionSession")
	bind(b, &c.jitGetGlobalPrefix, "LLVMOrcLLJITGetGlobalPrefix")
	bind(b, &c.jitAddObjectFile, "LLVMOrcLLJITAddObjectFile")
	bind(b, &c.jitLookup, "LLVMOrcLLJITLookup")
	bind(b, &c.sessionSetErrorReporter, "LLVMOrcExecutionSessionSetErrorReporter")
	bind(b, &c.createProcessGenerator, "LLVMOrcCreateDynamicLibrarySearchGeneratorForProcess")
	bind(b, &c.dylibAddGenerator, "LLVMOrcJITDylibAddGenerator")
	return c, b.err
}

// binder looks up symbols in a loaded library, and remembers the first that is missing.
type binder struct {
	handle uintptr
	err    error
}

// bind makes *function call the C function symbol.
func bind[F any](b *binder, function *F, symbol string) {
	if b.err != nil {
		return
	}
	address, err := purego.Dlsym(b.handle, symbol)
	if err != nil {
		b.err = fmt.Errorf("it lacks %s", symbol)
		return
	}
	purego.RegisterFunc(function, address)
}

func goString(s *byte) string { return strings.TrimSpace(unix.BytePtrToString(s)) }

// takeMessage copies and frees a string that LLVM allocated. It may be nil.
func (c *api) takeMessage(message *byte) string {
	defer c.disposeMessage(message)
	return goString(message)
}

// takeError converts and frees an LLVM error. It may be zero, for success.
func (c *api) takeError(e errorRef) error {
	if e == 0 {
		return nil
	}
	message := c.getErrorMessage(e)
	defer c.disposeErrorMessage(message)
	return errors.New(goString(message))
}

// try makes a call that reports failure with an LLVMBool and a message.
func (c *api) try(call func(message **byte) int32) error {
	var message *byte
	failed := call(&message) != 0
	if text := c.takeMessage(message); failed {
		return errors.New(text)
	}
	return nil
}
