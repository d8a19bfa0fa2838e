//go:build cuda

package cuda

/*
#cgo LDFLAGS: -lcuda
#cgo linux CFLAGS: -I/usr/local/cuda/include
#cgo linux LDFLAGS: -L/usr/local/cuda/lib64/stubs
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <cuda.h>

// These take in C what Go may not pass: pointers to pointers, and integers as pointers.

static CUresult load_entry(uintptr_t *entry, const char *ptx, const char *symbol, int shared_bytes, char *log, size_t log_bytes) {
	CUjit_option options[] = {CU_JIT_ERROR_LOG_BUFFER, CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES};
	void *values[] = {log, (void *)log_bytes};
	CUmodule module;
	CUfunction function = NULL;
	CUresult r = cuModuleLoadDataEx(&module, ptx, 2, options, values);
	if (r == CUDA_SUCCESS) r = cuModuleGetFunction(&function, module, symbol);
	if (r == CUDA_SUCCESS) r = cuFuncSetAttribute(function, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, shared_bytes);
	*entry = (uintptr_t)function;
	return r;
}

static CUresult launch(uintptr_t entry, const unsigned *grid, const unsigned *block, unsigned shared_bytes, CUstream stream,
		char *bytes, const int *starts, int count) {
	void *params[count + 1];
	for (int i = 0; i < count; i++) params[i] = bytes + starts[i];
	return cuLaunchKernel((CUfunction)entry, grid[0], grid[1], grid[2], block[0], block[1], block[2], shared_bytes, stream, params, NULL);
}

static CUresult encode_tiled(void *out, CUtensorMapDataType type, cuuint32_t rank, uintptr_t base, const cuuint64_t *dims,
		const cuuint64_t *strides, const cuuint32_t *box, CUtensorMapSwizzle swizzle) {
	_Alignas(64) CUtensorMap map;
	const cuuint32_t steps[] = {1, 1, 1, 1, 1};
	CUresult r = cuTensorMapEncodeTiled(&map, type, rank, (void *)base, dims, strides, box, steps, CU_TENSOR_MAP_INTERLEAVE_NONE,
		swizzle, CU_TENSOR_MAP_L2_PROMOTION_L2_128B, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
	memcpy(out, &map, sizeof map);
	return r;
}
*/
import "C"

import (
	"errors"
	"fmt"
	"strings"
	"unsafe"

	"gorgonia.org/cu"

	"github.com/gocompile/gocompile/codegen/ptx/tma"
	"github.com/gocompile/gocompile/runtime/gpu/driver"
)

// result returns the error that cu would, whose type it does not export.
func result(r C.CUresult) error {
	if r == C.CUDA_SUCCESS {
		return nil
	}
	return ofSameType(cu.Success, r)
}

func ofSameType[T ~int](_ T, r C.CUresult) T { return T(r) }

// meaning returns the driver's own words for an error, to follow its name.
func meaning(err error) string {
	code := cu.Success
	var text *C.char
	if !errors.As(err, &code) || C.cuGetErrorString(C.CUresult(code), &text) != C.CUDA_SUCCESS {
		return ""
	}
	return " (" + C.GoString(text) + ")"
}

func handleOf(s cu.Stream) C.CUstream { return C.CUstream(unsafe.Pointer(s.C())) }

func allocMapped(bytes int) ([]byte, driver.Address, error) {
	var host unsafe.Pointer
	if err := result(C.cuMemHostAlloc(&host, C.size_t(bytes), C.CU_MEMHOSTALLOC_DEVICEMAP)); err != nil {
		return nil, 0, err
	}
	var at C.CUdeviceptr
	if err := result(C.cuMemHostGetDevicePointer(&at, host, 0)); err != nil {
		return nil, 0, errors.Join(err, cu.MemFreeHost(host))
	}
	return unsafe.Slice((*byte)(host), bytes), driver.Address(at), nil
}

