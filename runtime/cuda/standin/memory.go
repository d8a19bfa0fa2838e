//go:build cuda

package main

// #include "standin.h"
import "C"

import (
	"slices"
	"unsafe"

	"github.com/gocompile/gocompile/codegen/ptx/tma"
	"github.com/gocompile/gocompile/runtime/gpu/driver"
)

// pinned is one allocation of host memory. Kernels reach it at another address than the host does.
type pinned struct {
	bytes   []byte
	address driver.Address
	mapped  bool
}

// hostRange returns the pinned bytes at a unified address, or nil if that is not the host's.
func (c *context) hostRange(at C.CUdeviceptr, size int) (bytes []byte, from *pinned) {
	for i, p := range c.pinned {
		if offset := int(uintptr(at) - uintptr(unsafe.Pointer(&p.bytes[0]))); offset >= 0 && offset < len(p.bytes) {
			valid(offset+size <= len(p.bytes), "%d bytes at byte %d pass the end of %d pinned ones", size, offset, len(p.bytes))
			return p.bytes[offset:][:size], &c.pinned[i]
		}
	}
	return nil, nil
}

//export cuMemAlloc_v2
func cuMemAlloc_v2(at *C.CUdeviceptr, size C.size_t) C.CUresult {
	return inContext("cuMemAlloc", func(c *context) {
		valid(size > 0, "the size is 0")
		c.unsafeInCapture("allocating")
		address, err := c.device.Alloc(int(size))
		check(err, C.CUDA_ERROR_INVALID_VALUE)
		c.allocated[C.CUdeviceptr(address)] = true
		give(at, C.CUdeviceptr(address))
	})
}

//export cuMemFree_v2
func cuMemFree_v2(at C.CUdeviceptr) C.CUresult {
	return inContext("cuMemFree", func(c *context) {
		valid(c.allocated[at], "%#x is not the start of an allocation", at)
		c.unsafeInCapture("freeing")
		delete(c.allocated, at)
		c.worked(c.device.Free(driver.Address(at)))
	})
}

//export cuMemHostAlloc
func cuMemHostAlloc(host *unsafe.Pointer, size C.size_t, flags C.uint) C.CUresult {
	return inContext("cuMemHostAlloc", func(c *context) {
		const known = C.CU_MEMHOSTALLOC_PORTABLE | C.CU_MEMHOSTALLOC_DEVICEMAP | C.CU_MEMHOSTALLOC_WRITECOMBINED
		valid(size > 0 && flags&^known == 0, "the size is %d and the flags are %#x", size, flags)
		c.unsafeInCapture("pinning memory")
		bytes, address, err := c.device.AllocHost(int(size))
		check(err, C.CUDA_ERROR_INVALID_VALUE)
		c.pinned = append(c.pinned, pinned{bytes, address, flags&C.CU_MEMHOSTALLOC_DEVICEMAP != 0})
		// As a number: what the caller had there is no pointer for this library's collector to look at.
		give((*uintptr)(unsafe.Pointer(host)), uintptr(unsafe.Pointer(&bytes[0])))
	})
}

//export cuMemHostGetDevicePointer_v2
func cuMemHostGetDevicePointer_v2(at *C.CUdeviceptr, host unsafe.Pointer, flags C.uint) C.CUresult {
	return inContext("cuMemHostGetDevicePointer", func(c *context) {
		_, p := c.hostRange(C.CUdeviceptr(uintptr(host)), 1)
		valid(flags == 0, "flags must be 0")
		valid(p != nil && p.mapped, "%p was not allocated with CU_MEMHOSTALLOC_DEVICEMAP", host)
		give(at, C.CUdeviceptr(p.address)+C.CUdeviceptr(uintptr(host)-uintptr(unsafe.Pointer(&p.bytes[0]))))
	})
}

//export cuMemFreeHost
func cuMemFreeHost(host unsafe.Pointer) C.CUresult {
	return inContext("cuMemFreeHost", func(c *context) {
		at := slices.IndexFunc(c.pinned, func(p pinned) bool { return unsafe.Pointer(&p.bytes[0]) == host })
		valid(at >= 0, "%p is not the start of pinned memory", host)
		c.unsafeInCapture("freeing pinned memory")
		c.worked(c.device.FreeHost(c.pinned[at].bytes))
		c.pinned = slices.Delete(c.pinned, at, at+1)
	})
}

