package cuda

import (
	"errors"
	"fmt"
	"runtime"
	"unsafe"

	"github.com/gocompile/gocompile/runtime/cuda/nccl"
	"github.com/gocompile/gocompile/runtime/gpu/driver"
	"github.com/gocompile/gocompile/runtime/ranks"
)

var (
	cuMemHostAlloc            = declare("cuMemHostAlloc")
	cuMemHostGetDevicePointer = declare("cuMemHostGetDevicePointer_v2")
	cuMemFreeHost             = declare("cuMemFreeHost")
)

// device is a GPU's primary context, which is the one that NCCL and other libraries share.
type device struct {
	context    cuContext
	properties driver.Properties
	communicator
}

// Resolve returns the GPU that an ordinal stands for, or why there is none.
func Resolve(ordinal int) (int, error) {
	if err := load(); err != nil {
		return 0, err
	}
	count, err := countDevices()
	if err != nil {
		return 0, failure("counting GPUs", err)
	}
	return choose(ordinal, count)
}

// Open connects to a GPU.
func Open(ordinal int) (driver.Device, error) {
	if err := load(); err != nil {
		return nil, err
	}
	gpu, err := findDevice(ordinal)
	if err != nil {
		return nil, failure(fmt.Sprint("finding GPU ", ordinal), err)
	}
	d := &device{}
	if d.properties, err = gpu.describe(); err != nil {
		return nil, failure(fmt.Sprint("describing GPU ", ordinal), err)
	}
	if err := checkArchitecture(d.properties); err != nil {
		return nil, err
	}
	if ranks.Current().Size > 1 { // sooner than the first collective, which comes after the model is loaded
		if _, err := nccl.Load(); err != nil {
			return nil, err
		}
	}
	if d.context, err = gpu.primaryContext(); err != nil {
		return nil, failure("making a context on "+d.properties.Name, err)
	}
	return d, nil
}

// do makes calls of the driver. The driver keeps the current context for each of the system's threads, and
// a goroutine may change threads at any time, so it is held to one and the context set there.
func (d *device) do(what string, calls func() error) error {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	err := d.context.makeCurrent()
	if err == nil {
		err = calls()
	}
	return failure(what, err)
}

func (d *device) Properties() driver.Properties { return d.properties }

func (d *device) Alloc(bytes int) (at driver.Address, err error) {
	err = d.do("allocating memory", func() (err error) {
		at, err = allocate(bytes)
		return err
	})
	return at, err
}

func (d *device) Free(at driver.Address) error {
	return d.do("freeing memory", func() error {
		if err := synchronize(); err != nil { // which freeing only may do
			return err
		}
		return free(at)
	})
}

func (d *device) AllocHost(bytes int) (pinned []byte, at driver.Address, err error) {
	err = d.do("pinning host memory", func() error {
		const mapped = 2
		var host *byte
		if err := cuMemHostAlloc.call(uintptr(unsafe.Pointer(&host)), uintptr(bytes), mapped); err != nil {
			return err
		}
		if err := cuMemHostGetDevicePointer.call(uintptr(unsafe.Pointer(&at)), uintptr(unsafe.Pointer(host)), 0); err != nil {
			return errors.Join(err, cuMemFreeHost.call(uintptr(unsafe.Pointer(host))))
		}
		pinned = unsafe.Slice(host, bytes)
		return nil
	})
	return pinned, at, err
}

func (d *device) FreeHost(pinned []byte) error {
	return d.do("freeing pinned memory", func() error {
		if err := synchronize(); err != nil {
			return err
		}
		return cuMemFreeHost.call(uintptr(unified(pinned)))
	})
}
