package sim

import (
	"errors"

	"github.com/gocompile/gocompile/runtime/gpu/driver"
)

type event struct {
	device    *Device
	record    *work    // the last, or nil
	capture   *capture // in which that was made, or nil
	polled    bool
	destroyed bool
}

// NewEvent returns an event that has not been recorded.
func (d *Device) NewEvent() (driver.Event, error) { return &event{device: d}, nil }

var errNoEvent = errors.New("sim: the event was destroyed, or is not this device's")

func (d *Device) event(e driver.Event) (*event, error) {
	if own, ok := e.(*event); ok && own.device == d && !own.destroyed {
		return own, nil
	}
	return nil, errNoEvent
}

// Record sets the event to the present end of the stream.
func (s *Stream) Record(to driver.Event) error {
	s.device.mu.Lock()
	defer s.device.mu.Unlock()
	e, err := s.device.event(to)
	if err == nil {
		s.add(nil, nil)
		e.record, e.capture, e.polled = s.end, s.capture, false
	}
	return err
}

// Wait holds later work back until the event's last record. If that is being captured, the stream joins the capture.
func (s *Stream) Wait(on driver.Event) error {
	s.device.mu.Lock()
	defer s.device.mu.Unlock()
	e, err := s.device.event(on)
	switch {
	case err != nil || e.record == nil:
		return err
	case s.capture != nil && e.capture != s.capture:
		return s.capture.spoil("waiting for an event that was recorded outside")
	case e.capture != nil && e.capture.ended:
		return errCapturedEvent
	case e.capture != nil && s.capture == nil:
		e.capture.join(s)
	}
	s.add(nil, e.record)
	return nil
}

var errCapturedEvent = errors.New("sim: the event was last recorded in a capture, and means nothing outside it")

// observable returns an error unless the host may ask about the event.
func (e *event) observable() error {
	switch {
	case e.destroyed:
		return errNoEvent
	case e.capture != nil && e.capture.ended:
		return errCapturedEvent
	case e.capture != nil:
		return e.capture.spoil("asking about an event")
	}
	return e.device.failure
}

func (e *event) reached() bool { return e.record == nil || !e.record.done.IsZero() }

// Done says no the first time that it finds work undone, and does the work the second. So the caller
// meets both answers, and a loop that polls ends.
func (e *event) Done() (bool, error) {
	e.device.mu.Lock()
	err, reached, polled := e.observable(), e.reached(), e.polled
	e.polled = true
	e.device.mu.Unlock()
	if err == nil && !reached && polled {
		err, reached = e.Synchronize(), true
	}
	return reached && err == nil, err
}

func (e *event) Synchronize() error {
	return e.device.waiting(func() error {
		if err := e.observable(); err != nil {
			return err
		}
		return e.device.reach(e.record)
	})
}

// SecondsSince returns the host's time between the two, which says nothing of a GPU's.
func (e *event) SecondsSince(earlier driver.Event) (float64, error) {
	e.device.mu.Lock()
	defer e.device.mu.Unlock()
	since, err := e.device.event(earlier)
	if err != nil {
		return 0, err
	}
	for _, each := range []*event{since, e} {
		if err := each.observable(); err != nil {
			return 0, err
		} else if each.record == nil || !each.reached() {
			return 0, errors.New("sim: timing an event that has not been recorded and reached")
		}
	}
	return e.record.done.Sub(since.record.done).Seconds(), nil
}

func (e *event) Destroy() error {
	e.device.mu.Lock()
	defer e.device.mu.Unlock()
	if e.destroyed {
		return errNoEvent
	}
	e.destroyed = true
	return nil
}