// cuMemcpyAsync leaves it to the simulator to refuse an address that is neither pinned nor the device's.
//
//export cuMemcpyAsync
func cuMemcpyAsync(to, from C.CUdeviceptr, size C.size_t, handle C.CUstream) C.CUresult {
	return onStream("cuMemcpyAsync", handle, func(c *context, s *stream) {
		target, _ := c.hostRange(to, int(size))
		source, _ := c.hostRange(from, int(size))
		s.enqueue(func() error {
			switch {
			case source != nil:
				return s.Upload(driver.Address(to), source)
			case target != nil:
				return s.Download(target, driver.Address(from))
			}
			return s.Copy(driver.Address(to), driver.Address(from), int(size))
		})
	})
}

//export cuMemsetD8Async
func cuMemsetD8Async(to C.CUdeviceptr, value C.uchar, size C.size_t, handle C.CUstream) C.CUresult {
	return onStream("cuMemsetD8Async", handle, func(_ *context, s *stream) {
		s.enqueue(func() error { return s.Fill(driver.Address(to), byte(value), int(size)) })
	})
}

var (
	elementBytes = map[C.CUtensorMapDataType]int{
		C.CU_TENSOR_MAP_DATA_TYPE_UINT8: 1, C.CU_TENSOR_MAP_DATA_TYPE_UINT16: 2,
		C.CU_TENSOR_MAP_DATA_TYPE_UINT32: 4, C.CU_TENSOR_MAP_DATA_TYPE_UINT64: 8,
	}
	swizzleBytes = map[C.CUtensorMapSwizzle]int{
		C.CU_TENSOR_MAP_SWIZZLE_NONE: 0, C.CU_TENSOR_MAP_SWIZZLE_32B: 32,
		C.CU_TENSOR_MAP_SWIZZLE_64B: 64, C.CU_TENSOR_MAP_SWIZZLE_128B: 128,
	}
)

// cuTensorMapEncodeTiled leaves the limits on sizes, strides and boxes to the simulator.
//
//export cuTensorMapEncodeTiled
func cuTensorMapEncodeTiled(out *C.CUtensorMap, element C.CUtensorMapDataType, rank C.cuuint32_t, base unsafe.Pointer,
	dims, strides *C.const_uint64, box, steps *C.const_uint32, interleave C.CUtensorMapInterleave, swizzle C.CUtensorMapSwizzle,
	promotion C.CUtensorMapL2promotion, fill C.CUtensorMapFloatOOBfill,
) C.CUresult {
	m := tma.Map{Base: driver.Address(uintptr(base)), ElementBytes: elementBytes[element], Swizzle: swizzleBytes[swizzle]}
	return inContext("cuTensorMapEncodeTiled", func(c *context) {
		valid(out != nil && uintptr(unsafe.Pointer(out))%64 == 0, "the map is at %p, which is not a multiple of 64", out)
		valid(rank >= 1 && rank <= 5, "the rank is %d", rank)
		valid(dims != nil && strides != nil && box != nil && steps != nil, "an array is null")
		valid(promotion <= C.CU_TENSOR_MAP_L2_PROMOTION_L2_256B, "there is no L2 promotion %d", promotion)
		require(m.ElementBytes > 0 && swizzle <= C.CU_TENSOR_MAP_SWIZZLE_128B && interleave == C.CU_TENSOR_MAP_INTERLEAVE_NONE &&
			fill == C.CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE && !slices.ContainsFunc(ints(steps, rank), func(step int) bool { return step != 1 }),
			C.CUDA_ERROR_NOT_SUPPORTED, "the stand-in has only plain maps of unsigned integers")
		m.Dims, m.Strides, m.Box = ints(dims, rank), ints(strides, rank-1), ints(box, rank)
		encoded, err := c.device.Encode(m)
		check(err, C.CUDA_ERROR_INVALID_VALUE)
		*(*[tma.MapBytes]byte)(unsafe.Pointer(out)) = encoded
	})
}

func ints[T ~uint32 | ~uint64](first *T, count C.cuuint32_t) (numbers []int) {
	for _, n := range unsafe.Slice(first, count) {
		numbers = append(numbers, int(n))
	}
	return numbers
}
