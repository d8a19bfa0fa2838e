//go:build cuda

package cuda

import (
	"errors"
	"fmt"
	"runtime"
	"unsafe"

	"gorgonia.org/cu"

	"github.com/gocompile/gocompile/codegen/ptx/tma"
	"github.com/gocompile/gocompile/runtime/cuda/nccl"
	"github.com/gocompile/gocompile/runtime/gpu/driver"
	"github.com/gocompile/gocompile/runtime/ranks"
)

// Built reports whether this build has the CUDA driver.
const Built = true

// device is a GPU's primary context, which is the one that NCCL and other libraries share.
type device struct {
	context    cu.CUContext
	properties driver.Properties
	communicator
}

// Resolve returns the GPU that an ordinal stands for, or why there is none.
func Resolve(ordinal int) (int, error) {
	if err := checkDriver(cu.Version()); err != nil {
		return 0, err
	}
	count, err := cu.NumDevices()
	if err != nil {
		return 0, failure("counting GPUs", err)
	}
	return choose(ordinal, count)
}

// Open connects to a GPU.
func Open(ordinal int) (driver.Device, error) {
	gpu, err := cu.GetDevice(ordinal)
	if err != nil {
		return nil, failure(fmt.Sprint("finding GPU ", ordinal), err)
	}
	d := &device{}
	if d.properties, err = describe(gpu); err != nil {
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
	if d.context, err = gpu.RetainPrimaryCtx(); err != nil {
		return nil, failure("making a context on "+d.properties.Name, err)
	}
	return d, nil
}

func describe(gpu cu.Device) (p driver.Properties, err error) {
	var errs [5]error
	var memory int64
	p.Name, errs[0] = gpu.Name()
	p.Major, errs[1] = gpu.Attribute(cu.ComputeCapabilityMajor)
	p.Minor, errs[2] = gpu.Attribute(cu.ComputeCapabilityMinor)
	p.Multiprocessors, errs[3] = gpu.Attribute(cu.MultiprocessorCount)
	memory, errs[4] = gpu.TotalMem()
	p.MemoryBytes = int(memory)
	return p, errors.Join(errs[:]...)
}

// do makes calls of the driver. The driver keeps the current context for each of the system's threads, and
// a goroutine may change threads at any time, so it is held to one and the context set there.
func (d *device) do(what string, calls func() error) error {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	err := cu.SetCurrentContext(d.context)
	if err == nil {
		err = calls()
	}
	return failure(what, err)
}

// failure says what an error of the driver's came from.
func failure(what string, err error) error {
	switch {
	case err == nil:
		return nil
	case errors.Is(err, cu.OutOfMemory):
		return fmt.Errorf("CUDA: %s: %w", what, driver.ErrOutOfMemory)
	}
	return fmt.Errorf("CUDA: %s: %w%s", what, err, meaning(err))
}

func (d *device) Properties() driver.Properties { return d.properties }

func (d *device) Alloc(bytes int) (driver.Address, error) {
	var at cu.DevicePtr
	err := d.do("allocating memory", func() (err error) {
		at, err = cu.MemAlloc(int64(bytes))
		return err
	})
	return driver.Address(at), err
}

func (d *device) Free(at driver.Address) error {
	return d.do("freeing memory", func() error {
		if err := cu.Synchronize(); err != nil { // which freeing only may do
			return err
		}
		return cu.MemFree(cu.DevicePtr(at))
	})
}

func (d *device) AllocHost(bytes int) (pinned []byte, at driver.Address, err error) {
	err = d.do("pinning host memory", func() (err error) {
		pinned, at, err = allocMapped(bytes)
		return err
	})
	return pinned, at, err
}

func (d *device) FreeHost(pinned []byte) error {
	return d.do("freeing pinned memory", func() error {
		if err := cu.Synchronize(); err != nil {
			return err
		}
		return cu.MemFreeHost(unsafe.Pointer(unsafe.SliceData(pinned)))
	})
}

func (d *device) Load(ptx, symbol string, sharedBytes int) (f driver.Function, err error) {
	err = d.do("loading a kernel", func() (err error) {
		f, err = loadEntry(ptx, symbol, sharedBytes)
		return err
	})
	return f, err
}

func (d *device) Encode(m tma.Map) (encoded [tma.MapBytes]byte, err error) {
	err = d.do("encoding a tensor map", func() error { return encodeTiled(&encoded, m) })
	if err != nil {
		err = fmt.Errorf("%w, for %+v", err, m)
	}
	return encoded, err
}
