package runtime_test

import (
	"cmp"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/gocompile/gocompile/codegen/ptx/tma"
	"github.com/gocompile/gocompile/runtime"
	"github.com/gocompile/gocompile/runtime/gpu/driver"
	"github.com/gocompile/gocompile/runtime/sim"
)

// watched is a simulator that lists the calls that take a GPU's time, or the host's.
type watched struct {
	driver.Device
	mu    sync.Mutex
	calls []string

	refusal error // with which it loads no kernel
	own     int   // the bytes that must be free for it to load a kernel or to make a graph
}

var attached atomic.Int32

// watch runs the rest of a test on a new simulator.
func watch(t *testing.T, options sim.Options) *watched {
	t.Helper()
	w := &watched{Device: sim.New(options)}
	runtime.Checking.Store(true)
	if err := runtime.Attach(fmt.Sprint("watched ", attached.Add(1)), w); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { use(t, "cpu") })
	if runtime.Backend() != "ptx" {
		t.Skip("needs libLLVM, with its NVPTX back end")
	}
	return w
}

func use(t *testing.T, device string) {
	t.Helper()
	if err := runtime.SetDevice(device); err != nil {
		t.Fatal(err)
	}
}

func (w *watched) note(call string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.calls = append(w.calls, call)
}

// take returns the calls since it was last called, with each run of one kind as one.
func (w *watched) take() (calls []string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	calls, w.calls = slices.Compact(w.calls), nil
	return calls
}

func (w *watched) Alloc(bytes int) (driver.Address, error) {
	w.note("allocate")
	return w.Device.Alloc(bytes)
}

func (w *watched) AllocHost(bytes int) ([]byte, driver.Address, error) {
	w.note("pin")
	return w.Device.AllocHost(bytes)
}

func (w *watched) Free(at driver.Address) error {
	w.note("free")
	return w.Device.Free(at)
}

func (w *watched) findRoom() error {
	if w.own == 0 {
		return nil
	}
	at, err := w.Device.Alloc(w.own)
	if err != nil {
		return err
	}
	return w.Device.Free(at)
}

func (w *watched) Load(ptx, symbol string, sharedBytes int) (driver.Function, error) {
	if err := cmp.Or(w.refusal, w.findRoom()); err != nil {
		return 0, err
	}
	return w.Device.Load(ptx, symbol, sharedBytes)
}

func (w *watched) Encode(m tma.Map) ([tma.MapBytes]byte, error) {
	w.note("encode")
	return w.Device.Encode(m)
}

func (w *watched) NewStream() (driver.Stream, error) {
	s, err := w.Device.NewStream()
	return watchedStream{s, w}, err
}

func (w *watched) NewEvent() (driver.Event, error) {
	e, err := w.Device.NewEvent()
	return watchedEvent{e, w}, err
}

type watchedStream struct {
	driver.Stream
	w *watched
}

func (s watchedStream) Launch(l driver.Launch) error {
	s.w.note("launch")
	return s.Stream.Launch(l)
}

func (s watchedStream) Upload(to driver.Address, from []byte) error {
	s.w.note("upload")
	return s.Stream.Upload(to, from)
}

func (s watchedStream) Record(e driver.Event) error { return s.Stream.Record(e.(watchedEvent).Event) }

func (s watchedStream) Synchronize() error {
	s.w.note("wait")
	return s.Stream.Synchronize()
}

func (s watchedStream) Capture(enqueue func() error) (driver.Graph, error) {
	s.w.note("capture")
	if err := s.w.findRoom(); err != nil {
		return nil, err
	}
	g, err := s.Stream.Capture(enqueue)
	return watchedGraph{g, s.w}, err
}

func (s watchedStream) Replay(g driver.Graph) error {
	s.w.note("replay")
	return s.Stream.Replay(g.(watchedGraph).Graph)
}

type watchedEvent struct {
	driver.Event
	w *watched
}

func (e watchedEvent) Synchronize() error {
	e.w.note("wait")
	return e.Event.Synchronize()
}

func (e watchedEvent) SecondsSince(earlier driver.Event) (float64, error) {
	return e.Event.SecondsSince(earlier.(watchedEvent).Event)
}

type watchedGraph struct {
	driver.Graph
	w *watched
}

func (g watchedGraph) Destroy() error {
	g.w.note("destroy")
	return g.Graph.Destroy()
}
