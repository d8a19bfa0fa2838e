package trace

import (
	"cmp"
	"encoding/binary"
	"slices"
	"sync/atomic"

	"github.com/gocompile/gocompile/graph"
)

// This file tracks the pieces of a split, so that a loop over them is recorded without their sizes.
//
// Inside a compiled call a piece starts out padded: its layout has all the rows of the tensor that was
// split, and its value is ragged, as package graph defines that. Operations that treat rows apart keep
// it so, through [Rows]. Anything else settles it to its real size first, which is a break if only the
// device knows that.

// split is one tensor's rows, cut into consecutive groups.
type split struct {
	rows   int
	counts *Tensor // i64; nil in eager mode
	// sizes is nil until the host knows them. Pieces that outlive their call may find out on several goroutines.
	sizes atomic.Pointer[[]int]
	// selected is set if a mask made the one group, and is why its size would be needed.
	selected *Cause
}

// piece says which group a tensor's rows are.
type piece struct {
	*split
	group  int
	padded bool
	direct bool // it is a view of the tensor that was split, rather than computed from one
	// dim has the group's rows. It is 1 for a transposed matrix, which is no piece to most operations.
	dim int
}

var pieceSize = Cause{
	Op:     "SplitBy",
	Reason: "the number of rows in a piece of SplitBy is needed on the host",
	Hint:   "apply only operations that treat rows apart to the pieces, and Cat them all before anything else",
}

// Split returns views of consecutive groups of t's rows. Either the sizes or a tensor of them that
// nothing else refers to must be given, and they must have been checked.
func (t *Tensor) Split(sizes []int, counts *Tensor) []*Tensor {
	l := t.Layout()
	s := &split{rows: l.Shape[0], counts: counts}
	if sizes != nil {
		s.sizes.Store(&sizes)
	}
	if counts == nil && current().recorder != nil {
		s.counts = FromHost(graph.I64, []int{len(sizes)}, func(bytes []byte) {
			for i, size := range sizes {
				binary.LittleEndian.PutUint64(bytes[8*i:], uint64(size))
			}
		})
	}
	pieces := make([]*Tensor, s.groups())
	for i := range pieces {
		pieces[i] = t.View(l)
		pieces[i].piece = &piece{split: s, group: i, padded: true, direct: true}
		if current().recorder == nil {
			pieces[i].settle()
		}
	}
	return pieces
}

func (s *split) groups() int {
	if sizes := s.sizes.Load(); sizes != nil {
		return len(*sizes)
	}
	return s.counts.storage.length
}

func (s *split) hostSizes() []int {
	if sizes := s.sizes.Load(); sizes != nil {
		return *sizes
	}
	sizes := make([]int, s.groups())
	if s.counts.IsShapeOnly() {
		// With no values to go by, plan for an even split.
		for i := range sizes {
			sizes[i] = (s.rows + i) / len(sizes)
		}
	} else {
		s.counts.Host(*cmp.Or(s.selected, &pieceSize), func(bytes []byte) {
			for i := range sizes {
				sizes[i] = int(binary.LittleEndian.Uint64(bytes[8*i:]))
			}
		})
	}
	s.sizes.Store(&sizes)
	return sizes
}

// cutsLike reports whether two splits make the same groups, as those of the rows and of their routing
// weights do. It is no break if the same pending counts made both.
func (s *split) cutsLike(other *split) bool {
	if s == other || s.rows != other.rows || s.groups() != other.groups() {
		return s == other
	}
	if r := current().recorder; r != nil && s.counts != nil && other.counts != nil {
		if a, b := r.find(s.counts.storage), r.find(other.counts.storage); a != nil && b != nil && sameValue(a.value, b.value, 2*maxMaskDepth) {
			return true
		}
	}
	return slices.Equal(s.hostSizes(), other.hostSizes())
}

// sameValue reports whether a and b are computed alike from the same values, in at most so many steps.
func sameValue(a, b *graph.Node, depth int) bool {
	switch {
	case a == b || depth == 0:
		return a == b
	case isCopy(a):
		return sameValue(a.Args[0], b, depth-1)
	case isCopy(b):
		return sameValue(a, b.Args[0], depth-1)
	}
	return a.Op == b.Op && !a.Op.IsCollective() && a.Is(b.Type) && a.Offset == b.Offset && sameButOffset(&a.Attr, &b.Attr) &&
		slices.EqualFunc(a.Args, b.Args, func(x, y *graph.Node) bool { return sameValue(x, y, depth-1) })
}

func isCopy(n *graph.Node) bool { return n.Op == graph.Cast && n.DType == n.Args[0].DType }

func (s *split) keepSize() {
	if s.sizes.Load() == nil {
		s.counts.Keep()
	}
}

func (p *piece) size() int { return p.hostSizes()[p.group] }

func (p *piece) start() (start int) {
	for _, size := range p.hostSizes()[:p.group] {
		start += size
	}
	return start
}

func (t *Tensor) isPadded() bool { return t.piece != nil && t.piece.padded }

// isRagged reports whether t can be read as a ragged value in the present recording.
func (t *Tensor) isRagged() bool {
	r := current().recorder
	if r == nil || !t.isPadded() || t.piece.rows == 0 {
		return false
	}
	return t.piece.direct || t.storage.padded && r.made(t.storage)
}

// settle gives a padded tensor its real number of rows.
func (t *Tensor) settle() {
	if t.isPadded() {
		t.unpad()
	}
}

// unpad cuts a computed piece's storage to its real rows too, even if that has been stored with the
// others, so that the piece is all of it as in eager mode.
func (t *Tensor) unpad() {
	p, l := *t.piece, t.strided()
	size, start := p.size(), p.start()
	if !p.direct {
		if t.isRagged() {
			r := begin("Split", nil)
			s := r.find(t.storage)
			s.value = r.Emit(graph.Trim, graph.Type{}, graph.Attr{Index: size, Offset: start}, s.value)
		}
		if s := t.storage; s.padded {
			s.length, s.padded = s.length/p.rows*size, false
		}
		start = 0
	}
	p.padded = false
	t.view = &view{t.View(l.Narrow(p.dim, start, size)).layout, t.detached, &p, t.creator}
}

// padded returns the gradient of an output that was stored with more elements than it has now.
func (r *Recorder) padded(grad *graph.Node, stored int) *graph.Node {
	if grad.Len() == stored {
		return grad
	}
	return r.Apply(graph.Concat, r.Reshape(grad, grad.Len()), r.Const(graph.Type{DType: grad.DType, Shape: []int{stored - grad.Len()}}, 0))
}
