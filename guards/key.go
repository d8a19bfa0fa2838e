// Package guards says what a plan assumes, and why that no longer holds. It is the compiler's own, and
// not part of the users' API.
//
// A recording is guarded in two steps. Its [Structure], operation by operation, selects a branch of the
// tracer's tree: that covers dtypes, ranks, which tensors are the same, and which need gradients. Its
// numbers then form the [Key] of a plan: sizes, strides and offsets. Floats are in neither.
package guards

import (
	"encoding/binary"
	"slices"

	"github.com/gocompile/gocompile/graph"
)

// Structure is what must match for a node to follow an earlier recording. One is compared for each
// operation of each call, so the usual one fits in half a cache line.
type Structure struct {
	op          graph.Op
	dtype       graph.DType
	rank, arity uint8
	region      int32
	axes        uint32
	args        [inlineArgs]int32
	rare        *rare
}

const inlineArgs = 3

// rare is the part of a structure that few nodes have.
type rare struct {
	text string
	args []int32 // past the inline ones
}

// StructureOf returns the structure of n.
func StructureOf(n *graph.Node) Structure {
	s := Structure{op: n.Op, dtype: n.DType, rank: uint8(n.Rank()), region: int32(n.Region), axes: uint32(n.Axes)}
	s.arity = uint8(min(len(n.Args), inlineArgs))
	if n.Text != "" || len(n.Args) > inlineArgs {
		s.rare = &rare{text: n.Text}
	}
	for i, arg := range n.Args {
		if i < inlineArgs {
			s.args[i] = int32(arg.ID)
		} else {
			s.rare.args = append(s.rare.args, int32(arg.ID))
		}
	}
	return s
}

// Matches reports whether n has the structure s.
func (s *Structure) Matches(n *graph.Node) bool {
	first := n.Args[:min(len(n.Args), inlineArgs)]
	if s.op != n.Op || s.dtype != n.DType || int(s.rank) != len(n.Shape) || int(s.arity) != len(first) ||
		int(s.region) != n.Region || graph.Axes(s.axes) != n.Axes {
		return false
	}
	for i, arg := range first {
		if int(s.args[i]) != arg.ID {
			return false
		}
	}
	if s.rare == nil {
		return n.Text == "" && len(n.Args) <= inlineArgs
	}
	return s.rare.text == n.Text &&
		slices.EqualFunc(s.rare.args, n.Args[len(first):], func(id int32, arg *graph.Node) bool { return int(id) == arg.ID })
}

// Key identifies a plan among those for one structure.
type Key []byte

// Put appends numbers.
func (k Key) Put(numbers ...int) Key {
	for _, n := range numbers {
		k = k.put(n)
	}
	return k
}

func (k Key) put(n int) Key { return binary.AppendUvarint(k, uint64(n)) }

// PutNode appends the numbers of n that its operands do not imply. It leaves out the offset of a view
// of an input, which a plan may take as an argument.
func (k Key) PutNode(n *graph.Node) Key {
	switch op := n.Op; {
	case op.IsPointwise() || op.IsReduction() || op.IsIdentity() || op.IsProduct():
		return k
	case op == graph.Result:
		return k.put(n.Index)
	case op == graph.Input || op == graph.Scalar: // these are numbered in order
	case op == graph.View && n.Args[0].Op == graph.Input:
	default:
		k = k.put(n.Index).put(int(n.Value)).put(n.Offset).put(int(n.Flags))
	}
	for _, size := range n.Shape {
		k = k.put(size)
	}
	for _, stride := range n.Strides {
		k = k.put(stride)
	}
	return k
}
