package gpu

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/gocompile/gocompile/graph/kernel"
	"github.com/gocompile/gocompile/runtime/gpu/driver"
	"github.com/gocompile/gocompile/runtime/ranks"
	"github.com/gocompile/gocompile/runtime/sim"
)

// A transport carries collectives between the memories of the ranks' devices. A driver that has the
// methods is its own.
type transport interface {
	// Exchange adds a collective to a stream, which may be one that is being captured. The addresses are
	// by part, and may be those of pinned memory.
	Exchange(s driver.Stream, e *kernel.Exchange, in, out []driver.Address) error
	// Abort gives up on all collectives, those in flight included. Err then returns the first cause, and
	// nothing that the device has computed can be trusted.
	Abort(cause error)
	Err() error
}

func transportOf(device driver.Device) transport {
	if own, ok := device.(transport); ok {
		return own
	}
	simulator, _ := device.(*sim.Device)
	live, abort := context.WithCancelCause(context.Background())
	return &overMPI{simulator, live, abort}
}

// overMPI is the simulator's transport.
type overMPI struct {
	simulator *sim.Device
	live      context.Context
	abort     context.CancelCauseFunc
}

func (t *overMPI) Exchange(s driver.Stream, e *kernel.Exchange, in, out []driver.Address) error {
	if t.simulator == nil {
		return errors.New("this device cannot reach the other ranks")
	}
	gives, gets := e.Shares(ranks.Current().Size)
	return s.(*sim.Stream).Call(func() (err error) {
		sent, received := make([][]byte, len(in)), make([][]byte, len(in))
		for i, part := range e.Parts {
			if part.Len > 0 {
				sent[i], received[i] = make([]byte, gives*part.Bytes()), make([]byte, gets*part.Bytes())
				err = cmp.Or(err, t.simulator.Peek(sent[i], in[i]))
			}
		}
		if err == nil {
			err = ranks.Carry(e, sent, received)
		}
		for i, part := range received {
			if err == nil && part != nil {
				err = t.simulator.Write(out[i], part)
			}
		}
		return err
	})
}

func (t *overMPI) Abort(cause error) { t.abort(cause) }
func (t *overMPI) Err() error        { return context.Cause(t.live) }

// start begins a collective.
func (d *Device) start(e *kernel.Exchange, in, out []driver.Address) error {
	return d.fork(&d.comm, func() error { return d.exchange(e, in, out) })
}

func (d *Device) exchange(e *kernel.Exchange, in, out []driver.Address) (err error) {
	if e.Among.Len(ranks.Current().Size) > 1 {
		return d.transport.Exchange(d.comm.stream, e, in, out)
	}
	for i, part := range e.Parts {
		if err == nil && part.Len > 0 {
			err = d.comm.stream.Copy(out[i], in[i], part.Bytes())
		}
	}
	return err
}

// watchStream aborts the collectives unless stop is called within the ranks' timeout. Any call that waits for the
// device may be waiting for a collective, which itself has no timeout.
func (d *Device) watchStream() (stop func() bool) {
	limit := ranks.Timeout()
	if d.comm.stream == nil || limit == 0 || ranks.Current().Size == 1 {
		return func() bool { return true }
	}
	return time.AfterFunc(limit, func() { d.transport.Abort(ranks.TimedOut("a collective on its GPU")) }).Stop
}

// flush must come before the host waits for another rank, which may itself be waiting for a collective
// in the stream. A GPU gets on with that unasked, and the simulator does not.
func (d *Device) flush(s driver.Stream) error {
	if _, lazy := d.driver.(*sim.Device); lazy && s != nil && ranks.Current().Size > 1 {
		return s.Synchronize()
	}
	return nil
}
