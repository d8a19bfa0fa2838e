package cuda

import (
	"cmp"
	"errors"
	"fmt"
	"sync"
	"unsafe"

	"github.com/ebitengine/purego"
	"golang.org/x/sys/unix"

	"github.com/gocompile/gocompile/runtime/gpu/driver"
)

// Symbols, signatures and constants in this package are those of cuda.h in CUDA 12.9, against which the stand-in in
// runtime/cuda/standin is compiled.
var (
	cuInit             = declare("cuInit")
	cuDriverGetVersion = declare("cuDriverGetVersion")
	cuGetErrorName     = declare("cuGetErrorName")
	cuGetErrorString   = declare("cuGetErrorString")
)

// function is one of the driver's.
type function struct {
	symbol  string
	address uintptr
}

var declared []*function

// declare returns a function that can be called once load has succeeded.
func declare(symbol string) *function {
	declared = append(declared, &function{symbol: symbol})
	return declared[len(declared)-1]
}

// call keeps what its arguments point to alive, and off the stack, which may move.
//
//go:uintptrescapes
func (f *function) call(args ...uintptr) error {
	if code, _, _ := purego.SyscallN(f.address, args...); int32(code) != 0 {
		return result(code)
	}
	return nil
}

// result is a CUresult other than success.
type result int32

const (
	errInvalidValue result = 1
	errOutOfMemory  result = 2
	errNotReady     result = 600
)

func (r result) Error() string {
	var name, meaning *byte
	if cuGetErrorName.call(uintptr(r), uintptr(unsafe.Pointer(&name))) != nil || cuGetErrorString.call(uintptr(r), uintptr(unsafe.Pointer(&meaning))) != nil {
		return fmt.Sprint("error ", int32(r))
	}
	return fmt.Sprintf("%s (%s)", unix.BytePtrToString(name), unix.BytePtrToString(meaning))
}

// failure says what an error of the driver's came from.
func failure(what string, err error) error {
	switch {
	case err == nil:
		return nil
	case errors.Is(err, errOutOfMemory):
		err = driver.ErrOutOfMemory
	}
	return fmt.Errorf("CUDA: %s: %w", what, err)
}

const install = "install NVIDIA's driver, 545 or later (on Ubuntu, `sudo ubuntu-drivers install`); no CUDA toolkit is needed. " +
	"A container gets the host's with `docker run --gpus all`, and LD_LIBRARY_PATH may name its folder"

// load starts the driver, or says why it cannot be used.
var load = sync.OnceValue(func() error { return open("libcuda.so.1") })

func open(name string) error {
	library, err := purego.Dlopen(name, purego.RTLD_NOW|purego.RTLD_LOCAL)
	if err != nil {
		return fmt.Errorf("no NVIDIA driver was found (%w): %s", err, install)
	}
	var missing error
	for _, f := range declared {
		if f.address, err = purego.Dlsym(library, f.symbol); err != nil && missing == nil {
			missing = fmt.Errorf("%s lacks %s: %s", name, f.symbol, install)
		}
	}
	if cuDriverGetVersion.address != 0 { // an old driver's version says more than the function that it lacks
		var version int32
		if cuDriverGetVersion.call(uintptr(unsafe.Pointer(&version))) == nil {
			missing = cmp.Or(checkDriver(int(version)), missing)
		}
	}
	if missing != nil {
		return missing
	}
	if err := cuInit.call(0); err != nil {
		return fmt.Errorf("the NVIDIA driver does not start: %w; see whether `nvidia-smi` lists a GPU, and whether CUDA_VISIBLE_DEVICES hides it", err)
	}
	return nil
}
