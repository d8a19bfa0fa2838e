package gpu

import (
	"slices"

	"github.com/gocompile/gocompile/runtime/backend"
	"github.com/gocompile/gocompile/runtime/gpu/driver"
)

// unplaced is a [backend.Remote] whose bytes are nowhere yet: the element that they repeat, or nil if they are to be written.
type unplaced []byte

func (unplaced) Offload(*backend.Buffer) error { return nil }
func (unplaced) Free()                         {}

func (u unplaced) Download(to []byte, _ int) error {
	if u != nil {
		backend.Repeat(to, u)
	}
	return nil
}

// NewFilled implements [backend.Backend]. The bytes are written where they are first needed.
func (*Backend) NewFilled(size int, element []byte) (*backend.Buffer, error) {
	return backend.NewRemote(size, unplaced(slices.Clone(element))), nil
}

// resident is a [backend.Remote] in a device's block.
type resident struct {
	*Block
	device *Device
}

func (r resident) Download(to []byte, offset int) error {
	return r.device.Download(to, r.Address+driver.Address(offset))
}

func (r resident) Offload(b *backend.Buffer) error {
	_, err := r.device.place(b)
	return err
}

// place returns the address at which the device's kernels find a buffer's bytes, which it moves there.
func (d *Device) place(b *backend.Buffer) (driver.Address, error) {
	space := OnDevice
	if b.Offloaded() {
		space = Pinned
	}
	if from, ok := b.Remote().(resident); ok && from.device != d {
		if err := b.MoveToHost(); err != nil {
			return 0, err
		}
	} else if ok && from.Space == space {
		return from.Address, nil
	}
	block, err := d.Alloc(space, b.Size())
	if err != nil {
		return 0, err
	}
	switch from := b.Remote().(type) {
	case nil:
		err = d.Upload(block.Address, b.Bytes())
	case resident:
		err = d.Copy(block.Address, from.Address, b.Size())
	case unplaced:
		if from != nil {
			err = d.Fill(block.Address, b.Size(), from)
		} else if backend.Checking.Load() {
			err = d.Poison(space, block.Address, b.Size())
		}
	}
	if err != nil {
		block.Free()
		return 0, err
	}
	b.MovedTo(resident{block, d})
	return block.Address, nil
}
