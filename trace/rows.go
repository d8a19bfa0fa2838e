package trace

import (
	"slices"

	"github.com/gocompile/gocompile/graph"
)

// This file is what operations use to work on pieces without their sizes.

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
		case t.piece.dim != 0 || t.Rank() != rank || found != nil && (found.group != t.piece.group || !found.cutsLike(t.piece.split)):
			return Rows{}, false
		}
		found = t.piece
	}
	if found == nil {
		return Rows{}, false
	}
	ragged := !slices.ContainsFunc(operands, func(t *Tensor) bool { return t.piece != nil && !t.isRagged() })
	return Rows{&piece{split: found.split, group: found.group, padded: ragged}}, true
}

// IsPiece reports whether t's rows are one group of a split.
func (t *Tensor) IsPiece() bool { return t.piece != nil && t.piece.dim == 0 }

// IsTransposedPiece reports whether t is a matrix whose columns are one group of a split.
func (t *Tensor) IsTransposedPiece() bool { return t.piece != nil && t.piece.dim == 1 }

// TransposePiece transposes a matrix that is either of those, and gives the other.
func (t *Tensor) TransposePiece() *Tensor {
	fresh, p := t.View(t.strided().Transpose(0, 1)), *t.piece
	p.dim, fresh.piece = 1-p.dim, &p
	return fresh
}

// Counts returns the sizes of the groups, one of which t is.
func (t *Tensor) Counts() *Tensor { return t.piece.counts }

// Dim returns the size of one dimension. Only that of a piece's rows can cause a break.
func (t *Tensor) Dim(d int) int {
	if t.isPadded() && d == t.piece.dim {
		return t.piece.size()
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
	t.storage.marks |= ofPiece
	return t
}

// ViewWithinRows is View for a change of layout that leaves the first dimension as it is. A piece stays one.
func (t *Tensor) ViewWithinRows(change func(graph.Layout) graph.Layout) *Tensor {
	if t.IsTransposedPiece() {
		return t.View(change(t.Layout()))
	}
	fresh := t.View(change(t.strided()))
	fresh.piece = t.piece
	return fresh
}

// Change calls write, which changes its first operand in place, with plain tensors. That one is a piece.
func (g Rows) Change(operands []*Tensor, write func(operands []*Tensor)) {
	if !g.piece.padded {
		write(operands)
		return
	}
	target, opened := operands[0], make([]*Tensor, len(operands))
	for i, t := range operands {
		opened[i] = g.Open(t)
	}
	r := begin("Split", nil)
	was := r.Apply(graph.Detach, r.Read(opened[0]))
	write(opened)
	if opened[0].layout.Strides == nil && !slices.ContainsFunc(operands[1:], (*Tensor).IsPiece) {
		// The new value must be ragged too, even if it is the same in all rows.
		always := r.Const(graph.Type{DType: graph.Bool, Shape: was.Shape}, 1)
		r.Write(opened[0], r.Apply(graph.Where, always, r.Read(opened[0]), was))
	}
	if target.piece.direct {
		whole := target.seenAs(view{layout: target.layout, detached: target.detached})
		r.Write(whole, r.Apply(graph.Splice, r.Read(target.piece.counts), r.Read(whole), r.Read(opened[0])))
	}
}

// Spread returns each of some pieces as a plain tensor with all the rows of their split: its own in their
// place, and zeros. It returns nil unless they are one group, of one rank, whose size has not been needed.
func Spread(pieces ...*Tensor) (spread []*Tensor) {
	g, ok := RowsOf(pieces[0].Rank(), pieces...)
	if !ok || !g.piece.padded {
		return nil
	}
	for _, t := range pieces {
		r, opened := begin("Split", nil), g.Open(t)
		spread = append(spread, r.Result(r.Apply(graph.Join, r.Read(g.piece.counts), r.Read(opened))))
	}
	return spread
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
		if !t.IsPiece() || t.IsSelection() || i > 0 && (t.piece.group <= parts[i-1].piece.group || !t.piece.cutsLike(parts[0].piece.split)) {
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
