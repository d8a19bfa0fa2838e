//go:build cuda

package cuda

import (
	"errors"
	"runtime"
	"unsafe"

	"gorgonia.org/cu"

	"github.com/gocompile/gocompile/runtime/gpu/driver"
)

type stream struct {
	*device
	handle cu.Stream
}

// NewStream returns a stream that does not wait for the default one, which could not be while it is captured.
func (d *device) NewStream() (driver.Stream, error) {
	s := &stream{device: d}
	return s, d.do("making a stream", func() (err error) {
		s.handle, err = cu.MakeStream(cu.NonBlocking)
		return err
	})
}

func (s *stream) Handle() uintptr { return uintptr(unsafe.Pointer(s.handle.C())) }

func (s *stream) Launch(l driver.Launch) error {
	return s.do("launching", func() error { return launch(l, s.handle) })
}

// All copies are the one that finds out from unified addresses where each end lies, since what the runtime
// takes for a device's address may be pinned host memory.

func (s *stream) Upload(to driver.Address, from []byte) error {
	return s.Copy(to, unified(from), len(from))
}

func (s *stream) Download(to []byte, from driver.Address) error {
	return s.Copy(unified(to), from, len(to))
}

func unified(pinned []byte) driver.Address {
	return driver.Address(uintptr(unsafe.Pointer(unsafe.SliceData(pinned))))
}

func (s *stream) Copy(to, from driver.Address, bytes int) error {
	return s.do("copying", func() error { return cu.MemcpyAsync(cu.DevicePtr(to), cu.DevicePtr(from), int64(bytes), s.handle) })
}

func (s *stream) Fill(to driver.Address, value byte, bytes int) error {
	return s.do("filling memory", func() error { return cu.MemsetD8Async(cu.DevicePtr(to), value, int64(bytes), s.handle) })
}

func (s *stream) Record(e driver.Event) error {
	return s.do("recording an event", func() error { return e.(*event).handle.Record(s.handle) })
}

func (s *stream) Wait(e driver.Event) error {
	return s.do("ordering streams", func() error { return s.handle.Wait(e.(*event).handle, 0) })
}

func (s *stream) Synchronize() error { return s.do("waiting for the GPU", s.handle.Synchronize) }

// Capture stays on one thread, since it restricts the calls of that thread alone and must end there.
func (s *stream) Capture(enqueue func() error) (captured driver.Graph, err error) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	if err := s.do("beginning a capture", func() error { return beginCapture(s.handle) }); err != nil {
		return nil, err
	}
	g := &graph{device: s.device}
	defer func() { // even after a panic, which would otherwise leave the stream unusable
		ended := s.do("ending a capture", func() (err error) {
			g.handle, err = endCapture(s.handle, captured != nil)
			return err
		})
		if err == nil && ended != nil {
			captured, err = nil, ended
		}
	}()
	if err := enqueue(); err != nil {
		return nil, err
	}
	return g, nil
}

func (s *stream) Replay(g driver.Graph) error {
	return s.do("launching a graph", func() error { return g.(*graph).handle.launch(s.handle) })
}

type graph struct {
	*device
	handle graphExec
}

func (g *graph) Destroy() error { return g.do("destroying a graph", g.handle.destroy) }

type event struct {
	*device
	handle cu.Event
}

func (d *device) NewEvent() (driver.Event, error) {
	e := &event{device: d}
	return e, d.do("making an event", func() (err error) {
		e.handle, err = cu.MakeEvent(cu.DefaultEvent)
		return err
	})
}

func (e *event) Done() (bool, error) {
	pending := false
	err := e.do("asking after an event", func() error {
		err := e.handle.Query()
		if pending = errors.Is(err, cu.NotReady); pending {
			return nil
		}
		return err
	})
	return err == nil && !pending, err
}

func (e *event) Synchronize() error { return e.do("waiting for the GPU", e.handle.Synchronize) }

func (e *event) SecondsSince(earlier driver.Event) (float64, error) {
	var milliseconds float64
	err := e.do("timing", func() (err error) {
		milliseconds, err = earlier.(*event).handle.Elapsed(e.handle)
		return err
	})
	return milliseconds / 1000, err
}

func (e *event) Destroy() error {
	return e.do("destroying an event", func() error { return cu.DestroyEvent(&e.handle) })
}
