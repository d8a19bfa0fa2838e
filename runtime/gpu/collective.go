package gpu

import (
	"cmp"
	"fmt"
	"hash/fnv"

	"github.com/gocompile/gocompile/codegen/ptx"
	"github.com/gocompile/gocompile/graph/kernel"
	"github.com/gocompile/gocompile/runtime/gpu/driver"
)

// collectiveStep is the start of a collective, or with none the wait for the oldest.
type collectiveStep struct {
	before  int // the grid that it precedes
	started *kernel.Exchange
	in, out []extent
}

// extent is a buffer, as bytes of a region. An empty part has the zero value.
type extent struct{ region, offset, bytes int }

// Exchanges returns the schedule's collectives.
func (s *Schedule) Exchanges() (exchanges []*kernel.Exchange) {
	for _, m := range s.collectives {
		if m.started != nil {
			exchanges = append(exchanges, m.started)
		}
	}
	return exchanges
}

func (s *Schedule) addCollective(launch kernel.Launch) {
	m := collectiveStep{before: len(s.Grids)}
	if c := launch.Start; c != nil {
		m.started, m.in, m.out = &c.Exchange, s.extents(c.In), s.extents(c.Out)
		hash := fnv.New64a()
		hash.Write(fmt.Append(nil, s.hash, m.started, c.Among, c.Root, c.Parts))
		s.hash = hash.Sum64() | 1
	}
	s.collectives = append(s.collectives, m)
}

func (s *Schedule) extents(buffers []kernel.BufferID) []extent {
	extents := make([]extent, len(buffers))
	for i, id := range buffers {
		if id != kernel.NoBuffer {
			r, offset := s.locate(ptx.Location{Buffer: id})
			extents[i] = extent{s.known[r.regionID], offset, s.buffers[id].Bytes}
			r.reach, r.exchanged = max(r.reach, offset+extents[i].bytes), true
		}
	}
	return extents
}

// launchAll adds the grids, the fetches and the collectives to the streams. If there is an agree, it precedes each collective but the first.
func (e *Executable) launchAll(agree func(*kernel.Exchange) error) (err error) {
	d, grid, fetches := e.device, 0, e.fetches
	launchUpTo := func(end int) {
		for ; err == nil && grid < end; grid++ {
			for ; err == nil && len(fetches) > 0 && fetches[0].before == grid; fetches = fetches[1:] {
				err = e.perform(fetches[0])
			}
			if err == nil {
				err = e.launch(&e.Grids[grid])
			}
		}
	}
	for i, m := range e.collectives {
		if launchUpTo(m.before); err == nil && m.started != nil && agree != nil && i > 0 {
			err = agree(m.started)
		}
		switch {
		case err != nil:
		case m.started == nil:
			err = d.wait(&d.comm)
		default:
			err = d.start(m.started, e.addresses(m.in), e.addresses(m.out))
		}
	}
	launchUpTo(len(e.Grids))
	for _, side := range []*sideStream{&d.comm, &d.bus} {
		for len(side.running) > 0 { // these are left only by a run that has failed
			err = cmp.Or(err, d.wait(side))
		}
	}
	return err
}

func (e *Executable) addresses(extents []extent) []driver.Address {
	addresses := make([]driver.Address, len(extents))
	for i, x := range extents {
		if x.bytes > 0 {
			addresses[i] = e.bases[x.region] + driver.Address(x.offset)
		}
	}
	return addresses
}
