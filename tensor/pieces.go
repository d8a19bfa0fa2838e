package tensor

import (
	"slices"

	"github.com/gocompile/gocompile/graph"
	"github.com/gocompile/gocompile/trace"
)

// This file holds the forms that operations take on pieces, so as not to need their number of rows. A
// function that returns nil has no such form for its operands.

// checkPiece fails the run unless all the real indices in a piece are below size, which is not 0.
func checkPiece(op string, index *trace.Tensor, size int) {
	if spread := trace.Spread(index); spread != nil {
		index = spread[0]
	}
	r := trace.Begin(op, index)
	checked(r, op, index, size)
	r.End()
}

// rowsAtPiece returns the rows of x that a vector names, as a piece like that one.
func rowsAtPiece(op string, x, index *trace.Tensor) *Tensor {
	if !index.IsPiece() || x.Layout().Len() == 0 {
		return nil
	}
	checkPiece(op, index, x.Dim(0))
	return along(index, 0, func(index *trace.Tensor) *trace.Tensor {
		r := trace.Begin(op, x, index)
		return r.ResultAs(r.Apply(graph.Gather, readRows(r, x), r.Read(index)), graph.Resized(x.Shape(), 0, index.Dim(0)))
	})
}

// addPiece is IndexAdd along the first dimension. The rows that are not real add zeros to the first of x.
func addPiece(x, index, rows *trace.Tensor) *Tensor {
	if !index.IsPiece() || !rows.IsPiece() || rows.DType() != x.DType() || x.Layout().Len() == 0 || !slices.Equal(rowShape(rows), rowShape(x)) {
		return nil
	}
	matrix := (*Tensor)(rows).reshapeRows([]int{graph.Len(rowShape(x))})
	spread := trace.Spread((*Tensor)(index).Unsqueeze(1).in("IndexAdd"), matrix.in("IndexAdd"))
	if spread == nil {
		return nil
	}
	return (*Tensor)(x).IndexAdd(0, (*Tensor)(spread[0]).Reshape(-1), (*Tensor)(spread[1]).reshapeRows(rowShape(x)))
}

// gatherInRows is Gather of one element along a dimension after the first, from each row of a piece.
func gatherInRows(t *Tensor, d int, index *Tensor) *Tensor {
	x, at := t.in("Gather"), index.in("Gather")
	if d == 0 || !x.IsPiece() || !at.IsPiece() || !at.DType().IsInt() || graph.IsFloat8(x.DType()) || x.Dim(d) == 0 ||
		!slices.Equal(rowShape(at), graph.Resized(rowShape(x), d-1, 1)) {
		return nil
	}
	if _, alike := trace.RowsOf(x.Rank(), x, at); !alike {
		return nil
	}
	checkPiece("Gather", at, x.Dim(d))
	places := Arange(x.Dim(d)).Reshape(graph.Resized(slices.Repeat([]int{1}, x.Rank()), d, x.Dim(d))...)
	return Where(index.Eq(places), t, Zeros(t.DType())).Sum(d, KeepDims).To(t.DType())
}

// overSelection folds the rows of what a mask has selected, among other dimensions. The rows that are not
// real count as zeros, and the formula is told how many elements of each result are.
func (t *Tensor) overSelection(name string, dims []int, formula func(r *trace.Recorder, x node, set graph.Axes, count node) node) *Tensor {
	x := t.in(name)
	if set, _ := reducedAxes(name, dims, x.Rank()); !x.IsSelection() || !set.Has(0) {
		return nil
	}
	spread := trace.Spread(x)
	if spread == nil {
		return nil
	}
	return (*Tensor)(spread[0]).reduce(name, dims, func(r *trace.Recorder, all node, set graph.Axes) node {
		return formula(r, all, set, r.Apply(graph.Mul, r.Read(x.Counts()), r.Size([]int{1}, count(all, set&^graph.Axis(0)))))
	})
}

// ofTransposes applies p to matrices of which one has a piece's rows for its columns.
func (p *pointwise) ofTransposes(tensors []*Tensor) *Tensor {
	if slices.ContainsFunc(tensors, func(t *Tensor) bool { return t.Rank() > 2 }) {
		return nil
	}
	flipped := slices.Clone(tensors)
	for i, t := range tensors {
		switch t.Rank() {
		case 1:
			flipped[i] = t.Unsqueeze(1)
		case 2:
			flipped[i] = t.T()
		}
	}
	if slices.ContainsFunc(flipped, isTransposedPiece) {
		return nil
	}
	return p.ofAny(flipped).T()
}

func isTransposedPiece(t *Tensor) bool { return (*trace.Tensor)(t).IsTransposedPiece() }

// inPlace calls write, which changes its first operand, with the pieces among them as plain tensors if it can.
func inPlace(operands []*trace.Tensor, write func(operands []*trace.Tensor)) {
	if rows, ok := trace.RowsOf(operands[0].Rank(), operands...); ok && operands[0].IsPiece() {
		rows.Change(operands, write)
	} else {
		write(operands)
	}
}
