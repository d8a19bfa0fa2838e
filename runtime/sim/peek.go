package sim

import "github.com/gocompile/gocompile/runtime/gpu/driver"

// CheckRange returns an error unless the bytes lie within one allocation.
func (d *Device) CheckRange(at driver.Address, bytes int) error {
	view := d.memory.Host()
	return view.Check(uint64(at), bytes)
}

// Peek is [Device.Read] for a collective, which goes on after a failed check has stopped the kernels
// that write its input. If any byte is unwritten, all read as NaN.
func (d *Device) Peek(to []byte, from driver.Address) error {
	if err := d.CheckRange(from, len(to)); err != nil {
		return err
	}
	if d.Read(to, from) != nil {
		for i := range to {
			to[i] = 0xff
		}
	}
	return nil
}
