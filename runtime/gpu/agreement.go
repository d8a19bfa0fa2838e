package gpu

import (
	"cmp"

	"github.com/gocompile/gocompile/graph/kernel"
	"github.com/gocompile/gocompile/runtime/gpu/driver"
	"github.com/gocompile/gocompile/runtime/ranks"
)

// This file decides, with the other ranks, how a run with collectives is launched.
//
// No collective is launched until every rank is known to launch it too, since a GPU would wait for the
// missing one for ever. And NCCL requires that all ranks capture a collective or none, and that they
// replay graphs which they captured together. Yet each rank has its own plans, and its own breaks. So at
// a run's first collective the hosts compare these terms, which waits for no device. If all have the same
// collectives ahead, that settles the run. Otherwise it is launched grid by grid, and they meet before each.
const (
	sameCollectives = iota // a hash of all the run's
	sameGraph              // the number of the capture that made this rank's graph, if it has one
	wouldCapture           // 1 or 0
)

const (
	// maxWasted is how far an executable's captures may outnumber its replays. Ranks whose shapes vary
	// apart seldom meet with the same pair of plans again.
	maxWasted = 4
	// maxStagedBytes is the largest tensor that is worth two copies on every run, to keep a graph.
	maxStagedBytes = 64 << 10
)

// startTogether is start for a schedule that has collectives.
func (e *Executable) startTogether() error {
	d := e.device
	if err := d.transport.Err(); err != nil {
		return err
	}
	own := ranks.Terms{sameCollectives: e.hash}
	if e.watch == nil && e.graph != nil {
		own[sameGraph] = e.captureNumber
	}
	if e.watch == nil && e.ran && !e.moved && len(e.Grids) > 1 && e.wasted < maxWasted {
		own[wouldCapture] = 1
	}
	common, err := ranks.Agree(e.collectives[0].started, own)
	if err != nil {
		return err
	}
	e.ran, e.moved = true, false
	defer d.watchStream()()
	if err = e.launchBy(common); err != nil {
		d.transport.Abort(err) // the others may have launched what this rank has not
		return err
	}
	for _, m := range e.collectives {
		if m.started != nil {
			ranks.Count(m.started)
		}
	}
	return cmp.Or(e.unstage(), d.flush(d.stream))
}

func (e *Executable) launchBy(common ranks.Terms) error {
	d := e.device
	switch {
	case common[sameCollectives] == 0:
		return e.launchAll(func(next *kernel.Exchange) error {
			if err := d.flush(d.comm.stream); err != nil {
				return err
			}
			_, err := ranks.Agree(next, ranks.Terms{})
			return err
		})
	case common[sameGraph] != 0:
		e.wasted = max(e.wasted-1, 0)
	case common[wouldCapture] != 0:
		d.captures++
		e.captureNumber, e.wasted = d.captures, e.wasted+1
		if err := e.capture(); err != nil {
			return err
		}
	default:
		return e.launchAll(nil)
	}
	return d.stream.Replay(e.graph)
}

// stage returns where a run finds a region that a collective touches. A graph holds such addresses, where
// a kernel's are in its table. So a small tensor that is seen to move, as a step's loss does, is staged at a fixed address.
func (e *Executable) stage(r *region, given driver.Address) (_ driver.Address, err error) {
	moved := r.given != 0 && r.given != given
	if moved && r.staging == nil && r.reach <= maxStagedBytes && (r.place == kernel.Input || r.place == kernel.Output) {
		if r.staging, err = e.device.Alloc(OnDevice, r.reach); err != nil {
			return 0, err
		}
	}
	if r.given = given; r.staging == nil {
		e.moved = e.moved || moved
		return given, nil
	}
	if r.place == kernel.Input {
		err = e.device.Copy(r.staging.Address, given, r.reach)
	}
	return r.staging.Address, err
}

// unstage copies inputs back too, since the run may have written to them.
func (e *Executable) unstage() (err error) {
	for i := range e.regions {
		if r := &e.regions[i]; err == nil && r.staging != nil {
			err = e.device.Copy(r.given, r.staging.Address, r.reach)
		}
	}
	return err
}
