package gpu

import (
	"encoding/binary"
	"fmt"
	"slices"

	"github.com/gocompile/gocompile/codegen/ptx"
	"github.com/gocompile/gocompile/codegen/ptx/tma"
	"github.com/gocompile/gocompile/graph"
	"github.com/gocompile/gocompile/graph/kernel"
	"github.com/gocompile/gocompile/runtime/gpu/driver"
)

// Schedule is a program bound to a target, which takes no device. All that its grids read beside tensors
// is one image, and its scratch memory is one arena:
//
//	image:  status | scalars | each grid's table
//	arena:  the program's arena | the ring of fetches | one launch's workspace
type Schedule struct {
	Grids                      []Grid
	ArenaBytes, HostArenaBytes int

	image       []byte
	scalarBytes int
	buffers     []kernel.Buffer
	workspace   int // its start in the arena
	regions     []region
	known       map[regionID]int // positions in regions
	checks      []kernel.Launch  // by number, from 1
	collectives []collectiveStep
	fetches     []fetchStep
	hash        uint64 // of the collectives, and not 0 if there are any
}

// Grid is one launch of an entry.
type Grid struct {
	Code   ptx.Code
	Blocks int
	// Launch is the part of the program that the grid does, or helps with.
	Launch kernel.Launch

	table int          // in the image
	whole *boundLaunch // nil for a check
}

// region is memory that may lie elsewhere on each run, and the places in the image that then change.
type region struct {
	regionID
	reach    int // the bytes that grids may touch
	pointers []patch
	maps     []mapPatch

	exchanged bool           // a collective or a fetch touches it, and what follows is kept
	given     driver.Address // for the latest run
	staging   *Block         // where runs have it instead, or nil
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
	tma.Map
}

// Bind returns the schedule for a program.
func Bind(target ptx.Target, program *kernel.Program) *Schedule {
	program, fetches := planFetches(program, fetchRingBytes)
	s := &Schedule{
		ArenaBytes: program.ArenaBytes, HostArenaBytes: program.HostArenaBytes,
		buffers: program.Buffers, workspace: roundUp(program.ArenaBytes, granule), known: map[regionID]int{},
	}
	for _, launch := range program.Launches {
		s.measure(launch)
	}
	s.scalarBytes = s.regionOf(regionID{place: kernel.Scalars}).reach
	s.image = make([]byte, ptx.StatusBytes+s.scalarBytes)

	for rest := program.Launches; len(rest) > 0; rest = rest[1:] {
		launch, number := rest[0], len(program.Launches)-len(rest)
		s.addFetches(fetches, number)
		if launch.Check != nil {
			s.checks = append(s.checks, launch)
			s.add(target.BindCheck(launch.Check, len(s.checks)), launch, nil)
			continue
		}
		if len(launch.Calls) == 0 {
			s.addCollective(launch)
			continue
		}
		binding, both := s.bindTogether(target, rest)
		if both = both && !slices.ContainsFunc(fetches, func(f fetch) bool { return f.start == number+1 || f.first == number+1 }); both {
			rest = rest[1:]
			launch.Calls, launch.Sources = rest[0].Calls, slices.Concat(launch.Sources, rest[0].Sources)
		} else {
			binding = target.Bind(launch.Calls)
		}
		if binding.Workspace > 0 {
			s.ArenaBytes = max(s.ArenaBytes, s.workspace+binding.Workspace)
		}
		whole := &boundLaunch{Launch: launch, masks: binding.Masks}
		for _, grid := range binding.Grids {
			s.add(grid, launch, whole)
			whole.last = s.Grids[len(s.Grids)-1].table
		}
	}
	return s
}

// bindTogether binds the first two launches as one, if the target can and the second does not depend on the first.
func (s *Schedule) bindTogether(target ptx.Target, launches []kernel.Launch) (ptx.Binding, bool) {
	if len(launches) < 2 || len(launches[0].Calls) != 1 || len(launches[1].Calls) != 1 {
		return ptx.Binding{}, false
	}
	first, second := launches[0].Calls[0], launches[1].Calls[0]
	for _, store := range first.Kernel.Stores {
		written := first.Args[store.Operand].Buffer
		if slices.ContainsFunc(second.Args, func(a kernel.Access) bool { return a.Buffer != kernel.NoBuffer && s.overlap(a.Buffer, written) }) {
			return ptx.Binding{}, false
		}
	}
	return target.BindTogether(first, second)
}

func (s *Schedule) overlap(a, b kernel.BufferID) bool {
	regionA, startA := s.place(ptx.Location{Buffer: a})
	regionB, startB := s.place(ptx.Location{Buffer: b})
	return regionA == regionB && startA < startB+s.buffers[b].Bytes && startB < startA+s.buffers[a].Bytes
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

// measure extends each region's reach to all that a launch touches.
func (s *Schedule) measure(launch kernel.Launch) {
	touch := func(a kernel.Access, dims []int, size int) {
		_, last := graph.Layout{Shape: dims, Strides: a.Strides, Offset: a.Offset}.Span()
		r, end := s.locate(ptx.Location{Buffer: a.Buffer, Offset: (last + 1) * size})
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
func (s *Schedule) locate(l ptx.Location) (*region, int) {
	id, offset := s.place(l)
	return s.regionOf(id), offset
}

func (s *Schedule) place(l ptx.Location) (regionID, int) {
	buffer := kernel.Buffer{Place: kernel.Arena, At: s.workspace}
	if l.Buffer != ptx.Workspace {
		buffer = s.buffers[l.Buffer]
	}
	id := regionID{place: buffer.Place}
	switch buffer.Place {
	case kernel.Input, kernel.Output:
		id.index = buffer.At
	case kernel.Arena, kernel.HostArena:
		l.Offset += buffer.At
	}
	return id, l.Offset
}

func (s *Schedule) regionOf(id regionID) *region {
	if _, known := s.known[id]; !known {
		s.known[id], s.regions = len(s.regions), append(s.regions, region{regionID: id})
	}
	return &s.regions[s.known[id]]
}

func (s *Schedule) add(grid ptx.Grid, launch kernel.Launch, whole *boundLaunch) {
	if grid.Blocks >= 1<<31 {
		panic(fmt.Sprintf("%s needs %d blocks, more than a grid can have", grid.Code.Symbol, grid.Blocks))
	}
	table := roundUp(len(s.image), ptx.TableAlignment)
	s.image = append(s.image, make([]byte, table-len(s.image))...)
	for _, word := range grid.Table.Words {
		s.image = binary.LittleEndian.AppendUint64(s.image, uint64(word))
	}
	for _, p := range grid.Table.Pointers {
		r, offset := s.locate(p.Location)
		r.pointers = append(r.pointers, patch{table + 8*p.Word, offset})
	}
	for _, m := range grid.Table.Maps {
		r, offset := s.locate(m.Location)
		r.maps = append(r.maps, mapPatch{patch{table + 8*m.Word, offset}, m.Map})
	}
	if len(grid.Calls) > 0 {
		launch.Calls = grid.Calls
	}
	s.Grids = append(s.Grids, Grid{grid.Code, grid.Blocks, launch, table, whole})
}
