package gpu

import (
	"cmp"

	"github.com/gocompile/gocompile/codegen/ptx"
	"github.com/gocompile/gocompile/graph/kernel"
	"github.com/gocompile/gocompile/internal/driver"
	"github.com/gocompile/gocompile/internal/ranks"
)

// A Transport carries collectives between the memories of the ranks' devices.
type Transport interface {
	// Start begins a collective after the work that is in the device's stream, and does not hold later work
	// back. Once wait has returned, further work in the stream comes after the collective. The ranges are by
	// part, and may be pinned host memory. Waits come in the order of their starts.
	Start(e *kernel.Exchange, in, out []Range) (wait func() error, err error)
}

// SetTransport replaces the usual way, which is through host memory and MPI.
func (d *Device) SetTransport(t Transport) { d.transport = t }

// staged is the transport that works anywhere. The host waits for the device at each start.
type staged struct{ *Device }

func (d staged) Start(e *kernel.Exchange, in, out []Range) (wait func() error, err error) {
	if ranks.Current().Size == 1 {
		for i := range in {
			err = cmp.Or(err, d.Copy(out[i].Address, in[i].Address, in[i].Bytes))
		}
		return ranks.Agree(e).Wait, err
	}
	sent, received := make([][]byte, len(in)), make([][]byte, len(in))
	for i := range in {
		sent[i], received[i] = make([]byte, in[i].Bytes), make([]byte, out[i].Bytes)
		if err := d.Download(sent[i], in[i].Address); err != nil {
			return nil, err
		}
	}
	pending := ranks.Start(e, sent, received)
	return func() error {
		err := pending.Wait()
		for i := 0; err == nil && i < len(out); i++ {
			err = d.Upload(out[i].Address, received[i])
		}
		return err
	}, nil
}

// meeting is the start of a collective, or with none the wait for the oldest.
type meeting struct {
	before  int // the grid that it precedes
	started *kernel.Exchange
	in, out []extent
}

// extent is a buffer, as bytes of a region.
type extent struct{ region, offset, bytes int }

// Exchanges returns the schedule's collectives.
func (s *Schedule) Exchanges() (exchanges []*kernel.Exchange) {
	for _, m := range s.meetings {
		if m.started != nil {
			exchanges = append(exchanges, m.started)
		}
	}
	return exchanges
}

func (s *Schedule) meet(launch kernel.Launch) {
	m := meeting{before: len(s.Grids)}
	if c := launch.Start; c != nil {
		m.started, m.in, m.out = &c.Exchange, s.extents(c.In), s.extents(c.Out)
	}
	s.meetings = append(s.meetings, m)
}

func (s *Schedule) extents(buffers []kernel.BufferID) []extent {
	extents := make([]extent, len(buffers))
	for i, id := range buffers {
		if id != kernel.NoBuffer {
			r, offset := s.locate(ptx.Location{Buffer: id})
			extents[i] = extent{s.known[r.regionID], offset, s.buffers[id].Bytes}
			r.reach = max(r.reach, offset+extents[i].bytes)
		}
	}
	return extents
}

// launchAndMeet is launchAll for a schedule that has collectives. It is not captured, since the host
// has a part in each.
func (e *Executable) launchAndMeet() error {
	transport := cmp.Or[Transport](e.device.transport, staged{e.device})
	var waits []func() error
	grid := 0
	launchUpTo := func(end int) (err error) {
		for ; err == nil && grid < end; grid++ {
			err = e.launch(&e.Grids[grid])
		}
		return err
	}
	defer func() {
		for _, wait := range waits {
			_ = wait() // these are left only by a run that has its error
		}
	}()
	for _, m := range e.meetings {
		err := launchUpTo(m.before)
		var wait func() error
		switch {
		case err != nil:
		case m.started == nil:
			wait, waits = waits[0], waits[1:]
			err = wait()
		default:
			if wait, err = transport.Start(m.started, e.ranges(m.in), e.ranges(m.out)); err == nil {
				waits = append(waits, wait)
			}
		}
		if err != nil {
			return err
		}
	}
	return launchUpTo(len(e.Grids))
}

func (e *Executable) ranges(extents []extent) []Range {
	ranges := make([]Range, len(extents))
	for i, x := range extents {
		ranges[i] = Range{e.bases[x.region] + driver.Address(x.offset), x.bytes}
	}
	return ranges
}
