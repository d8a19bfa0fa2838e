package gpu

import (
	"encoding/binary"
	"fmt"

	"github.com/gocompile/gocompile/codegen/ptx"
	"github.com/gocompile/gocompile/graph"
	"github.com/gocompile/gocompile/graph/kernel"
	"github.com/gocompile/gocompile/internal/driver"
)

// Schedule is a program bound to a target, which takes no device. All that its grids read beside tensors
// is one image, and its scratch memory is one arena:
//
//	image:  status | scalars | each grid's table
//	arena:  the program's arena | one launch's workspace
type Schedule struct {
	Grids                      []Grid
	ArenaBytes, HostArenaBytes int

	image       []byte
	scalarBytes int
	regions     []region
	checks      []kernel.Launch // by number, from 1
	meetings    []meeting
}

// Grid is one launch of an entry.
type Grid struct {
	Code   ptx.Code
	Blocks int
	// Launch is the part of the program that the grid does, or helps with.
	Launch kernel.Launch

	table int // in the image
}

// region is memory that may lie elsewhere on each run, and the places in the image that then change.
type region struct {
	regionID
	reach    int // the bytes that grids may touch
	pointers []patch
	maps     []mapPatch
}

// regionID names an input, an output, or the whole of another place.
type regionID struct {
	place kernel.Place
	index int
}

// patch is a byte of the image at which goes the address of a byte of a region.
type patch struct{ at, offset int }

type mapPatch struct {
	patch
	driver.TensorMap
}

// Bind returns the schedule for a program.
func Bind(target ptx.Target, program *kernel.Program) *Schedule {
	b := scheduler{
		Schedule: &Schedule{ArenaBytes: program.ArenaBytes, HostArenaBytes: program.HostArenaBytes},
		buffers:  program.Buffers, workspace: roundUp(program.ArenaBytes, granule), known: map[regionID]int{},
	}
	for _, launch := range program.Launches {
		b.measure(launch)
	}
	b.scalarBytes = b.regionOf(regionID{place: kernel.Scalars}).reach
	b.image = make([]byte, ptx.StatusBytes+b.scalarBytes)

	for _, launch := range program.Launches {
		if launch.Check != nil {
			b.checks = append(b.checks, launch)
			b.add(ptx.BindCheck(launch.Check, len(b.checks)), launch)
			continue
		}
		if len(launch.Calls) == 0 {
			b.meet(launch)
			continue
		}
		binding := target.Bind(launch.Calls)
		if binding.Workspace > 0 {
			b.ArenaBytes = max(b.ArenaBytes, b.workspace+binding.Workspace)
		}
		for _, grid := range binding.Grids {
			b.add(grid, launch)
		}
	}
	return b.Schedule
}

// Codes returns each code that the grids run, once.
func (s *Schedule) Codes() (codes []ptx.Code) {
	seen := map[string]bool{}
	for _, g := range s.Grids {
		if !seen[g.Code.Symbol] {
			seen[g.Code.Symbol], codes = true, append(codes, g.Code)
		}
	}
	return codes
}

// scheduler is a schedule under construction.
type scheduler struct {
	*Schedule
	buffers   []kernel.Buffer
	workspace int // its start in the arena
	known     map[regionID]int
}

// measure extends each region's reach to all that a launch touches.
func (b *scheduler) measure(launch kernel.Launch) {
	touch := func(a kernel.Access, dims []int, size int) {
		_, last := graph.Layout{Shape: dims, Strides: a.Strides, Offset: a.Offset}.Span()
		r, end := b.locate(ptx.Location{Buffer: a.Buffer, Offset: (last + 1) * size})
		r.reach = max(r.reach, end)
	}
	if c := launch.Check; c != nil {
		touch(c.OK, nil, 1)
		touch(c.Culprit, nil, 8)
	}
	for _, c := range launch.Calls {
		for i, arg := range c.Args {
			if arg.Buffer != kernel.NoBuffer {
				touch(arg, c.Dims, c.Kernel.Operands[i].DType.Size())
			}
		}
	}
}

// locate returns a location's region, until the next call, and its offset there.
func (b *scheduler) locate(l ptx.Location) (*region, int) {
	buffer := kernel.Buffer{Place: kernel.Arena, At: b.workspace}
	if l.Buffer != ptx.Workspace {
		buffer = b.buffers[l.Buffer]
	}
	id := regionID{place: buffer.Place}
	switch buffer.Place {
	case kernel.Input, kernel.Output:
		id.index = buffer.At
	case kernel.Arena, kernel.HostArena:
		l.Offset += buffer.At
	}
	return b.regionOf(id), l.Offset
}

func (b *scheduler) regionOf(id regionID) *region {
	if _, known := b.known[id]; !known {
		b.known[id], b.regions = len(b.regions), append(b.regions, region{regionID: id})
	}
	return &b.regions[b.known[id]]
}

func (b *scheduler) add(grid ptx.Grid, launch kernel.Launch) {
	if grid.Blocks >= 1<<31 {
		panic(fmt.Sprintf("%s needs %d blocks, more than a grid can have", grid.Code.Symbol, grid.Blocks))
	}
	table := roundUp(len(b.image), ptx.TableAlignment)
	b.image = append(b.image, make([]byte, table-len(b.image))...)
	for _, word := range grid.Table.Words {
		b.image = binary.LittleEndian.AppendUint64(b.image, uint64(word))
	}
	for _, p := range grid.Table.Pointers {
		r, offset := b.locate(p.Location)
		r.pointers = append(r.pointers, patch{table + 8*p.Word, offset})
	}
	for _, m := range grid.Table.Maps {
		r, offset := b.locate(m.Location)
		r.maps = append(r.maps, mapPatch{patch{table + 8*m.Word, offset}, m.TensorMap})
	}
	if len(grid.Calls) > 0 {
		launch.Calls = grid.Calls
	}
	b.Grids = append(b.Grids, Grid{grid.Code, grid.Blocks, launch, table})
}
