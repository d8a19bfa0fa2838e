package gpu

import (
	"encoding/binary"
	"errors"
	"fmt"
	"runtime"

	"github.com/gocompile/gocompile/codegen/ptx"
	"github.com/gocompile/gocompile/graph"
	"github.com/gocompile/gocompile/graph/kernel"
	"github.com/gocompile/gocompile/runtime/gpu/driver"
)

// Executable is a schedule on a device. Its first run launches each grid, its second captures them as a
// graph, and the rest replay that. Since a grid's parameters only point into the image, the graph serves
// wherever the tensors lie, but for those of collectives and fetches. An executable that becomes unreachable frees both.
type Executable struct {
	*Schedule
	device    *Device
	functions map[string]driver.Function // by symbol

	block *Block           // the image on the device; nil before the first run
	bases []driver.Address // by region: where the image says it lies
	stale struct{ from, to int }
	ran   bool
	graph driver.Graph
	watch *stopwatch // during a timed run

	cleanup        runtime.Cleanup // of the graph
	noRoomForGraph bool
	captureNumber  uint64 // among the device's, if there are collectives
	wasted         int    // captures that no replay has made up for
	moved          bool   // a collective's tensor has moved since the last run
}

// Range is memory that kernels can reach.
type Range struct {
	Address driver.Address
	Bytes   int
}

// Arguments are what one run works on. An input that is not aligned must be one that is only read.
type Arguments struct {
	Inputs, Outputs []Range
	Scalars         []graph.Bits
	Poison          bool // scratch memory first
}

// NewExecutable takes a schedule over, with a function for each of its codes.
func (d *Device) NewExecutable(s *Schedule, functions map[string]driver.Function) *Executable {
	e := &Executable{Schedule: s, device: d, functions: functions, bases: make([]driver.Address, len(s.regions))}
	e.stale.to = len(s.image)
	return e
}

// Run adds the program to the stream. It waits for the device only if there are checks, once, at the
// end; the error of one that failed is a *graph.Failure.
func (e *Executable) Run(args Arguments) error {
	if len(e.Grids) == 0 && len(e.collectives) == 0 {
		return nil
	}
	var copies []*Block
	defer func() {
		for _, block := range copies {
			block.Free()
		}
	}()
	if err := e.prepare(args, &copies); err != nil {
		return err
	}
	if err := e.start(); err != nil {
		return err
	}
	return e.verdict()
}

// Time is Run with each grid timed. It waits for the device.
func (e *Executable) Time(args Arguments) ([]Timing, error) {
	e.watch = &stopwatch{Executable: e}
	defer func() {
		e.watch.close()
		e.watch = nil
	}()
	if err := e.Run(args); err != nil {
		return nil, err
	}
	return e.watch.read()
}

// prepare brings the device's image up to date.
func (e *Executable) prepare(args Arguments, copies *[]*Block) (err error) {
	if e.block == nil {
		if e.block, err = e.device.Alloc(OnDevice, len(e.image)); err != nil {
			return err
		}
	}
	for i := range e.regions {
		r := &e.regions[i]
		base, err := e.baseOf(r, args)
		if err == nil && r.exchanged {
			base, err = e.stage(r, base)
		}
		if err != nil {
			return err
		}
		if base%ptx.Alignment != 0 {
			aligned, err := e.device.Alloc(OnDevice, r.reach)
			if err != nil {
				return err
			}
			*copies = append(*copies, aligned)
			if err := e.device.Copy(aligned.Address, base, r.reach); err != nil {
				return err
			}
			base = aligned.Address
		}
		if base != e.bases[i] {
			if r.exchanged {
				if err := e.dropGraph(); err != nil {
					return err
				}
			}
			e.bases[i] = 0 // until all its patches are made
			if err := e.move(r, base); err != nil {
				return err
			}
			e.bases[i] = base
		}
	}
	return e.upload(args.Scalars)
}

func (e *Executable) baseOf(r *region, args Arguments) (driver.Address, error) {
	var given Range
	switch r.place {
	case kernel.Arena:
		return e.scratch(OnDevice, e.ArenaBytes, args.Poison)
	case kernel.HostArena:
		return e.scratch(Pinned, e.HostArenaBytes, args.Poison)
	case kernel.Scalars:
		given = Range{e.block.Address + ptx.StatusBytes, 8 * len(args.Scalars)}
	case kernel.Input:
		given = args.Inputs[r.index]
	case kernel.Output:
		given = args.Outputs[r.index]
	}
	if r.reach > given.Bytes {
		panic(fmt.Sprintf("gocompile: internal error: a kernel would reach byte %d of %+v, which has %d", r.reach, r.regionID, given.Bytes))
	}
	return given.Address, nil
}

