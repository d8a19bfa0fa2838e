package sim

import (
	"errors"
	"fmt"

	"github.com/gocompile/gocompile/runtime/gpu/driver"
)

// Stream is a queue of work, none of which is done until the host waits for it.
type Stream struct {
	device  *Device
	handle  uintptr
	end     *work
	capture *capture // that it is a part of, or nil
}

// NewStream returns a [*Stream].
func (d *Device) NewStream() (driver.Stream, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	s := &Stream{device: d, handle: firstHandle + uintptr(len(d.streams))}
	d.streams = append(d.streams, s)
	return s, nil
}

// firstHandle is clear of the small numbers that stand for CUDA's default streams.
const firstHandle = 0x100

// Handle returns a number that [Device.Stream] turns back into the stream.
func (s *Stream) Handle() uintptr { return s.handle }

// Stream returns the stream with a handle, or nil.
func (d *Device) Stream(handle uintptr) *Stream {
	d.mu.Lock()
	defer d.mu.Unlock()
	if i := handle - firstHandle; i < uintptr(len(d.streams)) {
		return d.streams[i]
	}
	return nil
}

// Call adds a host function, which a capture keeps like any other work. It may use [Device.Read] and
// [Device.Write], and must not wait for the device. Its error is the device's failure.
func (s *Stream) Call(do func() error) error {
	s.device.mu.Lock()
	defer s.device.mu.Unlock()
	s.add(do, nil)
	return nil
}

// add appends work, which also waits for other.
func (s *Stream) add(do func() error, other *work) {
	s.end = &work{after: []*work{s.end, other}, do: do}
	if s.capture != nil {
		s.capture.work = append(s.capture.work, s.end)
	}
}

// Launch checks a grid against the device's limits and the kernel's, and adds it.
func (s *Stream) Launch(l driver.Launch) error {
	d := s.device
	d.mu.Lock()
	functions := d.functions
	d.mu.Unlock()
	if l.Function == 0 || uint64(l.Function) > uint64(len(functions)) {
		return fmt.Errorf("sim: launch of function %d, which was not loaded", l.Function)
	}
	f := functions[l.Function-1]
	named := func(err error) error { return describe("kernel "+f.Name, err) }
	if l.SharedBytes < 0 || l.SharedBytes > f.sharedBytes {
		return named(fmt.Errorf("launched with %d bytes of dynamic shared memory, and allowed %d", l.SharedBytes, f.sharedBytes))
	}
	grid, err := f.Grid(l)
	if err != nil {
		return named(err)
	}
	return s.Call(func() error { return named(grid.Run(&d.memory)) })
}

// Upload adds a copy from pinned memory, which is read only when the copy is done.
func (s *Stream) Upload(to driver.Address, from []byte) error {
	return s.transfer("upload", to, from, func() error { return s.device.Write(to, from) })
}

// Download adds a copy to pinned memory, of bytes that must have been written by then.
func (s *Stream) Download(to []byte, from driver.Address) error {
	return s.transfer("download", from, to, func() error { return s.device.Read(to, from) })
}

func (s *Stream) transfer(name string, device driver.Address, host []byte, do func() error) error {
	if len(host) == 0 {
		return nil
	}
	s.device.mu.Lock()
	pinned, err := s.device.pinnedAddress(host)
	s.device.mu.Unlock()
	if err != nil {
		return describe(name, err)
	}
	return s.access(name, len(host), do, device, pinned)
}

// Copy adds a copy within the device. Unwritten bytes stay so.
func (s *Stream) Copy(to, from driver.Address, bytes int) error {
	if bytes > 0 && max(to, from)-min(to, from) < driver.Address(bytes) {
		return describe("copy", errors.New("the source and the destination overlap"))
	}
	return s.access("copy", bytes, func() error {
		view := s.device.memory.Host()
		return view.Copy(uint64(to), uint64(from), bytes)
	}, to, from)
}

// Fill adds the setting of bytes to one value.
func (s *Stream) Fill(to driver.Address, value byte, bytes int) error {
	return s.access("fill", bytes, func() error {
		view := s.device.memory.Host()
		return view.Fill(uint64(to), value, bytes)
	}, to)
}

// access adds work on ranges of memory. They must be allocated now, and whenever a graph repeats it.
func (s *Stream) access(name string, bytes int, do func() error, starts ...driver.Address) error {
	if bytes == 0 {
		return nil
	}
	check := func() error {
		view := s.device.memory.Host()
		for _, start := range starts {
			if err := view.Check(uint64(start), bytes); err != nil {
				return describe(name, err)
			}
		}
		return nil
	}
	if err := check(); err != nil {
		return err
	}
	return s.Call(func() error {
		if err := check(); err != nil {
			return err
		}
		return describe(name, do())
	})
}

// Synchronize does the stream's work, and of other streams' only what that waits for.
func (s *Stream) Synchronize() error {
	return s.device.waiting(func() error {
		if s.capture != nil {
			return s.capture.spoil("waiting for a stream")
		}
		return s.device.reach(s.end)
	})
}

func describe(what string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("sim: %s: %w", what, err)
}
