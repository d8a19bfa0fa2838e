//go:build cuda

package main

// #cgo linux CFLAGS: -I/usr/local/cuda/include
// #include "standin.h"
import "C"

import (
	"fmt"
	"syscall"
	"unsafe"

	"github.com/gocompile/gocompile/runtime/gpu/driver"
	"github.com/gocompile/gocompile/runtime/sim"
)

const multiprocessors = 4 // so that a persistent kernel's blocks each get several tiles

// context is a GPU's primary context.
type context struct {
	handle    C.CUcontext
	device    driver.Device
	allocated map[C.CUdeviceptr]bool
	pinned    []pinned
	streams   []*stream
	fault     error // of a kernel, after which every call fails
}

// worked notes an error of work on the device.
func (c *context) worked(err error) {
	if c.fault == nil {
		c.fault = err
	}
	check(err, C.CUDA_ERROR_LAUNCH_FAILED)
}

//export cuInit
func cuInit(flags C.uint) C.CUresult {
	return anyTime("cuInit", func() {
		valid(flags == 0, "flags must be 0")
		require(settings()["gpus"] > 0, C.CUDA_ERROR_NO_DEVICE, "")
		if !machine.initialized {
			machine.initialized = true
			machine.contexts, machine.current, machine.handles = map[C.CUdevice]*context{}, map[int]*context{}, map[unsafe.Pointer]object{}
		}
	})
}

//export cuDriverGetVersion
func cuDriverGetVersion(version *C.int) C.CUresult {
	return anyTime("cuDriverGetVersion", func() { give(version, C.int(settings()["driver"])) })
}

//export cuDeviceGetCount
func cuDeviceGetCount(count *C.int) C.CUresult {
	return call("cuDeviceGetCount", func() { give(count, C.int(settings()["gpus"])) })
}

// onDevice performs a call about one GPU.
func onDevice(name string, device C.CUdevice, body func()) C.CUresult {
	return call(name, func() {
		require(device >= 0 && int(device) < settings()["gpus"], C.CUDA_ERROR_INVALID_DEVICE, "there is no GPU %d", device)
		body()
	})
}

//export cuDeviceGet
func cuDeviceGet(device *C.CUdevice, ordinal C.int) C.CUresult {
	return onDevice("cuDeviceGet", ordinal, func() { give(device, ordinal) })
}

//export cuDeviceGetName
func cuDeviceGetName(name *C.char, size C.int, device C.CUdevice) C.CUresult {
	return onDevice("cuDeviceGetName", device, func() {
		valid(name != nil && size > 0, "there is no room for the name")
		writeString(unsafe.Pointer(name), int(size), fmt.Sprint("Stand-in GPU ", device))
	})
}

// writeString stores as much of a text as fits in some bytes, with a zero after it.
func writeString(to unsafe.Pointer, size int, text string) {
	bytes := unsafe.Slice((*byte)(to), size)
	bytes[copy(bytes[:size-1], text)] = 0
}

//export cuDeviceGetAttribute
func cuDeviceGetAttribute(value *C.int, attribute C.CUdevice_attribute, device C.CUdevice) C.CUresult {
	return onDevice("cuDeviceGetAttribute", device, func() {
		answer, known := map[C.CUdevice_attribute]int{
			C.CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR: settings()["capability"] / 10,
			C.CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR: settings()["capability"] % 10,
			C.CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT:     multiprocessors,
		}[attribute]
		valid(known, "the stand-in does not have attribute %d", attribute)
		give(value, C.int(answer))
	})
}

//export cuDeviceTotalMem_v2
func cuDeviceTotalMem_v2(bytes *C.size_t, device C.CUdevice) C.CUresult {
	return onDevice("cuDeviceTotalMem", device, func() { give(bytes, C.size_t(settings()["memory"])) })
}

// cuDevicePrimaryCtxRetain does not make the context current.
//
//export cuDevicePrimaryCtxRetain
func cuDevicePrimaryCtxRetain(handle *C.CUcontext, device C.CUdevice) C.CUresult {
	return onDevice("cuDevicePrimaryCtxRetain", device, func() {
		if machine.contexts[device] == nil {
			c := &context{allocated: map[C.CUdeviceptr]bool{}}
			c.device = sim.New(sim.Options{Multiprocessors: multiprocessors, MemoryBytes: settings()["memory"]})
			c.handle, machine.contexts[device] = C.CUcontext(c.newHandle(c)), c
		}
		give(handle, machine.contexts[device].handle)
	})
}

//export cuCtxSetCurrent
func cuCtxSetCurrent(handle C.CUcontext) C.CUresult {
	return call("cuCtxSetCurrent", func() {
		c, ok := machine.handles[unsafe.Pointer(handle)].value.(*context)
		require(ok || handle == nil, C.CUDA_ERROR_INVALID_CONTEXT, "%p is not a context", handle)
		machine.current[syscall.Gettid()] = c
	})
}

//export cuCtxSynchronize
func cuCtxSynchronize() C.CUresult {
	return inContext("cuCtxSynchronize", func(c *context) {
		for _, s := range c.streams {
			s.capture.forbid("waiting for a context while one of its streams is captured")
		}
		for _, s := range c.streams {
			c.worked(s.Synchronize())
		}
	})
}