func (e *Executable) scratch(space Space, bytes int, poison bool) (driver.Address, error) {
	base, err := e.device.arena(space, bytes)
	if err == nil && poison {
		err = e.device.Poison(space, base, bytes)
	}
	return base, err
}

// move points the host's image at a region's new address.
func (e *Executable) move(r *region, base driver.Address) error {
	change := func(at, bytes int) []byte {
		e.stale.from, e.stale.to = min(e.stale.from, at), max(e.stale.to, at+bytes)
		return e.image[at:]
	}
	for _, p := range r.pointers {
		binary.LittleEndian.PutUint64(change(p.at, 8), uint64(base)+uint64(p.offset))
	}
	for _, m := range r.maps {
		m.Base = base + driver.Address(m.offset)
		encoded, err := e.device.driver.Encode(m.Map)
		if err != nil {
			return err
		}
		copy(change(m.at, len(encoded)), encoded[:])
	}
	return nil
}

// headGap is the most unchanged bytes that are cheaper to send than a second transfer is to start.
const headGap = 16 << 10

// upload sends a status of zero, the scalars, and the tables that have changed.
func (e *Executable) upload(scalars []graph.Bits) error {
	head := ptx.StatusBytes + e.scalarBytes
	for at := ptx.StatusBytes; at < head; at, scalars = at+8, scalars[1:] {
		var word [8]byte
		binary.LittleEndian.PutUint64(word[:], uint64(scalars[0]))
		copy(e.image[at:head], word[:])
	}
	from, to := e.stale.from, e.stale.to
	if from < to && from <= head+headGap {
		head, to = max(head, to), from
	}
	if err := e.device.Upload(e.block.Address, e.image[:head]); err != nil {
		return err
	}
	if from < to {
		if err := e.device.Upload(e.block.Address+driver.Address(from), e.image[from:to]); err != nil {
			return err
		}
	}
	e.stale.from, e.stale.to = len(e.image), 0
	return nil
}

func (e *Executable) start() error {
	if len(e.collectives) > 0 {
		return e.startTogether()
	}
	if !e.ran || e.noRoomForGraph || e.watch != nil || len(e.Grids) == 1 {
		e.ran = true
		return e.launchAll(nil)
	}
	if e.graph == nil {
		err := e.device.heaps[OnDevice].withRoom(e.capture)
		if e.noRoomForGraph = errors.Is(err, driver.ErrOutOfMemory); e.noRoomForGraph {
			return e.launchAll(nil)
		} else if err != nil {
			return err
		}
	}
	return e.device.stream.Replay(e.graph)
}

// capture replaces the graph.
func (e *Executable) capture() error {
	if err := e.dropGraph(); err != nil {
		return err
	}
	captured, err := e.device.stream.Capture(func() error { return e.launchAll(nil) })
	if err != nil {
		return err
	}
	e.graph = captured
	e.cleanup = runtime.AddCleanup(e, func(g driver.Graph) { _ = g.Destroy() }, captured) // nobody is left to hear of an error
	return nil
}

func (e *Executable) dropGraph() error {
	old := e.graph
	if old == nil {
		return nil
	}
	e.cleanup.Stop()
	e.graph = nil
	return old.Destroy()
}

func (e *Executable) launch(g *Grid) error {
	if e.watch != nil && g.whole != nil {
		return e.watch.time(g)
	}
	return e.enqueue(g)
}

func (e *Executable) enqueue(g *Grid) error {
	var words [16]byte
	binary.LittleEndian.PutUint64(words[:], uint64(e.block.Address)+uint64(g.table))
	binary.LittleEndian.PutUint64(words[8:], uint64(e.block.Address))
	err := e.device.stream.Launch(driver.Launch{
		Function: e.functions[g.Code.Symbol], SharedBytes: g.Code.SharedBytes,
		Grid: [3]int{g.Blocks, 1, 1}, Block: [3]int{g.Code.Threads, 1, 1},
		Params: [][]byte{words[:8], words[8:]},
	})
	if err != nil {
		return fmt.Errorf("launching %s: %w", g.Code.Symbol, err)
	}
	return nil
}

// verdict returns the failure of the run's first check that did not hold.
func (e *Executable) verdict() error {
	if len(e.checks) == 0 {
		return nil
	}
	var status [ptx.StatusBytes]byte
	if err := e.device.Download(status[:], e.block.Address); err != nil {
		return err
	}
	number, culprit := binary.LittleEndian.Uint64(status[:]), binary.LittleEndian.Uint64(status[8:])
	if number == 0 {
		return nil
	}
	failed := e.checks[number-1]
	return graph.NewFailure(failed.Check.Text, int64(culprit), failed.Pos)
}
