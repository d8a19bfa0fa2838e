package trace

import (
	"encoding/binary"
	"slices"

	"github.com/gocompile/gocompile/graph"
	"github.com/gocompile/gocompile/runtime"
)

// This file makes pieces of what a mask selects: each is the only group of a split with room for all of the mask.

// IsPending reports whether reading t on the host would be a break.
func (t *Tensor) IsPending() bool {
	if r := current().recorder; r != nil {
		s := r.find(t.storage)
		return s != nil && s.written
	}
	return false
}

// Selected returns the row-major positions of t's elements that are not zero, as a piece. Needing their
// number is a break with the given cause. It returns nil if the host may as well find them.
func (t *Tensor) Selected(cause Cause) *Tensor {
	if t.settle(); !t.IsPending() || t.layout.Len() < 2 {
		return nil
	}
	r := begin(cause.Op, nil)
	mask := r.withNumbers(r.Cast(r.Read(t), graph.Bool), maxMaskDepth)
	count := r.Emit(graph.Sum, graph.Type{}, graph.Attr{Axes: graph.AllAxes(mask.Rank())}, r.Cast(mask, graph.I64))
	s := &split{rows: mask.Len(), counts: r.tensor(count, []int{1}), selected: &cause}
	positions := r.Result(r.Apply(graph.Piece, r.Apply(graph.Nonzero, mask), r.Read(s.counts)))
	return Rows{&piece{split: s, padded: true}}.Close(positions)
}

// IsSelection reports whether t is a piece that a mask has selected, or is computed from one.
func (t *Tensor) IsSelection() bool { return t.IsPiece() && t.piece.selected != nil }

// maxMaskDepth is how many operations back a mask is examined.
const maxMaskDepth = 12

// withNumbers records a mask again, with the integers from the host that it compares with as part of the
// plan. A pass can then tell that the masks of a loop over experts do not overlap.
func (r *Recorder) withNumbers(n *graph.Node, depth int) *graph.Node {
	compares := n.Op == graph.Eq || n.Op == graph.Lt
	if depth == 0 || !compares && !slices.Contains([]graph.Op{graph.Cast, graph.View, graph.Sum, graph.ReduceMax}, n.Op) {
		return n
	}
	args := slices.Clone(n.Args)
	for i, arg := range args {
		if value, ok := r.hostInteger(arg); ok && compares {
			args[i] = r.Cast(r.Size(arg.Shape, value), arg.DType)
		} else {
			args[i] = r.withNumbers(arg, depth-1)
		}
	}
	if slices.Equal(args, n.Args) {
		return n
	}
	return r.Emit(n.Op, n.Type, n.Attr, args...)
}

// hostInteger returns the small natural number that n is everywhere, if it comes from a tensor that the call made on the host.
func (r *Recorder) hostInteger(n *graph.Node) (int, bool) {
	source, position, ok := n.OneInteger(graph.RowMajor(n.Shape))
	if !ok || source.Op != graph.Input || !n.DType.IsInt() {
		return 0, false
	}
	s, size := r.input(source.Index).storage, source.DType.Size()
	var word [8]byte
	switch s.state {
	case filled:
		binary.LittleEndian.PutUint64(word[:], uint64(s.fill))
	case stored:
		check(runtime.Window{Buffer: must(s.memory()), Offset: position * size}.Read(size, func(bytes []byte) { copy(word[:], bytes) }))
	default:
		return 0, false
	}
	value := binary.LittleEndian.Uint64(word[:])
	return int(value), value < 1<<31
}

// Size records an i64 that is n everywhere, as [graph.Builder.Size] does.
func (r *Recorder) Size(shape []int, n int) *graph.Node {
	line := r.Emit(graph.Iota, graph.Type{Shape: []int{n + 1}}, graph.Attr{})
	return r.View(line, graph.Layout{Shape: shape, Strides: noStrides[:len(shape):len(shape)], Offset: n})
}
