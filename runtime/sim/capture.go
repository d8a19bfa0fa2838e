package sim

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/gocompile/gocompile/runtime/gpu/driver"
)

// capture is a graph under construction.
type capture struct {
	origin  *Stream
	resume  map[*Stream]*work // the ends that its streams had before they joined
	work    []*work
	spoiled error
	ended   bool
}

func (c *capture) join(s *Stream) { c.resume[s], s.end, s.capture = s.end, nil, c }

// spoil fails a call that a capture forbids, and the capture with it.
func (c *capture) spoil(call string) error {
	err := fmt.Errorf("sim: %s is not allowed during a capture", call)
	c.spoiled = cmp.Or(c.spoiled, err)
	return err
}

// Capture returns the work that enqueue adds, as a graph.
func (s *Stream) Capture(enqueue func() error) (g driver.Graph, err error) {
	if err := s.BeginCapture(); err != nil {
		return nil, err
	}
	defer func() {
		if captured, ending := s.EndCapture(); err == nil {
			g, err = captured, ending
		}
	}()
	return nil, enqueue()
}

// BeginCapture is the first half of [Stream.Capture].
func (s *Stream) BeginCapture() error {
	s.device.mu.Lock()
	defer s.device.mu.Unlock()
	if s.capture != nil {
		return errors.New("sim: the stream is already being captured")
	}
	(&capture{origin: s, resume: map[*Stream]*work{}}).join(s)
	return nil
}

// EndCapture is the second half of [Stream.Capture].
func (s *Stream) EndCapture() (driver.Graph, error) {
	s.device.mu.Lock()
	defer s.device.mu.Unlock()
	c, ends := s.capture, []*work{s.end}
	if c == nil || c.origin != s {
		return nil, errors.New("sim: no capture began on this stream")
	}
	for member, end := range c.resume {
		member.end, member.capture = end, nil
	}
	if c.ended = true; c.spoiled != nil {
		return nil, c.spoiled
	}
	g := &graph{device: s.device, orders: [2][]*work{active(backlog(ends, false)), active(backlog(ends, true))}}
	if len(g.orders[0]) < len(active(c.work)) {
		return nil, errors.New("sim: the capture ended with work on another stream that was not waited for")
	}
	return g, nil
}

// active drops records and waits.
func active(list []*work) []*work {
	return slices.DeleteFunc(list, func(w *work) bool { return w.do == nil })
}

type graph struct {
	device    *Device
	orders    [2][]*work // replays take turns with them, so that a missing edge between branches shows
	replays   int
	destroyed bool
}

var errNoGraph = errors.New("sim: the graph was destroyed, or is not this device's")

// Replay adds the work of a graph.
func (s *Stream) Replay(captured driver.Graph) error {
	s.device.mu.Lock()
	defer s.device.mu.Unlock()
	g, ok := captured.(*graph)
	if !ok || g.device != s.device || g.destroyed {
		return errNoGraph
	} else if s.capture != nil {
		return s.capture.spoil("replaying a graph")
	}
	for _, w := range g.orders[g.replays%2] {
		s.add(w.do, nil)
	}
	g.replays++
	return nil
}

func (g *graph) Destroy() error {
	g.device.mu.Lock()
	defer g.device.mu.Unlock()
	if g.destroyed {
		return errNoGraph
	}
	g.destroyed = true
	return nil
}
