package cuda

import (
	"fmt"
	"strings"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/gocompile/gocompile/codegen/ptx/tma"
	"github.com/gocompile/gocompile/runtime/gpu/driver"
)

var (
	cuModuleLoadDataEx     = declare("cuModuleLoadDataEx")
	cuModuleGetFunction    = declare("cuModuleGetFunction")
	cuFuncSetAttribute     = declare("cuFuncSetAttribute")
	cuLaunchKernel         = declare("cuLaunchKernel")
	cuTensorMapEncodeTiled = declare("cuTensorMapEncodeTiled")
)

// Load has the driver assemble a module, which stays loaded for the life of the process.
func (d *device) Load(ptx, symbol string, sharedBytes int) (f driver.Function, err error) {
	const errorLog, errorLogBytes, maxDynamicShared = 5, 6, 8
	text, name, log := []byte(ptx+"\x00"), []byte(symbol+"\x00"), make([]byte, 4096)
	options := [2]int32{errorLog, errorLogBytes}
	values := struct {
		log   *byte
		bytes int
	}{&log[0], len(log) - 1}
	err = d.do("loading a kernel", func() error {
		var module uintptr
		if err := cuModuleLoadDataEx.call(uintptr(unsafe.Pointer(&module)), uintptr(unsafe.Pointer(&text[0])),
			uintptr(len(options)), uintptr(unsafe.Pointer(&options)), uintptr(unsafe.Pointer(&values))); err != nil {
			if said := strings.TrimSpace(unix.ByteSliceToString(log)); said != "" {
				return fmt.Errorf("%s: %w", said, err)
			}
			return err
		}
		if err := cuModuleGetFunction.call(uintptr(unsafe.Pointer(&f)), module, uintptr(unsafe.Pointer(&name[0]))); err != nil {
			return err
		}
		return cuFuncSetAttribute.call(uintptr(f), maxDynamicShared, uintptr(sharedBytes))
	})
	return f, err
}

func (s *stream) Launch(l driver.Launch) error {
	params := make([]*byte, len(l.Params))
	for i, param := range l.Params {
		params[i] = &param[0]
	}
	return s.do("launching", func() error {
		return cuLaunchKernel.call(uintptr(l.Function), uintptr(l.Grid[0]), uintptr(l.Grid[1]), uintptr(l.Grid[2]),
			uintptr(l.Block[0]), uintptr(l.Block[1]), uintptr(l.Block[2]), uintptr(l.SharedBytes), s.Handle(),
			uintptr(unsafe.Pointer(unsafe.SliceData(params))), 0)
	})
}

// The values of CUtensorMapDataType and CUtensorMapSwizzle, by bytes. A copy moves bits, so an element's size is all
// that its type need say.
var (
	elementTypes = map[int]uintptr{1: 0, 2: 1, 4: 2, 8: 4}
	swizzles     = map[int]uintptr{0: 0, 32: 1, 64: 2, 128: 3}
)

func (d *device) Encode(m tma.Map) (encoded [tma.MapBytes]byte, err error) {
	if err = d.do("encoding a tensor map", func() error { return encodeTiled(&encoded, m) }); err != nil {
		err = fmt.Errorf("%w, for %+v", err, m)
	}
	return encoded, err
}

func encodeTiled(out *[tma.MapBytes]byte, m tma.Map) error {
	const maxRank, alignment, notInterleaved, promote128, fillWithZeros = 5, 64, 0, 2, 0
	element, isElement := elementTypes[m.ElementBytes]
	swizzle, isSwizzle := swizzles[m.Swizzle]
	rank := len(m.Dims)
	if !isElement || !isSwizzle || rank > maxRank || len(m.Box) != rank || len(m.Strides) != rank-1 {
		return errInvalidValue
	}
	var a struct {
		room          [tma.MapBytes + alignment]byte
		dims, strides [maxRank]uint64
		box, steps    [maxRank]uint32
	}
	for d := range rank {
		a.dims[d], a.box[d], a.steps[d] = uint64(m.Dims[d]), uint32(m.Box[d]), 1
	}
	for d, stride := range m.Strides {
		a.strides[d] = uint64(stride)
	}
	aligned := a.room[-uintptr(unsafe.Pointer(&a.room))%alignment:] // the call keeps a on the heap, where it does not move
	err := cuTensorMapEncodeTiled.call(uintptr(unsafe.Pointer(&aligned[0])), element, uintptr(rank), uintptr(m.Base),
		uintptr(unsafe.Pointer(&a.dims)), uintptr(unsafe.Pointer(&a.strides)), uintptr(unsafe.Pointer(&a.box)), uintptr(unsafe.Pointer(&a.steps)),
		notInterleaved, swizzle, promote128, fillWithZeros)
	copy(out[:], aligned)
	return err
}
