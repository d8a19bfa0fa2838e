// Package guards says what a plan assumes, and why that no longer holds. It is the compiler's own, and
// not part of the users' API.
//
// A recording is guarded in two steps. Its [Structure], operation by operation, selects a branch of the
// tracer's tree: that covers dtypes, ranks, which tensors are the same, and which need gradients. Its
// numbers then form the [Key] of a plan: sizes, strides and offsets. Floats are in neither.
package guards

import (
	"encoding/binary"

	"github.com/gocompile/gocompile/graph"
)

// Structure is what must match for a node to follow an earlier recording.
type Structure struct {
	op           graph.Op
	dtype        graph.DType
	rank, region int
	axes         graph.Axes
	text         string
	args         []int
}

// StructureOf returns the structure of n.
func StructureOf(n *graph.Node) Structure {
	s := Structure{n.Op, n.DType, n.Rank(), n.Region, n.Axes, n.Text, make([]int, len(n.Args))}
	for i, arg := range n.Args {
		s.args[i] = arg.ID
	}
	return s
}

// Matches reports whether n has the structure s.
func (s *Structure) Matches(n *graph.Node) bool {
	if s.op != n.Op || s.dtype != n.DType || s.rank != len(n.Shape) || s.region != n.Region || s.axes != n.Axes ||
		len(s.args) != len(n.Args) || s.text != n.Text {
		return false
	}
	for i, arg := range n.Args {
		if s.args[i] != arg.ID {
			return false
		}
	}
	return true
}

// Key identifies a plan among those for one structure.
type Key []byte

// Put appends numbers.
func (k Key) Put(numbers ...int) Key {
	for _, n := range numbers {
		k = binary.AppendUvarint(k, uint64(n))
	}
	return k
}

// PutNode appends the numbers of n that its operands do not imply. The offset of a view may be left
// out, for a plan that takes it as an argument.
func (k Key) PutNode(n *graph.Node, offset bool) Key {
	if n.Op.IsElementwise() {
		return k
	}
	k = k.Put(n.Index, int(n.Value)).Put(n.Shape...).Put(n.Strides...)
	if offset {
		return k.Put(0, n.Offset)
	}
	return k.Put(1)
}
