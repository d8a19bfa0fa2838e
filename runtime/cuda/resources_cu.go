//go:build cuda

package cuda

import (
	"cmp"
	"errors"
	"unsafe"

	"gorgonia.org/cu"

	"github.com/gocompile/gocompile/runtime/gpu/driver"
)

// The driver's handles.
type (
	cuDevice  struct{ cu.Device }
	cuContext struct{ cu.CUContext }
	cuStream  struct{ cu.Stream }
)

// resultOf makes a result of one of cu's errors, whose type it does not export.
func resultOf(err error) error {
	if code := cu.Success; errors.As(err, &code) {
		return result(code)
	}
	return err
}

func countDevices() (int, error) {
	count, err := cu.NumDevices()
	return count, resultOf(err)
}

func findDevice(ordinal int) (cuDevice, error) {
	d, err := cu.GetDevice(ordinal)
	return cuDevice{d}, resultOf(err)
}

func (d cuDevice) describe() (p driver.Properties, err error) {
	var errs [5]error
	var memory int64
	p.Name, errs[0] = d.Name()
	p.Major, errs[1] = d.Attribute(cu.ComputeCapabilityMajor)
	p.Minor, errs[2] = d.Attribute(cu.ComputeCapabilityMinor)
	p.Multiprocessors, errs[3] = d.Attribute(cu.MultiprocessorCount)
	memory, errs[4] = d.TotalMem()
	p.MemoryBytes = int(memory)
	return p, resultOf(cmp.Or(errs[:]...))
}

func (d cuDevice) primaryContext() (cuContext, error) {
	c, err := d.RetainPrimaryCtx()
	return cuContext{c}, resultOf(err)
}

func (c cuContext) makeCurrent() error { return resultOf(cu.SetCurrentContext(c.CUContext)) }

func synchronize() error { return resultOf(cu.Synchronize()) }

func allocate(bytes int) (driver.Address, error) {
	at, err := cu.MemAlloc(int64(bytes))
	return driver.Address(at), resultOf(err)
}

func free(at driver.Address) error { return resultOf(cu.MemFree(cu.DevicePtr(at))) }

func newNonBlockingStream() (cuStream, error) {
	s, err := cu.MakeStream(cu.NonBlocking)
	return cuStream{s}, resultOf(err)
}

func (s cuStream) raw() uintptr { return uintptr(unsafe.Pointer(s.C())) }

func (s cuStream) copy(to, from driver.Address, bytes int) error {
	return resultOf(cu.MemcpyAsync(cu.DevicePtr(to), cu.DevicePtr(from), int64(bytes), s.Stream))
}

func (s cuStream) fill(to driver.Address, value byte, bytes int) error {
	return resultOf(cu.MemsetD8Async(cu.DevicePtr(to), value, int64(bytes), s.Stream))
}

func (s cuStream) synchronize() error { return resultOf(s.Synchronize()) }
