package gpu

import (
	"encoding/binary"
	"errors"
	"slices"
	"time"

	"github.com/gocompile/gocompile/codegen/ptx"
	"github.com/gocompile/gocompile/graph/kernel"
	"github.com/gocompile/gocompile/runtime/gpu/driver"
)

// Timing is one launch of a program, as the device timed the grids that do it.
type Timing struct {
	// Launch has its calls' offsets counted from address 0, so that operands that are the same look it.
	kernel.Launch
	Symbol      string        // of the grid that took longest
	Start, Took time.Duration // the start is from that of the run's first grid

	// For each call, what its work depended on.
	GroupSizes []map[int]int // of a grouped product, by elements from the first
	Scores     []int         // that an attention visited
}

// boundLaunch is a launch of the program, which consecutive grids share.
type boundLaunch struct {
	kernel.Launch
	masks []ptx.Mask
	last  int // of its grids, by table
}

// stopwatch times one run with a pair of events around each grid.
type stopwatch struct {
	*Executable
	laps    []lap
	timings []Timing
}

type lap struct {
	symbol     string
	timing     int
	start, end driver.Event
}

// time launches a grid. The host waits only to read what the next launch may overwrite.
func (w *stopwatch) time(g *Grid) error {
	w.laps = append(w.laps, lap{symbol: g.Code.Symbol, timing: len(w.timings)})
	l := &w.laps[len(w.laps)-1]
	var errs [5]error
	l.start, errs[0] = w.device.driver.NewEvent()
	l.end, errs[1] = w.device.driver.NewEvent()
	if errs[0] == nil && errs[1] == nil {
		errs[2], errs[3], errs[4] = w.device.stream.Record(l.start), w.enqueue(g), w.device.stream.Record(l.end)
	}
	if err := errors.Join(errs[:]...); err != nil || g.table != g.whole.last {
		return err
	}
	return w.describe(g.whole)
}

func (w *stopwatch) describe(launch *boundLaunch) error {
	t := Timing{Launch: launch.Launch}
	t.Calls = slices.Clone(t.Calls)
	for i := range t.Calls {
		c := &t.Calls[i]
		c.Args = slices.Clone(c.Args)
		for operand, arg := range c.Args {
			if arg.Buffer != kernel.NoBuffer {
				c.Args[operand].Offset += int(w.addressOf(ptx.Location{Buffer: arg.Buffer})) / c.Kernel.Operands[operand].DType.Size()
			}
		}
		if c.Kernel.Kind == kernel.GroupedGEMM {
			sizes, err := w.groupSizes(*c)
			if err != nil {
				return err
			}
			t.GroupSizes = append(t.GroupSizes, sizes)
		}
	}
	for i, mask := range launch.masks {
		classes := make([]byte, mask.Cells)
		if err := w.device.Download(classes, w.addressOf(mask.Location)); err != nil {
			return err
		}
		t.Scores = append(t.Scores, ptx.VisitedScores(t.Calls[i], classes))
	}
	w.timings = append(w.timings, t)
	return nil
}

func (w *stopwatch) addressOf(l ptx.Location) driver.Address {
	id, offset := w.place(l)
	return w.bases[w.known[id]] + driver.Address(offset)
}

func (w *stopwatch) groupSizes(c kernel.Call) (map[int]int, error) {
	sizes := map[int]int{}
	for group := range c.Dims[0] {
		offset := group * c.Args[0].Strides[0]
		var word [8]byte
		if err := w.device.Download(word[:], driver.Address(8*(c.Args[0].Offset+offset))); err != nil {
			return nil, err
		}
		sizes[offset] = int(binary.LittleEndian.Uint64(word[:]))
	}
	return sizes, nil
}

// read waits for the run, and returns its launches.
func (w *stopwatch) read() ([]Timing, error) {
	if err := w.device.Synchronize(); err != nil {
		return nil, err
	}
	longest := make([]time.Duration, len(w.timings))
	for _, l := range w.laps {
		start, startErr := between(w.laps[0].start, l.start)
		took, err := between(l.start, l.end)
		if err = errors.Join(startErr, err); err != nil {
			return nil, err
		}
		t := &w.timings[l.timing]
		if t.Symbol == "" {
			t.Start = start
		}
		if t.Took += took; took >= longest[l.timing] {
			t.Symbol, longest[l.timing] = l.symbol, took
		}
	}
	return w.timings, nil
}

func between(start, end driver.Event) (time.Duration, error) {
	seconds, err := end.SecondsSince(start)
	return time.Duration(seconds * float64(time.Second)), err
}

func (w *stopwatch) close() {
	for _, l := range w.laps {
		for _, e := range []driver.Event{l.start, l.end} {
			if e != nil {
				_ = e.Destroy() // the run's own error, if any, says more
			}
		}
	}
}
