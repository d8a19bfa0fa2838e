//go:build cuda

package main

// #include "standin.h"
import "C"

import (
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"unsafe"

	"github.com/gocompile/gocompile/runtime/gpu/driver"
)

// machine is all that the driver knows. Calls take turns, even those that wait for the device.
var machine struct {
	sync.Mutex
	initialized bool
	contexts    map[C.CUdevice]*context
	current     map[int]*context // by thread
	handles     map[unsafe.Pointer]object
}

// object is what a handle stands for.
type object struct {
	owner *context
	value any
}

var settings = sync.OnceValue(func() map[string]int {
	known := map[string]int{"driver": 12090, "gpus": 1, "capability": 90, "memory": 1 << 30, "cut": 0, "stall": 0}
	for setting := range strings.FieldsFuncSeq(os.Getenv("GOCOMPILE_STANDIN"), func(r rune) bool { return r == ',' }) {
		name, text, _ := strings.Cut(setting, "=")
		value, err := strconv.Atoi(text)
		if _, exists := known[name]; !exists || err != nil {
			panic("GOCOMPILE_STANDIN: cannot read " + setting)
		}
		known[name] = value
	}
	return known
})

// refusal is the panic with which a call returns an error.
type refusal struct {
	code C.CUresult
	why  string // empty if the caller did nothing wrong
}

func require(holds bool, code C.CUresult, format string, args ...any) {
	if !holds {
		panic(refusal{code, fmt.Sprintf(format, args...)})
	}
}

// valid requires something of an argument.
func valid(holds bool, format string, args ...any) {
	require(holds, C.CUDA_ERROR_INVALID_VALUE, format, args...)
}

// check turns an error of the simulator's into a code.
func check(err error, code C.CUresult) {
	if errors.Is(err, driver.ErrOutOfMemory) {
		panic(refusal{code: C.CUDA_ERROR_OUT_OF_MEMORY})
	}
	require(err == nil, code, "%v", err)
}

// give stores a result where the caller asked.
func give[T any](to *T, value T) {
	valid(to != nil, "the pointer for a result is null")
	*to = value
}

// anyTime performs a call that may come before cuInit.
func anyTime(name string, body func()) (code C.CUresult) {
	machine.Lock()
	defer machine.Unlock()
	defer func() {
		switch fault := recover().(type) {
		case nil:
		case refusal:
			if code = fault.code; fault.why != "" {
				fmt.Fprintf(os.Stderr, "stand-in libcuda: %s: %s\n", name, fault.why)
			}
		default:
			panic(fault)
		}
	}()
	body()
	return C.CUDA_SUCCESS
}

// call performs a call that needs no context.
func call(name string, body func()) C.CUresult {
	return anyTime(name, func() {
		require(machine.initialized, C.CUDA_ERROR_NOT_INITIALIZED, "cuInit has not been called")
		body()
	})
}

// inContext performs a call in the calling thread's current context.
func inContext(name string, body func(*context)) C.CUresult {
	return call(name, func() {
		c := machine.current[syscall.Gettid()]
		require(c != nil, C.CUDA_ERROR_INVALID_CONTEXT, "this thread has no current context")
		require(c.fault == nil, C.CUDA_ERROR_LAUNCH_FAILED, "the context is unusable after: %v", c.fault)
		body(c)
	})
}

// newHandle returns an address that is never given again, so that a stale handle is always found out.
func (c *context) newHandle(value any) unsafe.Pointer {
	handle := C.malloc(1)
	machine.handles[handle] = object{c, value}
	return handle
}

func lookUp[T any](c *context, handle unsafe.Pointer) *T {
	o := machine.handles[handle]
	value, ok := o.value.(*T)
	require(ok, C.CUDA_ERROR_INVALID_HANDLE, "%p is not the handle of a live %T", handle, value)
	require(o.owner == c, C.CUDA_ERROR_INVALID_HANDLE, "the %T belongs to another context than this thread's", value)
	return value
}

var texts = map[string]*C.char{}

// lasting returns a string that is never freed.
func lasting(parts ...any) *C.char {
	text := fmt.Sprint(parts...)
	if texts[text] == nil {
		texts[text] = C.CString(text)
	}
	return texts[text]
}

//export cuGetErrorName
func cuGetErrorName(code C.CUresult, text **C.const_char) C.CUresult {
	return anyTime("cuGetErrorName", func() { give(text, lasting("CUDA_ERROR_", code)) })
}

//export cuGetErrorString
func cuGetErrorString(code C.CUresult, text **C.const_char) C.CUresult {
	return anyTime("cuGetErrorString", func() { give(text, lasting("an error of the stand-in")) })
}
