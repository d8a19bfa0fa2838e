package gpu

import (
	"errors"

	"github.com/gocompile/gocompile/runtime/gpu/driver"
)

// WithRoom makes a call for which the driver needs memory of its own, as it does for code and for graphs. The
// heap may have cached all that there is, so if the call runs out, it is made again once the heap has given that
// back. That waits for the device, and so counts as work on its stream.
func (d *Device) WithRoom(call func() error) error {
	if err := call(); !errors.Is(err, driver.ErrOutOfMemory) {
		return err
	}
	if err := d.heaps[OnDevice].trim(); err != nil {
		return err
	}
	return call()
}
