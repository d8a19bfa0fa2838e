//go:build cuda

package main

// #include "standin.h"
import "C"

import (
	"fmt"
	"os"
	"regexp"
	"strconv"
	"strings"
	"time"
	"unsafe"

	"github.com/gocompile/gocompile/runtime/gpu/driver"
)

// Dynamic shared memory past this must be asked for.
const defaultSharedBytes = 48 << 10

// maxSharedBytes returns what a block can have on Hopper, or else on the least of the other cards.
func maxSharedBytes(onHopper bool) int {
	if onHopper {
		return 227 << 10
	}
	return 99 << 10
}

type module struct{ entries map[string]C.CUfunction }

type function struct {
	loaded      driver.Function
	params      []int // the bytes of each
	sharedBytes int   // the most that a launch may have
	symbol      string
}

var (
	entryText = regexp.MustCompile(`\.entry\s+([\w$]+)\s*\(([^)]*)\)`)
	paramText = regexp.MustCompile(`\.param\s[^,]*?\.[busf](\d+)\b[^,\[]*(?:\[(\d+)\])?`)
)

//export cuModuleLoadDataEx
func cuModuleLoadDataEx(handle *C.CUmodule, image C.const_pointer, count C.uint, options *C.CUjit_option, values *unsafe.Pointer) C.CUresult {
	return inContext("cuModuleLoadDataEx", func(c *context) {
		valid(image != nil && (count == 0 || options != nil && values != nil), "an argument is null")
		var log unsafe.Pointer
		var logBytes int
		for i, option := range unsafe.Slice(options, count) {
			switch value := unsafe.Add(unsafe.Pointer(values), i*int(unsafe.Sizeof(log))); option {
			case C.CU_JIT_ERROR_LOG_BUFFER:
				log = *(*unsafe.Pointer)(value)
			case C.CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES:
				logBytes = *(*int)(value)
			default:
				valid(false, "the stand-in does not have option %d", option)
			}
		}
		text := C.GoString((*C.char)(image))
		require(settings()["capability"] == 90 || !strings.Contains(text, ".target sm_90a"), C.CUDA_ERROR_NO_BINARY_FOR_GPU, "PTX for sm_90a runs on no other architecture")
		m, err := c.load(text)
		if err != nil && log != nil && logBytes > 0 {
			writeString(log, logBytes, err.Error())
		}
		require(err == nil, C.CUDA_ERROR_INVALID_PTX, "")
		give(handle, C.CUmodule(c.newHandle(m)))
	})
}

func (c *context) load(ptx string) (*module, error) {
	m := &module{map[string]C.CUfunction{}}
	for _, entry := range entryText.FindAllStringSubmatch(ptx, -1) {
		loaded, err := c.device.Load(ptx, entry[1], maxSharedBytes(strings.Contains(ptx, ".target sm_90")))
		if err != nil {
			return nil, err
		}
		f := &function{loaded: loaded, sharedBytes: defaultSharedBytes, symbol: entry[1]}
		for _, param := range paramText.FindAllStringSubmatch(entry[2], -1) {
			bits, _ := strconv.Atoi(param[1])
			length, _ := strconv.Atoi(param[2]) // 0 unless it is an array
			f.params = append(f.params, bits/8*max(length, 1))
		}
		m.entries[entry[1]] = C.CUfunction(c.newHandle(f))
	}
	if len(m.entries) == 0 {
		return nil, fmt.Errorf("the image is not PTX with an entry")
	}
	return m, nil
}

//export cuModuleGetFunction
func cuModuleGetFunction(entry *C.CUfunction, handle C.CUmodule, name *C.const_char) C.CUresult {
	return inContext("cuModuleGetFunction", func(c *context) {
		f := lookUp[module](c, unsafe.Pointer(handle)).entries[C.GoString(name)]
		require(f != nil, C.CUDA_ERROR_NOT_FOUND, "")
		give(entry, f)
	})
}

//export cuFuncSetAttribute
func cuFuncSetAttribute(handle C.CUfunction, attribute C.CUfunction_attribute, value C.int) C.CUresult {
	return inContext("cuFuncSetAttribute", func(c *context) {
		valid(attribute == C.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, "the stand-in does not have attribute %d", attribute)
		valid(value >= 0 && int(value) <= maxSharedBytes(settings()["capability"] == 90), "a block cannot have %d bytes of shared memory", value)
		lookUp[function](c, unsafe.Pointer(handle)).sharedBytes = int(value)
	})
}

//export cuLaunchKernel
func cuLaunchKernel(entry C.CUfunction, gridX, gridY, gridZ, blockX, blockY, blockZ, sharedBytes C.uint, handle C.CUstream,
	params, extra *unsafe.Pointer,
) C.CUresult {
	return onStream("cuLaunchKernel", handle, func(c *context, s *stream) {
		f := lookUp[function](c, unsafe.Pointer(entry))
		l := driver.Launch{
			Function: f.loaded, SharedBytes: int(sharedBytes),
			Grid: [3]int{int(gridX), int(gridY), int(gridZ)}, Block: [3]int{int(blockX), int(blockY), int(blockZ)},
		}
		valid(min(gridX, gridY, gridZ) > 0 && gridX < 1<<31 && max(gridY, gridZ) < 1<<16, "no grid is %v", l.Grid)
		valid(min(blockX, blockY, blockZ) > 0 && blockZ <= 64 && l.Block[0]*l.Block[1]*l.Block[2] <= 1024, "no block is %v", l.Block)
		valid(l.SharedBytes <= f.sharedBytes, "%d bytes of shared memory, where cuFuncSetAttribute has allowed %d", sharedBytes, f.sharedBytes)
		valid(extra == nil && (params != nil || len(f.params) == 0), "the stand-in takes parameters only as kernelParams")
		for i, size := range f.params {
			l.Params = append(l.Params, C.GoBytes(unsafe.Slice(params, len(f.params))[i], C.int(size)))
		}
		if afflicts("GOCOMPILE_STANDIN_HANG", f.symbol) {
			time.Sleep(time.Hour)
		}
		if afflicts("GOCOMPILE_STANDIN_FAULT", f.symbol) {
			c.fault = fmt.Errorf("%s has faulted, as it was told to", f.symbol)
		}
		s.enqueue(func() error { return s.Launch(l) })
	})
}

// afflicts reports whether a variable holds the start of a kernel's name.
func afflicts(variable, symbol string) bool {
	prefix := os.Getenv(variable)
	return prefix != "" && strings.HasPrefix(symbol, prefix)
}
