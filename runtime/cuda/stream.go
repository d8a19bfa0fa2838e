package cuda

import (
	"errors"
	"runtime"
	"unsafe"

	"github.com/gocompile/gocompile/runtime/gpu/driver"
)

var (
	cuStreamWaitEvent           = declare("cuStreamWaitEvent")
	cuStreamBeginCapture        = declare("cuStreamBeginCapture_v2")
	cuStreamEndCapture          = declare("cuStreamEndCapture")
	cuGraphInstantiateWithFlags = declare("cuGraphInstantiateWithFlags")
	cuGraphDestroy              = declare("cuGraphDestroy")
	cuGraphLaunch               = declare("cuGraphLaunch")
	cuGraphExecDestroy          = declare("cuGraphExecDestroy")
	cuEventCreate               = declare("cuEventCreate")
	cuEventRecord               = declare("cuEventRecord")
	cuEventQuery                = declare("cuEventQuery")
	cuEventSynchronize          = declare("cuEventSynchronize")
	cuEventElapsedTime          = declare("cuEventElapsedTime")
	cuEventDestroy              = declare("cuEventDestroy_v2")
)

type stream struct {
	*device
	handle cuStream
}

// NewStream returns a stream that does not wait for the default one, which could not be while it is captured.
func (d *device) NewStream() (driver.Stream, error) {
	s := &stream{device: d}
	return s, d.do("making a stream", func() (err error) {
		s.handle, err = newNonBlockingStream()
		return err
	})
}

func (s *stream) Handle() uintptr { return s.handle.raw() }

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
	return s.do("copying", func() error { return s.handle.copy(to, from, bytes) })
}

func (s *stream) Fill(to driver.Address, value byte, bytes int) error {
	return s.do("filling memory", func() error { return s.handle.fill(to, value, bytes) })
}

func (s *stream) Record(e driver.Event) error {
	return s.do("recording an event", func() error { return cuEventRecord.call(e.(*event).handle, s.Handle()) })
}

func (s *stream) Wait(e driver.Event) error {
	return s.do("ordering streams", func() error { return cuStreamWaitEvent.call(s.Handle(), e.(*event).handle, 0) })
}

func (s *stream) Synchronize() error { return s.do("waiting for the GPU", s.handle.synchronize) }

// Capture stays on one thread, since it restricts the calls of that thread alone and must end there.
func (s *stream) Capture(enqueue func() error) (captured driver.Graph, err error) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	const threadLocal = 1
	if err := s.do("beginning a capture", func() error { return cuStreamBeginCapture.call(s.Handle(), threadLocal) }); err != nil {
		return nil, err
	}
	g := &graph{device: s.device}
	defer func() { // even after a panic, which would otherwise leave the stream unusable
		ended := s.do("ending a capture", func() (err error) {
			g.handle, err = s.endCapture(captured != nil)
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

// endCapture returns what was captured, ready to launch, if it is wanted.
func (s *stream) endCapture(wanted bool) (exec uintptr, err error) {
	var template uintptr
	if err := cuStreamEndCapture.call(s.Handle(), uintptr(unsafe.Pointer(&template))); err != nil {
		return 0, err
	}
	if wanted {
		err = cuGraphInstantiateWithFlags.call(uintptr(unsafe.Pointer(&exec)), template, 0)
	}
	return exec, errors.Join(err, cuGraphDestroy.call(template))
}

func (s *stream) Replay(g driver.Graph) error {
	return s.do("launching a graph", func() error { return cuGraphLaunch.call(g.(*graph).handle, s.Handle()) })
}

type graph struct {
	*device
	handle uintptr
}

func (g *graph) Destroy() error {
	return g.do("destroying a graph", func() error { return cuGraphExecDestroy.call(g.handle) })
}

type event struct {
	*device
	handle uintptr
}

func (d *device) NewEvent() (driver.Event, error) {
	e := &event{device: d}
	return e, d.do("making an event", func() error { return cuEventCreate.call(uintptr(unsafe.Pointer(&e.handle)), 0) })
}

func (e *event) Done() (bool, error) {
	err := e.do("asking after an event", func() error { return cuEventQuery.call(e.handle) })
	if errors.Is(err, errNotReady) {
		return false, nil
	}
	return err == nil, err
}

func (e *event) Synchronize() error {
	return e.do("waiting for the GPU", func() error { return cuEventSynchronize.call(e.handle) })
}

func (e *event) SecondsSince(earlier driver.Event) (float64, error) {
	var milliseconds float32
	err := e.do("timing", func() error {
		return cuEventElapsedTime.call(uintptr(unsafe.Pointer(&milliseconds)), earlier.(*event).handle, e.handle)
	})
	return float64(milliseconds) / 1000, err
}

func (e *event) Destroy() error {
	return e.do("destroying an event", func() error { return cuEventDestroy.call(e.handle) })
}
