package sim

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"sync"
	"unsafe"

	"github.com/gocompile/gocompile/codegen/ptx/tma"
	"github.com/gocompile/gocompile/runtime/gpu/driver"
	"github.com/gocompile/gocompile/runtime/sim/machine"
	"github.com/gocompile/gocompile/runtime/sim/memory"
)

// Options describes the GPU. The zero value is a small Hopper.
type Options struct {
	Multiprocessors int // 3 if zero, so that persistent kernels loop
	MemoryBytes     int // 4 GiB if zero
	Major, Minor    int // the compute capability, 9.0 if zero; no other loads code for sm_90a
}

// Device is a simulated GPU.
type Device struct {
	properties driver.Properties
	memory     memory.Space

	working sync.Mutex // held while work is done; taken before mu

	mu        sync.Mutex // guards what follows, and all streams, events and graphs
	sizes     map[driver.Address]int
	used      int
	pinned    map[driver.Address][]byte
	functions []function
	streams   []*Stream
	failure   error // of the first work that failed
}

var _ driver.Device = (*Device)(nil)

type function struct {
	*machine.Kernel
	sharedBytes int
}

// New returns an idle device with nothing allocated.
func New(o Options) *Device {
	return &Device{
		properties: driver.Properties{
			Name:            "simulated Hopper",
			Major:           cmp.Or(o.Major, 9),
			Minor:           o.Minor,
			Multiprocessors: cmp.Or(o.Multiprocessors, 3),
			MemoryBytes:     cmp.Or(o.MemoryBytes, 4<<30),
		},
		sizes:  map[driver.Address]int{},
		pinned: map[driver.Address][]byte{},
	}
}

// Properties describes the device.
func (d *Device) Properties() driver.Properties { return d.properties }

// Allocated returns the bytes of device memory in use.
func (d *Device) Allocated() int {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.used
}

// Alloc returns unwritten device memory.
func (d *Device) Alloc(bytes int) (driver.Address, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if bytes <= 0 {
		return 0, fmt.Errorf("sim: an allocation of %d bytes", bytes)
	} else if free := d.properties.MemoryBytes - d.used; bytes > min(free, memory.MaxBytes) {
		return 0, fmt.Errorf("sim: allocating %d bytes with %d free: %w", bytes, free, driver.ErrOutOfMemory)
	}
	address := driver.Address(d.memory.Alloc(bytes))
	d.sizes[address] = bytes
	d.used += bytes
	return address, nil
}

// Free does all work so far, and then ends an allocation.
func (d *Device) Free(address driver.Address) error {
	return d.whenIdle(func() error {
		bytes, ok := d.sizes[address]
		if !ok {
			return fmt.Errorf("sim: freeing %#x, which is not the start of an allocation", address)
		}
		delete(d.sizes, address)
		d.used -= bytes
		d.memory.Free(uint64(address))
		return nil
	})
}

// AllocHost returns pinned memory, which holds rubbish.
func (d *Device) AllocHost(bytes int) ([]byte, driver.Address, error) {
	if bytes <= 0 {
		return nil, 0, fmt.Errorf("sim: a pinned allocation of %d bytes", bytes)
	} else if bytes > memory.MaxBytes {
		return nil, 0, fmt.Errorf("sim: pinning %d bytes: %w", bytes, driver.ErrOutOfMemory)
	}
	data := slices.Repeat([]byte{0xff}, bytes+memory.Alignment) // a NaN in every float type
	data = data[-start(data)%memory.Alignment:][:bytes:bytes]
	d.mu.Lock()
	defer d.mu.Unlock()
	address := driver.Address(d.memory.Map(data))
	d.pinned[address] = data
	return data, address, nil
}

// FreeHost does all work so far, and then ends a pinned allocation.
func (d *Device) FreeHost(data []byte) error {
	return d.whenIdle(func() error {
		address, err := d.pinnedAddress(data)
		if err != nil || d.pinned[address] == nil {
			return errors.New("sim: freeing host memory that is not the start of a pinned allocation")
		}
		delete(d.pinned, address)
		d.memory.Free(uint64(address))
		return nil
	})
}

func (d *Device) pinnedAddress(data []byte) (driver.Address, error) {
	for address, whole := range d.pinned {
		if at := start(data) - start(whole); at < uintptr(len(whole)) && int(at)+len(data) <= len(whole) {
			return address + driver.Address(at), nil
		}
	}
	return 0, errors.New("the host memory is not pinned")
}

func start(data []byte) uintptr { return uintptr(unsafe.Pointer(unsafe.SliceData(data))) }

// Read copies device bytes, which must have been written, at once. It is for a function given to [Stream.Call].
func (d *Device) Read(to []byte, from driver.Address) error {
	view := d.memory.Host()
	return view.Load(to, uint64(from))
}

// Write sets device bytes at once. It is for a function given to [Stream.Call].
func (d *Device) Write(to driver.Address, from []byte) error {
	view := d.memory.Host()
	return view.Store(from, uint64(to))
}

// Forget makes device bytes unwritten at once. An allocator that hands memory out again can call it
// through [Stream.Call], so that a read of the last owner's values fails.
func (d *Device) Forget(at driver.Address, bytes int) error {
	view := d.memory.Host()
	return view.Forget(uint64(at), bytes)
}

// Load decodes an entry of a PTX module.
func (d *Device) Load(ptx, symbol string, sharedBytes int) (driver.Function, error) {
	k, err := machine.Load(ptx, symbol, &d.memory)
	if err == nil {
		err = cmp.Or(d.checkTarget(k.Target), k.CheckShared(sharedBytes))
	}
	if err != nil {
		return 0, fmt.Errorf("sim: kernel %s: %w", symbol, err)
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	d.functions = append(d.functions, function{k, sharedBytes})
	return driver.Function(len(d.functions)), nil
}

func (d *Device) checkTarget(target string) error {
	if p := d.properties; p.Major < 8 || target != "sm_80" && (p.Major != 9 || p.Minor != 0) {
		return fmt.Errorf("code for %s does not run on compute capability %d.%d", target, p.Major, p.Minor)
	}
	return nil
}

// Encode checks a tensor map against the rules of cuTensorMapEncodeTiled. The bytes are the simulator's own.
func (d *Device) Encode(m tma.Map) ([tma.MapBytes]byte, error) {
	encoded, err := machine.EncodeTensorMap(m)
	if err != nil {
		err = fmt.Errorf("sim: tensor map %+v: %w", m, err)
	}
	return encoded, err
}
