// Package gpu is the back end for a [driver.Device]: it owns the device's memory, its stream, and each
// program's tables and captured graph. It is the compiler's own, and not part of the users' API.
//
// All work goes to one stream, or branches off it and joins it again within a run. So memory can be reused
// the moment that the host lets go of it, and one scratch arena and one copy of a program's tables serve
// every run, however far the host is ahead.
package gpu

import (
	"cmp"
	"slices"

	"github.com/gocompile/gocompile/codegen/ptx"
	"github.com/gocompile/gocompile/runtime/gpu/driver"
	"github.com/gocompile/gocompile/runtime/sim"
)

// Device is a GPU in use. Calls that add work to its stream must not overlap in time.
type Device struct {
	driver  driver.Device
	stream  driver.Stream
	staging *ring
	heaps   [spaces]*heap
	arenas  [spaces]*Block

	transport transport
	comm, bus sideStream
	captures  uint64 // of runs with collectives, which all ranks count alike
}

// Space is a kind of memory that kernels can reach.
type Space uint8

// The spaces.
const (
	OnDevice Space = iota
	Pinned         // the host's, over the bus
	spaces
)

// Open takes a device into use.
func Open(device driver.Device) (*Device, error) {
	stream, err := device.NewStream()
	if err != nil {
		return nil, err
	}
	staging, err := newRing(device, stream)
	if err != nil {
		return nil, err
	}
	return &Device{
		driver: device, stream: stream, staging: staging, transport: transportOf(device),
		heaps: [spaces]*heap{newHeap(device, OnDevice), newHeap(device, Pinned)},
	}, nil
}

// Properties describes the device.
func (d *Device) Properties() driver.Properties { return d.driver.Properties() }

// Load returns the function for a code, given its PTX. It may be called at any time.
func (d *Device) Load(code ptx.Code, text string) (driver.Function, error) {
	return d.driver.Load(text, code.Symbol, code.SharedBytes)
}

// Alloc returns a block whose contents are arbitrary.
func (d *Device) Alloc(space Space, bytes int) (*Block, error) { return d.heaps[space].alloc(bytes) }

// PeakBytes returns the most device memory that has been in blocks at once.
func (d *Device) PeakBytes() int { return int(d.heaps[OnDevice].peak.Load()) }

// Upload copies bytes to the device. The caller may change them as soon as it returns.
func (d *Device) Upload(to driver.Address, from []byte) error {
	defer d.watchStream()()
	return d.staging.upload(to, from)
}

// Download waits for all work so far, and copies bytes from the device.
func (d *Device) Download(to []byte, from driver.Address) error {
	defer d.watchStream()()
	return d.waited(d.staging.download(to, from))
}

// waited is the outcome of a wait for the device, which may have ended only because a collective was aborted.
func (d *Device) waited(err error) error { return cmp.Or(d.transport.Err(), err) }

// Copy copies between two ranges that do not overlap.
func (d *Device) Copy(to, from driver.Address, bytes int) error {
	if bytes == 0 {
		return nil
	}
	return d.stream.Copy(to, from, bytes)
}

// Synchronize waits for all work so far.
func (d *Device) Synchronize() error {
	defer d.watchStream()()
	return d.waited(d.stream.Synchronize())
}

// seedBytes is how much of a pattern the host sends. The device doubles it from there.
const seedBytes = 16 << 10

// Fill repeats an element over a range.
func (d *Device) Fill(to driver.Address, bytes int, element []byte) error {
	if bytes == 0 {
		return nil
	}
	if !slices.ContainsFunc(element, func(b byte) bool { return b != element[0] }) {
		return d.stream.Fill(to, element[0], bytes)
	}
	done := min(bytes, seedBytes)
	err := d.Upload(to, slices.Repeat(element, done/len(element)))
	for ; err == nil && done < bytes; done *= 2 {
		err = d.Copy(to+driver.Address(done), to, min(done, bytes-done))
	}
	return err
}

// Poison makes a range stand out to a kernel that reads it before writing it: as unwritten memory in the
// simulator, and otherwise as NaN.
func (d *Device) Poison(space Space, at driver.Address, bytes int) error {
	if simulator, ok := d.driver.(*sim.Device); ok && space == OnDevice && bytes > 0 {
		return d.stream.(*sim.Stream).Call(func() error { return simulator.Forget(at, bytes) })
	}
	return d.Fill(at, bytes, []byte{0xff})
}

// arena returns the scratch memory of a space, which grows to the most that a run has needed.
func (d *Device) arena(space Space, bytes int) (driver.Address, error) {
	if bytes == 0 {
		return 0, nil
	}
	if old := d.arenas[space]; old != nil && old.Bytes < bytes {
		old.Free()
		d.arenas[space] = nil
	}
	if d.arenas[space] == nil {
		block, err := d.Alloc(space, bytes)
		if err != nil {
			return 0, err
		}
		d.arenas[space] = block
	}
	return d.arenas[space].Address, nil
}
