// Package driver is what the runtime asks of a GPU. The CUDA driver and the simulator both provide it, so
// that the same launch code runs on either. Each method is one call of CUDA's driver API, and has that
// call's rules. It is the compiler's own.
package driver

import (
	"errors"

	"github.com/gocompile/gocompile/codegen/ptx/tma"
)

// Address is a place in the device's address space.
type Address = tma.Address

// ErrOutOfMemory is the cause of a failed allocation.
var ErrOutOfMemory = errors.New("out of memory")

// Properties describes a device.
type Properties struct {
	Name            string
	Major, Minor    int // the compute capability
	Multiprocessors int
	MemoryBytes     int
}

// Device is one GPU. It and all that it returns are safe for concurrent use.
type Device interface {
	Properties() Properties

	// Alloc returns unwritten device memory, aligned to 256 bytes.
	Alloc(bytes int) (Address, error)
	// Free waits for the device to be idle.
	Free(Address) error
	// AllocHost returns pinned host memory, aligned likewise, which kernels can reach at the address.
	AllocHost(bytes int) ([]byte, Address, error)
	// FreeHost waits for the device to be idle.
	FreeHost([]byte) error

	// Load returns an entry of a PTX module, allowed the given bytes of dynamic shared memory.
	Load(ptx, symbol string, sharedBytes int) (Function, error)
	// Encode returns a tensor map as the TMA unit reads it, from an address aligned to 64 bytes.
	Encode(tma.Map) ([tma.MapBytes]byte, error)

	NewStream() (Stream, error)
	NewEvent() (Event, error)
}

// Function is the handle of a loaded kernel.
type Function uintptr

// Launch is one grid of a kernel.
type Launch struct {
	Function    Function
	Grid, Block [3]int
	SharedBytes int
	Params      [][]byte // the bytes of each, which are copied before the launch returns
}

// Stream is a queue of work, which is done in order, some time after the call that adds it returns.
// An error of earlier work may come from any later call.
type Stream interface {
	Launch(Launch) error
	// Upload and Download take memory from AllocHost, which the host must leave alone until they are done.
	Upload(to Address, from []byte) error
	Download(to []byte, from Address) error
	Copy(to, from Address, bytes int) error
	Fill(to Address, value byte, bytes int) error

	// Record sets the event to the present end of the stream.
	Record(Event) error
	// Wait holds later work back until the event's last record has been reached.
	Wait(Event) error
	// Synchronize returns once all work so far is done.
	Synchronize() error

	// Capture returns, as a graph, the work that enqueue adds to the stream, and to streams that wait for it
	// and are waited for in turn. None of that work is done, and enqueue must not wait for the device.
	Capture(enqueue func() error) (Graph, error)
	Replay(Graph) error

	// Handle returns the CUstream, for libraries that take one.
	Handle() uintptr
}

// Event is a point in a stream.
type Event interface {
	// Done reports whether the last record has been reached.
	Done() (bool, error)
	Synchronize() error
	// SecondsSince returns the time from an earlier event to this one. Both must be done.
	SecondsSince(Event) (float64, error)
	Destroy() error
}

// Graph is captured work, with the parameters and addresses that it had then.
type Graph interface {
	Destroy() error
}
