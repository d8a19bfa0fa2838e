//go:build !cuda

package cuda

import (
	"cmp"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/gocompile/gocompile/runtime/gpu/driver"
)

var (
	cuDeviceGetCount         = declare("cuDeviceGetCount")
	cuDeviceGet              = declare("cuDeviceGet")
	cuDeviceGetName          = declare("cuDeviceGetName")
	cuDeviceGetAttribute     = declare("cuDeviceGetAttribute")
	cuDeviceTotalMem         = declare("cuDeviceTotalMem_v2")
	cuDevicePrimaryCtxRetain = declare("cuDevicePrimaryCtxRetain")
	cuCtxSetCurrent          = declare("cuCtxSetCurrent")
	cuCtxSynchronize         = declare("cuCtxSynchronize")
	cuMemAlloc               = declare("cuMemAlloc_v2")
	cuMemFree                = declare("cuMemFree_v2")
	cuStreamCreate           = declare("cuStreamCreate")
	cuStreamSynchronize      = declare("cuStreamSynchronize")
	cuMemcpyAsync            = declare("cuMemcpyAsync")
	cuMemsetD8Async          = declare("cuMemsetD8Async")
)

// The driver's handles.
type (
	cuDevice  int32
	cuContext uintptr
	cuStream  uintptr
)

func countDevices() (int, error) {
	var count int32
	err := cuDeviceGetCount.call(uintptr(unsafe.Pointer(&count)))
	return int(count), err
}

func findDevice(ordinal int) (d cuDevice, err error) {
	err = cuDeviceGet.call(uintptr(unsafe.Pointer(&d)), uintptr(ordinal))
	return d, err
}

func (d cuDevice) describe() (p driver.Properties, err error) {
	var name [256]byte
	err = cmp.Or(
		cuDeviceGetName.call(uintptr(unsafe.Pointer(&name)), uintptr(len(name)), uintptr(d)),
		cuDeviceTotalMem.call(uintptr(unsafe.Pointer(&p.MemoryBytes)), uintptr(d)))
	attribute := func(which uintptr) int {
		var value int32
		err = cmp.Or(err, cuDeviceGetAttribute.call(uintptr(unsafe.Pointer(&value)), which, uintptr(d)))
		return int(value)
	}
	const multiprocessors, major, minor = 16, 75, 76
	p.Name, p.Major, p.Minor, p.Multiprocessors = unix.ByteSliceToString(name[:]), attribute(major), attribute(minor), attribute(multiprocessors)
	return p, err
}

func (d cuDevice) primaryContext() (c cuContext, err error) {
	err = cuDevicePrimaryCtxRetain.call(uintptr(unsafe.Pointer(&c)), uintptr(d))
	return c, err
}

func (c cuContext) makeCurrent() error { return cuCtxSetCurrent.call(uintptr(c)) }

func synchronize() error { return cuCtxSynchronize.call() }

func allocate(bytes int) (at driver.Address, err error) {
	err = cuMemAlloc.call(uintptr(unsafe.Pointer(&at)), uintptr(bytes))
	return at, err
}

func free(at driver.Address) error { return cuMemFree.call(uintptr(at)) }

func newNonBlockingStream() (s cuStream, err error) {
	const nonBlocking = 1
	err = cuStreamCreate.call(uintptr(unsafe.Pointer(&s)), nonBlocking)
	return s, err
}

func (s cuStream) raw() uintptr { return uintptr(s) }

func (s cuStream) copy(to, from driver.Address, bytes int) error {
	return cuMemcpyAsync.call(uintptr(to), uintptr(from), uintptr(bytes), uintptr(s))
}

func (s cuStream) fill(to driver.Address, value byte, bytes int) error {
	return cuMemsetD8Async.call(uintptr(to), uintptr(value), uintptr(bytes), uintptr(s))
}

func (s cuStream) synchronize() error { return cuStreamSynchronize.call(uintptr(s)) }
