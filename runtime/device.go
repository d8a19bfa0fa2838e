package runtime

import (
	"cmp"
	"fmt"
	"os"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/gocompile/gocompile/codegen/ptx"
	"github.com/gocompile/gocompile/runtime/backend"
	"github.com/gocompile/gocompile/runtime/cpu"
	"github.com/gocompile/gocompile/runtime/cuda"
	"github.com/gocompile/gocompile/runtime/gpu"
	"github.com/gocompile/gocompile/runtime/gpu/driver"
	"github.com/gocompile/gocompile/runtime/interp"
	"github.com/gocompile/gocompile/runtime/sim"
)

// Device is where plans run, with all else about the process that a plan depends on. It never changes.
type Device struct {
	backend.Backend     // that plans run on
	ID              int // the same for two devices whose plans can stand for each other
	// Err is why the device that GOCOMPILE_DEVICE names cannot be used. No plan may then be made.
	Err error

	name      string
	tf32      bool
	described backend.Backend // that plans are described for, which is another only after [DescribeFor]
}

// String returns the name, and says whether TF32 is allowed.
func (d *Device) String() string {
	if d.tf32 {
		return d.name + " with TF32"
	}
	return d.name
}

// GPU describes the GPU that plans run on, if they run on one.
func (d *Device) GPU() (driver.Properties, bool) {
	if b, ok := d.Backend.(*gpu.Backend); ok {
		return b.Properties(), true
	}
	return driver.Properties{}, false
}

// Offloads reports whether its memory is not the host's.
func (d *Device) Offloads() bool { return d.described != cpu.Backend{} }

// Backend returns "llvm" or "ptx", or "reference" if libLLVM cannot make the present device's code.
func Backend() string {
	name, err := CurrentDevice().described.Name()
	if err != nil {
		name, _ = interp.Backend{}.Name()
	}
	return name
}

var (
	current atomic.Pointer[Device]

	choice = struct {
		sync.Mutex
		tf32   bool
		opened map[string]*gpu.Backend
		ids    map[deviceKey]int
	}{opened: map[string]*gpu.Backend{}, ids: map[deviceKey]int{}}
)

type deviceKey struct {
	name string
	runs backend.Backend
}

// CurrentDevice returns the device that was last set, or else the one that GOCOMPILE_DEVICE names.
func CurrentDevice() *Device {
	if d := current.Load(); d != nil {
		return d
	}
	choice.Lock()
	defer choice.Unlock()
	if current.Load() == nil {
		if name := os.Getenv("GOCOMPILE_DEVICE"); name == "" {
			choose(Device{name: "cpu"})
		} else if err := open(name); err != nil {
			choose(Device{name: name, Err: fmt.Errorf("GOCOMPILE_DEVICE: %w", err)})
		}
	}
	return current.Load()
}

// SetDevice runs later plans on "cpu", "cuda", "cuda:N" or "sim". If it fails, nothing changes.
func SetDevice(name string) error {
	choice.Lock()
	defer choice.Unlock()
	return open(name)
}

// DescribeFor is SetDevice for a process that only describes plans: it needs no GPU, and assumes an
// H100, or an A100 if GOCOMPILE_SM is 80. Whatever does have to be computed is computed on the CPU.
func DescribeFor(name string) error {
	kind, _, err := parseDevice(name)
	if err != nil || kind == "cpu" {
		return SetDevice(name)
	}
	generation, err := generationFor(9, 0)
	if err != nil {
		return err
	}
	choice.Lock()
	defer choice.Unlock()
	choose(Device{name: name, described: &gpu.Backend{Target: [...]ptx.Target{ptx.Hopper: ptx.H100, ptx.Ampere: ptx.A100}[generation]}})
	return nil
}

// SetTF32 says whether a GPU's products of f32 may round their operands to 10 bits of fraction.
func SetTF32(allowed bool) {
	choice.Lock()
	defer choice.Unlock()
	if choice.tf32 = allowed; current.Load() != nil {
		choose(*current.Load())
	}
}

// CheckDeviceName returns an error unless the name has the form of a device's.
func CheckDeviceName(name string) error {
	_, _, err := parseDevice(name)
	return err
}

// parseDevice returns the ordinal cuda.Local for a GPU that has no number.
func parseDevice(name string) (kind string, ordinal int, err error) {
	kind, number, numbered := strings.Cut(name, ":")
	if !numbered && (kind == "cpu" || kind == "sim" || kind == "cuda") {
		return kind, cuda.Local, nil
	}
	if n, err := strconv.ParseUint(number, 10, 16); kind == "cuda" && err == nil {
		return kind, int(n), nil
	}
	return "", 0, fmt.Errorf("there is no device %q: it must be cpu, cuda, cuda:N or sim", name)
}

func open(name string) error {
	kind, ordinal, err := parseDevice(name)
	if err != nil {
		return err
	}
	connect := func() (driver.Device, error) { return sim.New(sim.Options{}), nil }
	switch kind {
	case "cpu":
		choose(Device{name: name})
		return nil
	case "cuda":
		if ordinal, err = cuda.Resolve(ordinal); err != nil {
			return err
		}
		name, connect = fmt.Sprint("cuda:", ordinal), func() (driver.Device, error) { return cuda.Open(ordinal) }
	}
	return attach(name, connect)
}

// attach chooses the GPU of some name, and connects to it if this is its first use with those kernels.
func attach(name string, connect func() (driver.Device, error)) error {
	key := name + " " + os.Getenv(generationVariable)
	if choice.opened[key] == nil {
		device, err := connect()
		if err != nil {
			return err
		}
		p := device.Properties()
		generation, err := generationFor(p.Major, p.Minor)
		if err != nil {
			return err
		}
		opened, err := gpu.Open(device)
		if err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
		choice.opened[key] = &gpu.Backend{Device: opened, Target: ptx.Target{Generation: generation, Multiprocessors: p.Multiprocessors}}
	}
	choose(Device{name: name, Backend: choice.opened[key]})
	return nil
}

// choose makes d the present device. It runs on the CPU unless it says otherwise.
func choose(d Device) {
	d.Backend = cmp.Or[backend.Backend](d.Backend, cpu.Backend{})
	d.described = cmp.Or(d.described, d.Backend)
	d.tf32 = choice.tf32 && d.Offloads()
	key := deviceKey{d.String(), d.Backend}
	if _, known := choice.ids[key]; !known {
		choice.ids[key] = len(choice.ids)
	}
	d.ID = choice.ids[key]
	current.Store(&d)
}
