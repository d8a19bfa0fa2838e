package trace

import (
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
}

// piece says which group a tensor's rows are.
type piece struct {
	*split
	group  int
	padded bool
	direct bool // it is a view of the tensor that was split, rather than computed from one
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
		pieces[i].piece = &piece{s, i, true, true}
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
		s.counts.Host(pieceSize, func(bytes []byte) {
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
		if a, b := r.find(s.counts.storage), r.find(other.counts.storage); a != nil && b != nil && sameValue(a.value, b.value) {
			return true
		}
	}
	return slices.Equal(s.hostSizes(), other.hostSizes())
}

// sameValue reports whether two vectors of counts are reads of one value.
func sameValue(a, b *graph.Node) bool {
	return a == b || a.Op == b.Op && a.Is(b.Type) &&
		(a.Op == graph.Cast || a.Op == graph.View && a.Layout().Equal(b.Layout())) && sameValue(a.Args[0], b.Args[0]) ||
		isCopy(a) && sameValue(a.Args[0], b) || isCopy(b) && sameValue(a, b.Args[0])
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
	t.view = &view{t.View(l.Narrow(0, start, size)).layout, t.detached, &p, t.view.creator}
}

// padded returns the gradient of an output that was stored with more elements than it has now.
func (r *Recorder) padded(grad *graph.Node, stored int) *graph.Node {
	if grad.Len() == stored {
		return grad
	}
	return r.Apply(graph.Concat, r.Reshape(grad, grad.Len()), r.Const(graph.Type{DType: grad.DType, Shape: []int{stored - grad.Len()}}, 0))
}

// Rows lets an operation that treats rows apart work on one group of a split as on any other tensor.
type Rows struct{ piece *piece }

// RowsOf reports whether an operation with these operands and a result of the given rank is on one
// group of a split: the pieces among them are of that group and rank, and the others broadcast along it.
func RowsOf(rank int, operands ...*Tensor) (Rows, bool) {
	var found *piece
	for _, t := range operands {
		switch {
		case t.piece == nil && t.Rank() == rank && (rank == 0 || t.layout.Shape[0] != 1):
			return Rows{}, false
		case t.piece == nil:
			continue
		case t.Rank() != rank || found != nil && (found.group != t.piece.group || !found.cutsLike(t.piece.split)):
			return Rows{}, false
		}
		found = t.piece
	}
	if found == nil {
		return Rows{}, false
	}
	ragged := !slices.ContainsFunc(operands, func(t *Tensor) bool { return t.piece != nil && !t.isRagged() })
	return Rows{&piece{found.split, found.group, ragged, false}}, true
}

// IsPiece reports whether t's rows are one group of a split.
func (t *Tensor) IsPiece() bool { return t.piece != nil }

// Dim returns the size of one dimension. Only the first can cause a break.
func (t *Tensor) Dim(d int) int {
	if d == 0 {
		return t.Shape()[0]
	}
	return t.layout.Shape[d]
}

// Open returns an operand as a plain tensor.
func (g Rows) Open(t *Tensor) *Tensor {
	if t.piece == nil {
		return t
	}
	if !g.piece.padded {
		t.settle()
	}
	plain := t.seenAs(view{layout: t.layout, detached: t.detached})
	if !t.isPadded() || !t.piece.direct {
		return plain
	}
	r := begin("Split", nil)
	return r.Result(r.Emit(graph.Piece, graph.Type{}, graph.Attr{Index: g.piece.group}, r.Read(plain), r.Read(g.piece.counts)))
}

// Close marks the operation's result as the same group.
func (g Rows) Close(t *Tensor) *Tensor {
	t.view, t.storage.padded = &view{layout: t.layout, detached: t.detached, piece: g.piece}, g.piece.padded
	return t
}

// ViewWithinRows is View for a change of layout that leaves the first dimension as it is. A piece stays one.
func (t *Tensor) ViewWithinRows(change func(graph.Layout) graph.Layout) *Tensor {
	fresh := t.View(change(t.strided()))
	fresh.piece = t.piece
	return fresh
}

// Join concatenates the pieces of one split, and reports whether parts are that: in order, with only
// empty groups left out. Rows past the last group are zeros. The parts must have one dtype, and agree
// in their other dimensions.
func Join(parts []*Tensor) (*Tensor, bool) {
	if !areWholeSplit(parts) {
		return nil, false
	}
	s := parts[0].piece.split
	if slices.ContainsFunc(parts, func(t *Tensor) bool { return !t.isRagged() }) {
		rest := s.rows
		for _, size := range s.hostSizes() {
			rest -= size
		}
		r := Begin("Cat", parts...)
		var args []*graph.Node
		for _, t := range parts {
			args = append(args, r.Read(t))
		}
		args = append(args, r.Const(graph.Type{DType: args[0].DType, Shape: graph.Resized(args[0].Shape, 0, rest)}, 0))
		return r.Result(r.Apply(graph.Concat, args...)), true
	}
	r := begin("Cat", nil)
	args := []*graph.Node{r.Read(s.counts)}
	for _, t := range parts {
		args = append(args, r.Read(Rows{t.piece}.Open(t)))
	}
	return r.Result(r.Apply(graph.Join, args...)), true
}

func areWholeSplit(parts []*Tensor) bool {
	for i, t := range parts {
		if t.piece == nil || i > 0 && (t.piece.group <= parts[i-1].piece.group || !t.piece.cutsLike(parts[0].piece.split)) {
			return false
		}
	}
	s := parts[0].piece.split
	if len(parts) == s.groups() {
		return true
	}
	left := slices.Clone(s.hostSizes())
	for _, t := range parts {
		left[t.piece.group] = 0
	}
	return slices.Max(left) == 0
}
