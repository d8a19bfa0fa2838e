package cpu

import (
	"slices"

	"github.com/gocompile/gocompile/graph"
)

// convAxis is one dimension of the positions that a convolution's vectors run over: the images, or a sweep.
//
// What the taps see is staged as some copies, each of every pace-th element from its own origin on. At position p a
// tap then sees element p+shift of one copy. With a stride of 1 a single copy serves all taps. A stride of 2
// takes two, of the even and of the odd elements:
//
//	image   . a b c d e      copy 0   . b d      tap 0 is copy 0, and tap 2 is copy 0 shifted by one
//	                         copy 1   a c e      tap 1 is copy 1
//
// A transposed convolution has a pace of 1 instead, and its result is interleaved from a phase for each
// remainder of the stride, to which only some taps contribute.
type convAxis struct {
	positions int
	pace      int
	origins   []int // by copy
	halo      int   // the largest shift
	phases    [][]axisTap
}

type axisTap struct{ tap, copy, shift int }

// newConvAxis plans a sweep whose result has some size. If it is unfolded, each tap has a copy of its own. That is more
// to stage, but leaves no halo, whose positions are computed for nothing.
func newConvAxis(s graph.Sweep, size int, transposed, unfolded bool) convAxis {
	a := convAxis{positions: size, pace: s.Stride, phases: make([][]axisTap, 1)}
	if transposed {
		a = convAxis{positions: divUp(size, s.Stride), pace: 1, phases: make([][]axisTap, min(s.Stride, size))}
	}
	for i := range s.Taps {
		tap, phase, sees := i, 0, s.At(0, i)
		if transposed {
			tap = s.Taps - 1 - i // so that what they see still rises
			phase = (s.At(0, tap)%s.Stride + s.Stride) % s.Stride
			sees = (phase - s.At(0, tap)) / s.Stride
		}
		if phase >= len(a.phases) {
			continue
		}
		at := slices.IndexFunc(a.origins, func(origin int) bool { return origin == sees || !unfolded && (sees-origin)%a.pace == 0 })
		if at < 0 {
			at, a.origins = len(a.origins), append(a.origins, sees)
		}
		shift := (sees - a.origins[at]) / a.pace
		a.halo, a.phases[phase] = max(a.halo, shift), append(a.phases[phase], axisTap{tap, at, shift})
	}
	return a
}

// convAxes counts the images and the sweeps.
const convAxes = 1 + graph.MaxSweeps

// copiesOf returns how many times a channel is staged, or 1 if no tap sees any of it.
func copiesOf(axes [convAxes]convAxis) int {
	copies := 1
	for _, a := range axes {
		copies *= max(1, len(a.origins))
	}
	return copies
}

// phasesOf returns how many phases the result is interleaved from.
func phasesOf(axes [convAxes]convAxis) int {
	phases := 1
	for _, a := range axes {
		phases *= len(a.phases)
	}
	return phases
}

// convIndex has a number for each axis.
type convIndex [convAxes]int

func (x convIndex) product() int { return graph.Len(x[:]) }

func (x convIndex) dot(y convIndex) (sum int) {
	for d := range x {
		sum += x[d] * y[d]
	}
	return sum
}

// unravel returns the row-major indices of a position in a space of the sizes x.
func (x convIndex) unravel(position int) (index convIndex) {
	for d := convAxes - 1; d >= 0; d-- {
		index[d], position = position%x[d], position/x[d]
	}
	return index
}

// pitches returns the row-major strides of a space of the sizes x.
func (x convIndex) pitches() (pitches convIndex) {
	for d := range x {
		pitches[d] = graph.Len(x[d+1:])
	}
	return pitches
}

// asStaged puts the axes in the order in which they are staged, and asIndexed puts them back.
func (x convIndex) asStaged() convIndex  { return convIndex{x[1], x[2], x[0], x[3]} }
func (x convIndex) asIndexed() convIndex { return convIndex{x[2], x[0], x[1], x[3]} }

// convTiling is how a convolution's positions are cut into tiles, and how one channel of a tile is staged: as
// [copies...][tile+halo...]. The images lie just outside the last axis, so that they share the halos of the others.
type convTiling struct {
	axes               [convAxes]convAxis
	tile, tiles        convIndex
	copies, phases     convIndex
	pitches            convIndex
	copyPitch, channel int // in words
}

func newConvTiling(axes [convAxes]convAxis, tile convIndex) convTiling {
	t := convTiling{axes: axes, tile: tile}
	var staged convIndex
	for d, a := range axes {
		t.tiles[d], t.copies[d], t.phases[d], staged[d] = divUp(a.positions, tile[d]), len(a.origins), len(a.phases), tile[d]+a.halo
	}
	t.pitches, t.copyPitch = staged.asStaged().pitches().asIndexed(), roundUpTo(staged.product(), lineOfF32)
	t.channel = oddLines(t.copies.product() * t.copyPitch)
	return t
}

// run returns the words from the first position of a tile with some extent to just after its last.
func (t *convTiling) run(extent convIndex) int {
	return extent.dot(t.pitches) - convIndex{1, 1, 1, 1}.dot(t.pitches) + 1
}

// place returns a tile's first position, and its extent.
func (t *convTiling) place(tile int) (first, extent convIndex) {
	for d, i := range t.tiles.unravel(tile) {
		first[d] = i * t.tile[d]
		extent[d] = min(t.tile[d], t.axes[d].positions-first[d])
	}
	return first, extent
}

// sightings yields the number of each tap of a phase, and where what it sees begins within a staged channel.
func (t *convTiling) sightings(phase int, window convIndex) func(yield func(tap, offset int) bool) {
	return func(yield func(tap, offset int) bool) {
		var counts, taps, copies, shifts convIndex
		phases := t.phases.unravel(phase)
		for d, a := range t.axes {
			counts[d] = len(a.phases[phases[d]])
		}
		for i := range counts.product() {
			for d, at := range counts.unravel(i) {
				tap := t.axes[d].phases[phases[d]][at]
				taps[d], copies[d], shifts[d] = tap.tap, tap.copy, tap.shift
			}
			if !yield(taps.dot(window.pitches()), copies.dot(t.copies.pitches())*t.copyPitch+shifts.dot(t.pitches)) {
				return
			}
		}
	}
}
