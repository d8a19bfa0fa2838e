// Package llvm loads libLLVM at run time, without cgo, and uses it to turn LLVM IR into object code and
// object code into functions of this process. It is the compiler's own.
package llvm

import (
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"sync"

	"github.com/ebitengine/purego"
	"golang.org/x/sys/unix"
)

// Library is a loaded libLLVM. It is safe for concurrent use.
type Library struct {
	Path         string // the file that was loaded
	Version      string // such as "19.1.7"; before LLVM 16, only what the file's name tells
	HostCPU      string // such as "znver4"
	HostFeatures string // such as "+avx2,+fma,-amx-tile"

	c                 *api
	hostTriple        string
	diagnosticHandler uintptr
	machines          machinePool
	linker            linker
	noPTX             error
}

// PathVariable is the environment variable that names libLLVM, or the folder that holds it.
const PathVariable = "GOCOMPILE_LLVM"

// Load returns the process's libLLVM: the one that [PathVariable] names if it is set, and otherwise
// the best one installed. Every call gives the same result.
var Load = sync.OnceValues(func() (*Library, error) { return load(os.Getenv(PathVariable)) })

func load(place string) (*Library, error) {
	if place != "" {
		l, err := openPlace(place)
		if err != nil {
			return nil, advise(fmt.Errorf("%s=%s: %w", PathVariable, place, err), "correct or unset it, or "+installAdvice())
		}
		return l, nil
	}
	l, err := openFirst(installedCandidates())
	if err != nil {
		return nil, advise(err, installAdvice()+", or set "+PathVariable+" to its path")
	}
	return l, nil
}

// advise adds the usual advice to a failure, unless the library is there and only memory is lacking.
func advise(err error, usual string) error {
	if !lacksMemory(err) {
		return fmt.Errorf("%w; %s", err, usual)
	}
	var limit unix.Rlimit
	if unix.Getrlimit(unix.RLIMIT_AS, &limit) == nil && limit.Cur < math.MaxInt64 {
		return fmt.Errorf("%w; libLLVM does not fit in the address space that `ulimit -v` allows, which is %d KiB: raise that", err, limit.Cur>>10)
	}
	return fmt.Errorf("%w; libLLVM is installed, but memory is short or its file system is mounted noexec", err)
}

// lacksMemory goes by the dynamic loader's text, which is all that it gives.
func lacksMemory(err error) bool {
	return regexp.MustCompile(`(?i)failed to map|cannot map|cannot allocate|out of memory`).MatchString(err.Error())
}

func installAdvice() string {
	if runtime.GOOS == "darwin" {
		return "install libLLVM with `brew install llvm@19`"
	}
	return "install libLLVM with `sudo apt-get install libllvm19`"
}

// openPlace opens a file, or the best libLLVM in a folder.
func openPlace(place string) (*Library, error) {
	place, err := filepath.Abs(place) // dlopen would search the system's folders for a bare name
	if err != nil {
		return nil, err
	}
	info, err := os.Stat(place)
	if err != nil {
		return nil, err
	}
	if info.IsDir() {
		return openFirst(folderCandidates(place))
	}
	return open(place)
}

// openFirst opens the first candidate that works. If none does, it explains the first that exists.
func openFirst(candidates []string) (*Library, error) {
	var unusable error
	for _, path := range candidates {
		_, statErr := os.Stat(path)
		if statErr != nil && filepath.IsAbs(path) {
			continue
		}
		l, err := open(path)
		if err == nil {
			return l, nil
		}
		if lacksMemory(err) {
			return nil, err
		}
		if unusable == nil && statErr == nil {
			unusable = err
		}
	}
	if unusable != nil {
		return nil, unusable
	}
	return nil, errors.New("libLLVM was not found")
}

// backEnds gives LLVM's name for the back end of each supported GOARCH.
var backEnds = map[string]string{"amd64": "X86", "arm64": "AArch64"}

func open(path string) (*Library, error) {
	hostBackEnd, ok := backEnds[runtime.GOARCH]
	if !ok {
		return nil, fmt.Errorf("code cannot be generated for %s", runtime.GOARCH)
	}
	handle, err := purego.Dlopen(path, purego.RTLD_LAZY|purego.RTLD_LOCAL)
	if err != nil {
		return nil, err
	}
	c, err := bindAPI(handle)
	if err != nil {
		return nil, fmt.Errorf("%s is not libLLVM %d or later: %w", path, oldestVersion, err)
	}
	for _, backEnd := range backEnds {
		if err := initializeBackEnd(handle, backEnd, "AsmParser"); err != nil && backEnd == hostBackEnd {
			return nil, fmt.Errorf("%s has no %s back end: %w", path, backEnd, err)
		}
	}
	noPTX := initializeBackEnd(handle, "NVPTX")
	catchFatalErrors(c)

	l := &Library{
		Path:              loadedPath(handle, path),
		HostCPU:           c.takeMessage(c.getHostCPUName()),
		HostFeatures:      c.takeMessage(c.getHostCPUFeatures()),
		c:                 c,
		noPTX:             noPTX,
		diagnosticHandler: newDiagnosticHandler(c),
		hostTriple:        c.takeMessage(c.getDefaultTargetTriple()),
	}
	l.Version = version(handle, l.Path)
	return l, nil
}

func initializeBackEnd(handle uintptr, backEnd string, further ...string) error {
	b := binder{handle: handle}
	for _, part := range append([]string{"TargetInfo", "Target", "TargetMC", "AsmPrinter"}, further...) {
		var initialize func()
		if bind(&b, &initialize, "LLVMInitialize"+backEnd+part); b.err != nil {
			return b.err
		}
		initialize()
	}
	return nil
}

// loadedPath returns the file that the dynamic loader chose for name.
func loadedPath(handle uintptr, name string) string {
	type dlInfo struct {
		file *byte
		_    [3]uintptr
	}
	var dladdr func(address uintptr, info *dlInfo) int32
	process := binder{handle: purego.RTLD_DEFAULT}
	bind(&process, &dladdr, "dladdr")
	address, err := purego.Dlsym(handle, "LLVMContextCreate")
	var info dlInfo
	if process.err == nil && err == nil && dladdr(address, &info) != 0 {
		name = goString(info.file)
	}
	if resolved, err := filepath.EvalSymlinks(name); err == nil {
		return resolved
	}
	return name
}

func version(handle uintptr, path string) string {
	var getVersion func(major, minor, patch *uint32)
	b := binder{handle: handle}
	if bind(&b, &getVersion, "LLVMGetVersion"); b.err != nil {
		return regexp.MustCompile(`\d\d(\.\d+)*`).FindString(filepath.Base(path))
	}
	var major, minor, patch uint32
	getVersion(&major, &minor, &patch)
	return fmt.Sprintf("%d.%d.%d", major, minor, patch)
}
