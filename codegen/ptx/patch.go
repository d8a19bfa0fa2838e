package ptx

import (
	"math/bits"
	"slices"

	"github.com/gocompile/gocompile/graph"
	"github.com/gocompile/gocompile/graph/kernel"
)

// patch is the shape of the points that a thread takes together, so that it can access them as vectors.
// They are numbered with the first axis fastest. The empty patch is a single point.
type patch []axis

// axis is a power of two of consecutive points along a dimension.
type axis struct{ dim, lanes int }

func (p patch) points() int { return p.period(len(p)) }

// period returns how far apart in number neighbours along an axis are.
func (p patch) period(axis int) int {
	n := 1
	for _, a := range p[:axis] {
		n *= a.lanes
	}
	return n
}

func (p patch) coordinate(point, axis int) int { return point / p.period(axis) % p[axis].lanes }

// lanes returns the patch's extent along a dimension.
func (p patch) lanes(dim int) int {
	if i := slices.IndexFunc(p, func(a axis) bool { return a.dim == dim }); i >= 0 {
		return p[i].lanes
	}
	return 1
}

// project returns the first of the points that agree with the given one along dims.
func (p patch) project(point int, dims kernel.Dims) int {
	for i, a := range p {
		if !dims.Has(a.dim) {
			point -= p.coordinate(point, i) * p.period(i)
		}
	}
	return point
}

// vector returns the axis along which an operand is contiguous, and its lanes. With none, there is one lane.
func (p patch) vector(o kernel.Operand) (axis, lanes int) {
	for i, a := range p {
		if o.Steps[a.dim] == kernel.Unit {
			return i, a.lanes
		}
	}
	return 0, 1
}

// aligned reports whether every vector of c starts on a multiple of its size, or of [Alignment].
func (p patch) aligned(c kernel.Call) bool {
	for i, o := range c.Kernel.Operands {
		axis, lanes := p.vector(o)
		if lanes == 1 || c.Args[i].Buffer == kernel.NoBuffer {
			continue
		}
		unit := min(lanes, Alignment/o.DType.Size())
		if c.Args[i].Offset%unit != 0 {
			return false
		}
		for d, stride := range c.Args[i].Strides {
			if d != p[axis].dim && c.Dims[d] > 1 && stride%unit != 0 {
				return false
			}
		}
	}
	return true
}

// What a thread may spend on the patches that it has under way.
const (
	mostPoints       = 16
	mostUnrolled     = 4
	mostDataWords    = 64 // registers for the elements of operands that move, and again of those that do not
	mostInstructions = 1500
)

// affords reports whether a thread can have so many patches of k under way.
func (p patch) affords(k *kernel.Kernel, count int) bool {
	var moving, still int
	for _, o := range k.Operands {
		if moves, words := o.Moves(), ceilDiv(o.DType.Size(), 4); moves != 0 {
			moving += count * (p.project(p.points()-1, moves) + 1) * words
		} else {
			still += words
		}
	}
	points := count * p.points()
	return points <= mostPoints && max(moving, still) <= mostDataWords && points*instructions(k) <= mostInstructions
}

// unrolled returns how many patches of k a thread loads before it uses the first. It takes tens of
// kilobytes in flight on each multiprocessor to keep the memory busy.
func (p patch) unrolled(k *kernel.Kernel) int {
	count := mostUnrolled
	for count > 1 && !p.affords(k, count) {
		count /= 2
	}
	return count
}

// instructions estimates the code for one point of k.
func instructions(k *kernel.Kernel) (n int) {
	for _, in := range k.Body {
		if in.Op != graph.Const {
			perByte := [...]int{graph.Division: 2, graph.Polynomial: 8, graph.Extended: 32, graph.Iterative: 32}[in.Op.Cost()]
			n += max(1, perByte*in.DType.Size())
		}
	}
	return n
}

// patchAlong returns the widest patch along a dimension that pays, of up to the given lanes. The widest of
// the operands that carry the traffic then has vectors of 16 bytes, so a warp's accesses have no gaps.
func patchAlong(k *kernel.Kernel, dim, lanes int) patch {
	var size, rank int
	for i, o := range k.Operands {
		switch moves := bits.OnesCount64(uint64(o.Moves())); {
		case !k.InMemory(i) || o.Steps[dim] == kernel.Zero:
		case o.Steps[dim] != kernel.Unit && isStored(k, i):
			return nil // lanes would spread a warp's stores further still
		case o.Steps[dim] != kernel.Unit:
			lanes = min(lanes, 4)
		case moves > rank || moves == rank && o.DType.Size() > size:
			size, rank = o.DType.Size(), moves
		}
	}
	if size == 0 {
		return nil
	}
	return patch{{dim, min(lanes, Alignment/size)}}.shrunk(k)
}

// shrunk halves p, whose axes are equally long, until a thread can afford it.
func (p patch) shrunk(k *kernel.Kernel) patch {
	for !p.affords(k, 1) {
		for i := range p {
			if p[i].lanes /= 2; p[i].lanes == 1 {
				return nil
			}
		}
	}
	return p
}

func isStored(k *kernel.Kernel, operand int) bool {
	return slices.ContainsFunc(k.Stores, func(s kernel.Store) bool { return s.Operand == operand })
}