// loadEntry has the driver assemble a module, which stays loaded for the life of the process.
func loadEntry(ptx, symbol string, sharedBytes int) (driver.Function, error) {
	text, name := C.CString(ptx), C.CString(symbol)
	defer C.free(unsafe.Pointer(text))
	defer C.free(unsafe.Pointer(name))
	var entry C.uintptr_t
	var log [4096]C.char
	err := result(C.load_entry(&entry, text, name, C.int(sharedBytes), &log[0], C.size_t(len(log)-1)))
	if said := strings.TrimSpace(C.GoString(&log[0])); err != nil && said != "" {
		err = fmt.Errorf("%s: %w", said, err)
	}
	return driver.Function(entry), err
}

// launch passes parameters of any size, where cu's passes 8 bytes of each.
func launch(l driver.Launch, s cu.Stream) error {
	var grid, block [3]C.uint
	for axis := range grid {
		grid[axis], block[axis] = C.uint(l.Grid[axis]), C.uint(l.Block[axis])
	}
	bytes, starts := make([]byte, 0, 16), make([]C.int, 0, len(l.Params))
	for _, param := range l.Params {
		starts, bytes = append(starts, C.int(len(bytes))), append(bytes, param...)
	}
	return result(C.launch(C.uintptr_t(l.Function), &grid[0], &block[0], C.uint(l.SharedBytes), handleOf(s),
		(*C.char)(unsafe.Pointer(unsafe.SliceData(bytes))), unsafe.SliceData(starts), C.int(len(starts))))
}

// A copy moves bits, so an element's size is all that its type need say.
var (
	elementTypes = map[int]C.CUtensorMapDataType{
		1: C.CU_TENSOR_MAP_DATA_TYPE_UINT8, 2: C.CU_TENSOR_MAP_DATA_TYPE_UINT16,
		4: C.CU_TENSOR_MAP_DATA_TYPE_UINT32, 8: C.CU_TENSOR_MAP_DATA_TYPE_UINT64,
	}
	swizzles = map[int]C.CUtensorMapSwizzle{
		0: C.CU_TENSOR_MAP_SWIZZLE_NONE, 32: C.CU_TENSOR_MAP_SWIZZLE_32B,
		64: C.CU_TENSOR_MAP_SWIZZLE_64B, 128: C.CU_TENSOR_MAP_SWIZZLE_128B,
	}
)

const maxMapRank = 5

func encodeTiled(out *[tma.MapBytes]byte, m tma.Map) error {
	element, isElement := elementTypes[m.ElementBytes]
	swizzle, isSwizzle := swizzles[m.Swizzle]
	rank := len(m.Dims)
	if !isElement || !isSwizzle || rank > maxMapRank || len(m.Box) != rank || len(m.Strides) != rank-1 {
		return cu.InvalidValue
	}
	var dims, strides [maxMapRank]C.cuuint64_t
	var box [maxMapRank]C.cuuint32_t
	for d := range rank {
		dims[d], box[d] = C.cuuint64_t(m.Dims[d]), C.cuuint32_t(m.Box[d])
	}
	for d, stride := range m.Strides {
		strides[d] = C.cuuint64_t(stride)
	}
	return result(C.encode_tiled(unsafe.Pointer(out), element, C.cuuint32_t(rank), C.uintptr_t(m.Base), &dims[0], &strides[0], &box[0], swizzle))
}

type graphExec struct{ handle C.CUgraphExec }

func beginCapture(s cu.Stream) error {
	return result(C.cuStreamBeginCapture(handleOf(s), C.CU_STREAM_CAPTURE_MODE_THREAD_LOCAL))
}

// endCapture returns what was captured, ready to launch, if it is wanted.
func endCapture(s cu.Stream, wanted bool) (graphExec, error) {
	var template C.CUgraph
	var exec C.CUgraphExec
	err := result(C.cuStreamEndCapture(handleOf(s), &template))
	if err != nil {
		return graphExec{}, err
	}
	if wanted {
		err = result(C.cuGraphInstantiateWithFlags(&exec, template, 0))
	}
	return graphExec{exec}, errors.Join(err, result(C.cuGraphDestroy(template)))
}

func (g graphExec) launch(s cu.Stream) error { return result(C.cuGraphLaunch(g.handle, handleOf(s))) }

func (g graphExec) destroy() error { return result(C.cuGraphExecDestroy(g.handle)) }
